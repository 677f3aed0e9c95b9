"use strict";

// Keeps a page up to date while its main element has data-refresh, by fetching the page again and replacing the parts marked data-live.

/**
 * Fetches the page. A partial one leaves out the parts that cost the server most.
 * @param {boolean} partial
 * @returns {Promise<Document | null>} null if the reader may no longer see the page
 */
async function fetchPage(partial) {
  const address = new URL(location.href);
  if (partial) address.searchParams.set("live", "1");
  const answer = await fetch(address);
  if (answer.status >= 500) throw new Error("the server is in trouble");
  return answer.ok ? new DOMParser().parseFromString(await answer.text(), "text/html") : null;
}

/**
 * Replaces the live parts, and keeps the keyboard's focus on the same link.
 * @param {Document} fresh
 */
function show(fresh) {
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old || old.isEqualNode(part)) continue;
    const focused = old.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
    const linksLikeIt = (/** @type {Element} */ within) => [...within.querySelectorAll("a")].filter((link) => link.getAttribute("href") === focused);
    const place = linksLikeIt(old).findIndex((link) => link === document.activeElement);
    old.replaceWith(part);
    linksLikeIt(part)[place]?.focus({ preventScroll: true });
  }
}

/**
 * @param {Document | null} page
 * @returns {number} the seconds until the next update, or 0 if there is to be none
 */
function refreshOf(page) {
  return Number(page?.querySelector("main")?.dataset.refresh ?? 0);
}

async function keepUpToDate() {
  for (let seconds = refreshOf(document); seconds > 0; ) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (document.hidden || String(getSelection()) !== "") continue; // an update would drop the text that the reader is copying
    try {
      let fresh = await fetchPage(true);
      if (fresh && refreshOf(fresh) !== seconds) fresh = await fetchPage(false); // the run has changed its state
      if (fresh) show(fresh);
      seconds = refreshOf(fresh);
    } catch {
      seconds = Math.min(2 * seconds, 60);
    }
  }
}

void keepUpToDate();
