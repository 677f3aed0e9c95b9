// What ptb's adapter needs to know of one of Playwright's cases.
"use strict";

const { caseName } = require("../javascript/cases.cjs");

/** @import {Location, Suite, TestCase, TestStep} from "@playwright/test/reporter" */

/**
 * The file that Playwright loaded for a case. Its location may be in a helper, or in the source of a compiled file.
 * @param {TestCase} test
 * @returns {string}
 */
function fileOf(test) {
  return Reflect.get(test, "_requireFile");
}

/**
 * Whether a case was left out by an earlier failure or a limit, where no test.skip() asked for that.
 * @param {TestCase} test
 */
function wasNotRun(test) {
  return test.outcome() === "skipped" && (test.results.length === 0 || test.expectedStatus !== "skipped");
}

/** @param {TestCase} test */
function nameOf(test) {
  const [, project, , ...titles] = test.titlePath();
  return caseName(project, titles.join(" › "));
}

/**
 * @param {TestCase} test
 * @returns {Suite[]} from the outermost one inwards
 */
function suitesAround(test) {
  const suites = [];
  for (let suite = /** @type {Suite | undefined} */ (test.parent); suite; suite = suite.parent) suites.unshift(suite);
  return suites;
}

/**
 * Names the outermost group around a case that asks to run in order, or returns "". The mode is "none" unless the file sets one.
 * @param {TestCase} test
 */
function groupOf(test) {
  const suite = suitesAround(test).find((suite) => ["serial", "default"].includes(Reflect.get(suite, "_parallelMode")));
  return suite ? JSON.stringify([suite.titlePath(), suite.location?.line]) : "";
}

/**
 * The stacks of a case's last attempt that failed. An error without a place, such as a timeout, gets that of the case.
 * @param {TestCase} test
 */
function stacksOf({ results, location }) {
  const errors = results.filter((result) => result.errors.length > 0).at(-1)?.errors ?? [{ message: "It was expected to fail, but passed." }];
  return errors.map(({ stack, message, value }) => (stack?.includes("    at ") ? stack : `${message ?? value}\n    at ${location.file}:${location.line}`));
}

/**
 * Whether Playwright has blamed a case for a beforeAll or afterAll hook, a worker's teardown, or a worker's death.
 * @param {TestCase} test
 */
function isBlamedForOthers(test) {
  /** @type {{type: string, location: Location}[]} */
  const hooks = suitesAround(test).flatMap((suite) => Reflect.get(suite, "_hooks"));
  // A hook may have any title, so it is known by its place.
  const placeOf = (/** @type {{location?: Location}} */ { location }) => `${location?.file}:${location?.line}:${location?.column}`;
  const places = new Set(hooks.filter(({ type }) => type === "beforeAll" || type === "afterAll").map(placeOf));
  /** @type {(step: TestStep) => boolean} */
  const failedOutside = (step) => {
    const outside = step.category === "hook" && (places.has(placeOf(step)) || step.title === "Worker Cleanup");
    return (outside && Boolean(step.error)) || step.steps.some(failedOutside);
  };
  return test.results.some(({ steps, errors }) => steps.some(failedOutside) || errors.some(({ message }) => message?.includes("worker process exited unexpectedly")));
}

module.exports = { fileOf, groupOf, isBlamedForOthers, nameOf, stacksOf, wasNotRun };
