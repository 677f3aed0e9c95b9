// How the adapters for Jest, Vitest and Playwright name cases, select them by name, and describe their failures.
"use strict";

const { stripVTControlCharacters } = require("util");

/** ptb keeps 2,000 bytes of a failure. A long diff is cut sooner, to leave room for the place. */
const longestMessage = 1200;

/**
 * @param {string | undefined} project
 * @param {string} title with those of the groups around the case
 */
function caseName(project, title) {
  return project ? `[${project}] ${title}` : title;
}

/**
 * The titles of those named cases that may be in a project.
 * @param {string | undefined} project
 * @param {string[]} names
 */
function titlesIn(project, names) {
  const prefix = caseName(project, "");
  return names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
}

/**
 * The source of a regular expression that matches the text. Half a surrogate pair comes back from ptb as U+FFFD.
 * @param {string} text
 */
function literal(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("\ufffd", ".");
}

/**
 * The source of a regular expression for the titles that one of the alternatives matches whole, and that the user's own filter matches too.
 * @param {string[]} alternatives
 * @param {string | undefined} usersOwn
 */
function titlePattern(alternatives, usersOwn) {
  return `^${usersOwn ? `(?=[^]*?(?:${usersOwn}))` : ""}(?:${[...new Set(alternatives)].join("|") || "(?!)"})$`;
}

/**
 * Reduces an error's stack to its message and its first places in the project's own code.
 * @param {string} stack
 */
function failureText(stack) {
  const [message, ...frames] = stripVTControlCharacters(stack).split(/\n\s+at /);
  const own = frames.filter((frame) => /:\d+/.test(frame) && !/\/node_modules\/|\bnode:/.test(frame));
  return [message.trim().slice(0, longestMessage), ...own.slice(0, 3)].join("\n    at ");
}

module.exports = { caseName, failureText, literal, titlePattern, titlesIn };
