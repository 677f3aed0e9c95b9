// ptb's adapter for Jest. Node.js loads this file first, and Jest then loads it as one more reporter.
"use strict";

const path = require("path");
const { Batch, now, replacing, wanted, whenLoaded } = require("../javascript/batch.cjs");
const { caseName, literal, titlePattern, titlesIn } = require("../javascript/cases.cjs");
const { failuresAreOwn, watchCircus } = require("./circus.cjs");

/** @import {AggregatedResult, Test, TestResult} from "@jest/test-result" */
/** @import {Config} from "@jest/types" */

/** @type {InstanceType<typeof Batch>} */
let batch;
/** @type {string[]} what a plain run would run, with a file once for each project that has it */
const selected = [];
/** Whether anything has failed that a retry of cases wouldn't cover. */
let failedOutsideCases = false;

/**
 * @param {typeof import("@jest/core")} core
 * @param {string} file
 * @returns {typeof core}
 */
function changeCore(core, file) {
  return replacing(core, {
    async runCLI(...args) {
      if (!batch) {
        batch = new Batch("Jest", path.join(file, "../.."), "27");
        narrowSearch(core.SearchSource.prototype);
      }
      const ran = await core.runCLI(...args);
      const { snapshot, wasInterrupted } = ran.results;
      // Jest sets its own exit code later, so one that is set now comes from the user's code.
      failedOutsideCases ||= snapshot.filesRemoved > 0 || wasInterrupted || Boolean(process.exitCode);
      if (!failedOutsideCases) batch.onlyCasesFailed();
      return ran;
    },
  });
}

/** @param {import("@jest/core").SearchSource} search */
function narrowSearch(search) {
  const getTestPaths = search.getTestPaths;
  search.getTestPaths = async function (...args) {
    const found = await getTestPaths.apply(this, args);
    for (const test of found.tests) selected.push(test.path);
    return { ...found, tests: found.tests.filter((test) => batch.has(test.path)) };
  };
}

/**
 * @param {typeof import("jest-config")} jestConfig
 * @returns {typeof jestConfig}
 */
function changeConfigs(jestConfig) {
  return replacing(jestConfig, {
    async readConfigs(...args) {
      const read = await jestConfig.readConfigs(...args);
      return batch ? { ...read, globalConfig: Object.freeze(await forBatch(read.globalConfig, read.configs)) } : read;
    },
  });
}

/**
 * @param {Config.GlobalConfig} plain
 * @param {Config.ProjectConfig[]} projects
 * @returns {Promise<Config.GlobalConfig>}
 */
async function forBatch(plain, projects) {
  batch.refuseAny({ "--shard": plain.shard, "--watch": plain.watch, "--watchAll": plain.watchAll, "--listTests": plain.listTests, "--onlyFailures": plain.onlyFailures });
  // Jest 27 has a plain name for a reporter without options.
  const reporters = plain.reporters ?? [batch.atLeast("28") ? ["default", {}] : "default"];
  const config = /** @type {Config.GlobalConfig} */ ({ ...plain, passWithNoTests: true, reporters: [...reporters, [__filename, {}]] });
  for (const reporter of [...reporters, plain.testResultsProcessor ?? ""]) {
    const [file, options] = typeof reporter === "string" ? [reporter, {}] : reporter;
    await announceJUnit(String(file), options, plain.rootDir);
    if (path.isAbsolute(String(file))) whenLoaded(String(file), watchLastError);
  }
  // With --updateSnapshot, Jest would delete the snapshots that it takes for obsolete.
  if (batch.only.length > 0 && plain.updateSnapshot !== "all") {
    const titles = projects.flatMap(({ displayName }) => titlesIn(displayName?.name, batch.only));
    config.testNamePattern = titlePattern(titles.map(literal), plain.testNamePattern);
  }
  if (plain.outputFile) config.outputFile = batch.ownFile(plain.outputFile);
  if (plain.collectCoverage) {
    config.coverageDirectory = batch.coverageFolder(plain.coverageDirectory, Object.keys(plain.coverageThreshold ?? {}).length > 0);
    config.coverageReporters = [...new Set([...plain.coverageReporters, /** @type {const} */ ("json")])];
    Reflect.deleteProperty(config, "coverageThreshold");
  }
  return config;
}

/**
 * Asks jest-junit where it will write, which depends on its options, on package.json and on variables.
 * @param {string} reporter the path of any reporter
 * @param {unknown} options
 * @param {string} rootDir
 */
async function announceJUnit(reporter, options, rootDir) {
  if (!reporter.endsWith("/jest-junit/index.js")) return;
  try {
    const utils = path.join(reporter, "../utils");
    batch.junitReport(await require(`${utils}/getOutputPath`)(require(`${utils}/getOptions`).options(options), rootDir));
  } catch {
    batch.warn("this version of jest-junit doesn't say where it writes; name its report in PTB_REPORTS, or each batch overwrites the last one's");
  }
}

/**
 * A reporter can fail the run by having an error at its end.
 * @param {{default?: Function} & Function} exports of any reporter
 */
function watchLastError(exports) {
  const prototype = (exports.default ?? exports).prototype;
  const getLastError = prototype?.getLastError;
  if (!getLastError) return exports;
  prototype.getLastError = function () {
    const error = getLastError.call(this);
    failedOutsideCases ||= Boolean(error);
    return error;
  };
  return exports;
}

/**
 * The obsolete snapshots of a file, except those that a case with the given status may not have reached.
 * Jest makes that exception itself, but older versions miss a snapshot that has a hint.
 * @param {TestResult} result
 * @param {string} status
 */
function obsoleteBesides({ snapshot, testResults }, status) {
  const hinted = testResults.filter((test) => test.status === status).map(({ fullName }) => `${fullName}: `);
  return snapshot.uncheckedKeys.filter((key) => !hinted.some((prefix) => key.startsWith(prefix)));
}

/**
 * Keeps the snapshots of the cases that ptb has left out from failing the run.
 * @param {typeof import("@jest/test-result")} exports
 */
function changeResults(exports) {
  return replacing(exports, {
    addResult(all, result) {
      if (batch?.only.length && result.snapshot.unchecked > 0) {
        const uncheckedKeys = obsoleteBesides(result, "pending");
        result.snapshot = { ...result.snapshot, uncheckedKeys, unchecked: uncheckedKeys.length };
      }
      exports.addResult(all, result);
    },
  });
}

/** @param {Test} test */
function runOf({ context, path: file }) {
  return JSON.stringify([context.config.id, context.config.displayName, context.config.rootDir, file]);
}

class Reporter {
  /** @type {Map<string, number>} when each file began, in each project */
  #began = new Map();
  #config;

  /** @param {Config.GlobalConfig} config */
  constructor(config) {
    this.#config = config;
  }

  onRunStart() {
    batch.selected(selected.splice(0));
  }

  /** @param {Test} test */
  onTestFileStart(test) {
    this.#began.set(runOf(test), now());
    batch.began(test.path);
  }

  /**
   * @param {Test} test
   * @param {TestResult} result
   */
  onTestFileResult(test, result) {
    const seconds = now() - (this.#began.get(runOf(test)) ?? now());
    const project = test.context.config.displayName?.name;
    for (const { status, fullName, failureMessages } of result.testResults) {
      const outcome = status === "passed" || status === "failed" ? status : "skipped";
      // Jest also calls a case skipped if -t leaves it out. Counting those would make a misspelt -t green.
      if (outcome !== "skipped" || !this.#config.testNamePattern) batch.caseEnded(outcome, test.path, caseName(project, fullName), failureMessages, { project });
    }
    const obsolete = result.snapshot.unchecked > 0 && obsoleteBesides(result, "failed").length > 0;
    const unmatchedOutside = result.snapshot.unmatched > 0 && result.numFailingTests === 0;
    failedOutsideCases ||= Boolean(result.testExecError) || !failuresAreOwn(result) || obsolete || unmatchedOutside;
    batch.ended(test.path, seconds, Boolean(result.testExecError));
  }

  /**
   * @param {unknown} _contexts
   * @param {AggregatedResult} results
   */
  onRunComplete(_contexts, results) {
    if (this.#config.bail && results.numFailedTests >= this.#config.bail) batch.halted("--bail");
  }
}

if (wanted) {
  whenLoaded("/@jest/core/build/jest.js", changeCore); // Jest 27
  whenLoaded("/@jest/core/build/index.js", changeCore);
  whenLoaded("/jest-config/build/index.js", changeConfigs);
  whenLoaded("/@jest/test-result/build/index.js", changeResults);
  watchCircus();
}

module.exports = Reporter;
