// ptb's adapter for Jest. Node.js loads this file first, and Jest then loads it as one more reporter.
"use strict";

const path = require("path");
const { Batch, now, replacing, wanted, whenLoaded } = require("../javascript/batch.cjs");

/** @import {AggregatedResult, Test, TestResult} from "@jest/test-result" */
/** @import {Config} from "@jest/types" */

/** @type {InstanceType<typeof Batch>} */
let batch;
/** @type {string[]} what a plain run would run, with a file once for each project that has it */
const selected = [];

/**
 * @param {typeof import("@jest/core")} core
 * @param {string} file
 * @returns {typeof core}
 */
function changeCore(core, file) {
  return replacing(core, {
    runCLI(...args) {
      if (!batch) {
        batch = new Batch("Jest", path.join(file, "../.."), "27");
        narrowSearch(core.SearchSource.prototype);
      }
      return core.runCLI(...args);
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
      return batch ? { ...read, globalConfig: Object.freeze(await forBatch(read.globalConfig)) } : read;
    },
  });
}

/**
 * @param {Config.GlobalConfig} plain
 * @returns {Promise<Config.GlobalConfig>}
 */
async function forBatch(plain) {
  batch.refuseAny({ "--shard": plain.shard, "--watch": plain.watch, "--watchAll": plain.watchAll, "--listTests": plain.listTests, "--onlyFailures": plain.onlyFailures });
  // Jest 27 has a plain name for a reporter without options.
  const reporters = plain.reporters ?? [batch.atLeast("28") ? ["default", {}] : "default"];
  const config = /** @type {Config.GlobalConfig} */ ({ ...plain, passWithNoTests: true, reporters: [...reporters, [__filename, {}]] });
  for (const reporter of [...reporters, plain.testResultsProcessor ?? ""]) {
    const [file, options] = typeof reporter === "string" ? [reporter, {}] : reporter;
    await announceJUnit(String(file), options, plain.rootDir);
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
    for (const { status, fullName } of result.testResults) {
      const outcome = status === "passed" || status === "failed" ? status : "skipped";
      // Jest also calls a case skipped if -t leaves it out. Counting those would make a misspelt -t green.
      if (outcome !== "skipped" || !this.#config.testNamePattern) batch.caseEnded(outcome, test.path, test.context.config.displayName?.name, fullName);
    }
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
}

module.exports = Reporter;
