// ptb's adapter for Playwright. Node.js loads this file first, and Playwright then loads it as one more reporter.
"use strict";

const { existsSync } = require("fs");
const path = require("path");
const { Batch, now, replacing, wanted, whenLoaded } = require("../javascript/batch.cjs");
const { literal } = require("../javascript/cases.cjs");
const { fileOf, groupOf, isBlamedForOthers, nameOf, stacksOf, wasNotRun } = require("./cases.cjs");

/** @import {FullConfig, FullProject, FullResult, Suite, TestCase, TestResult} from "@playwright/test/reporter" */
/** @typedef {{id: string, project: FullProject}} Project */
/** @typedef {{config: FullConfig, configDir: string, failOnFlakyTests?: boolean, projects: Project[], configCLIOverrides: {outputDir?: string}}} Config */
/** @typedef {{project?: string[], list?: boolean, ui?: boolean, lastFailed?: boolean, failOnFlakyTests?: boolean}} Options */
/** @typedef {{name(): string, opts(): Options, setOptionValue(name: string, value: boolean): void}} Command */
/** @typedef {Record<string, (...args: unknown[]) => Promise<Config>>} ConfigLoader */
/** @typedef {{loadTestFile(file: string, config: unknown, errors: unknown[]): Promise<Suite>}} TestLoader */
/** @typedef {{filterOnly(root: Suite): void, filterTestsRemoveEmptySuites(root: Suite, keep: (test: TestCase) => boolean): void}} SuiteUtils */

const oldest = "1.45";

/** @type {InstanceType<typeof Batch>} */
let batch;
/** @type {Options} of the command line */
let options;
/** @type {string} the folder of Playwright's code */
let lib;
/** @type {Map<string, {seconds: number, broken: boolean}>} the batch's files that Playwright selects */
const files = new Map();
/** @type {Set<string>} the ids of the projects that others need for setup or teardown */
const supporting = new Set();
let failOnFlakyTests = false;
/** Whether ptb has chosen among the cases. */
let asked = false;

/** @param {TestCase} test */
function isSupporting(test) {
  return supporting.has(Reflect.get(test, "_projectId"));
}

/**
 * @param {{program: {hook(name: string, action: (program: Command, command: Command) => void): void}}} exports
 * @param {string} file
 */
function watchCommand(exports, file) {
  exports.program.hook("preAction", (_program, command) => {
    if (command.name() !== "test") return;
    lib = path.dirname(file);
    batch = new Batch("Playwright", path.dirname(lib), oldest);
    options = command.opts();
    batch.refuseAny({ "--list": options.list, "--ui": options.ui, "--last-failed": options.lastFailed });
    command.setOptionValue("passWithNoTests", true);
  });
  return exports;
}

/** @param {ConfigLoader} loader */
function changeConfigLoader(loader) {
  const name = loader.loadConfigFromFileRestartIfNeeded ? "loadConfigFromFileRestartIfNeeded" : "loadConfigFromFile";
  return replacing(loader, {
    async [name](/** @type {unknown[]} */ ...args) {
      const config = await loader[name](...args);
      if (batch && config) {
        batch.refuseAny({ "--shard": config.config.shard });
        // Where this option is kept depends on the version.
        failOnFlakyTests = Boolean(options.failOnFlakyTests || config.failOnFlakyTests || config.config.failOnFlakyTests);
        await narrowProjects(config);
        separateResults(config);
        config.config.reporter = [...config.config.reporter.map((reporter) => separateReport(reporter, config.configDir)), [__filename]];
      }
      return config;
    },
  });
}

/** @param {TestLoader} loader */
function timeTestLoader(loader) {
  return replacing(loader, {
    async loadTestFile(file, config, errors) {
      const progress = files.get(file);
      if (!progress) return loader.loadTestFile(file, config, errors);
      const [began, errorsBefore] = [now(), errors.length];
      const suite = await loader.loadTestFile(file, config, errors);
      progress.seconds += now() - began;
      progress.broken = errors.length > errorsBefore;
      return suite;
    },
  });
}

/**
 * Playwright applies test.only when it has loaded and filtered all files, and before it plans or reports anything. That is where ptb chooses.
 * @param {SuiteUtils} utils
 */
function steerSuites(utils) {
  return replacing(utils, {
    filterOnly(root) {
      utils.filterOnly(root);
      if (!batch?.steered || [...files.values()].some(({ broken }) => broken)) return;
      const dropped = askForDropped(root.allTests().filter((test) => !isSupporting(test)));
      if (dropped.size === 0) return;
      utils.filterTestsRemoveEmptySuites(root, (test) => !dropped.has(test));
      // Playwright brings back a setup or teardown project if a case that is left needs it.
      Reflect.set(root, "_entries", root.suites.filter((project) => project.allTests().some((test) => files.has(fileOf(test)))));
    },
  });
}

/** @param {TestCase[]} tests */
function askForDropped(tests) {
  asked = true;
  /** @type {Set<TestCase>} */
  const dropped = new Set();
  for (const [file, { seconds }] of files) {
    const own = tests.filter((test) => fileOf(test) === file);
    const names = batch.casesToDrop(file, seconds, own.map((test) => ({ name: nameOf(test), group: groupOf(test) })));
    // Like ptb, a Buffer turns half a surrogate pair into U+FFFD.
    for (const test of own) if (names.has(Buffer.from(nameOf(test)).toString())) dropped.add(test);
  }
  return dropped;
}

/**
 * Loads a part of Playwright's runner. Later versions have them all in one bundle.
 * @param {string} folder
 * @param {string} name
 */
function runnerPart(folder, name) {
  const file = path.join(lib, folder, `${name}.js`);
  return existsSync(file) ? require(file) : require(path.join(lib, "runner/index.js"))[name];
}

/**
 * Has each project match only the batch's files. A project that those depend on, for setup or teardown, stays whole.
 * @param {Config} config
 */
async function narrowProjects(config) {
  const { filterProjects, buildProjectsClosure, collectFilesForProject } = runnerPart("runner", "projectUtils");
  /** @type {Project[]} */
  const chosen = filterProjects(config.projects, options.project);
  /** @type {Map<Project, string>} */
  const roles = buildProjectsClosure(chosen);
  for (const [{ id }, role] of roles) if (role === "dependency") supporting.add(id);
  /** @type {Map<Project, string[]>} */
  const inBatch = new Map();
  /** @type {Set<string>} */
  const selected = new Set();
  const listings = new Map();
  for (const project of chosen) {
    /** @type {string[]} */
    const found = await collectFilesForProject(project, listings);
    for (const file of found) {
      // A file such as auth.setup.ts needs no batch of its own, since it runs with those that depend on it.
      if (roles.get(project) !== "dependency" || batch.runHas(file)) selected.add(file);
      if (batch.has(file)) files.set(file, { seconds: 0, broken: false });
    }
    inBatch.set(project, found.filter((file) => batch.has(file)));
  }
  batch.selected([...selected]);

  const rolesInBatch = buildProjectsClosure(chosen.filter((project) => inBatch.get(project)?.length));
  for (const project of config.projects) {
    if (rolesInBatch.get(project) === "dependency") continue;
    project.project.testMatch = (inBatch.get(project) ?? []).map((file) => new RegExp(`^${literal(file)}$`));
  }
}

/**
 * Playwright empties its output folder when it starts, so each batch gets one of its own.
 * Its workers read the configuration again, and hear only of what overrides it, which is one folder for all projects.
 * @param {Config} config
 */
function separateResults({ projects, configCLIOverrides }) {
  const [{ project: first }] = runnerPart("runner", "projectUtils").filterProjects(projects, options.project);
  const folder = first.outputDir;
  configCLIOverrides.outputDir = batch.ownFolder(folder);
  for (const { project } of projects) {
    if (project.outputDir !== folder && !options.project) batch.warn(`Playwright's projects differ in outputDir, but with ptb they all write under ${path.relative(".", folder)}`);
    project.outputDir = configCLIOverrides.outputDir;
  }
}

/** @param {string} name of a variable that would override the path which the adapter chooses */
function takeVariable(name) {
  const value = process.env[name];
  delete process.env[name];
  return value && path.resolve(value);
}

/** @type {Record<string, {fileName: string, outputDir: string} | undefined>} the reporters that write one file, and their defaults */
const fileReporters = {
  json: undefined,
  blob: { fileName: "report.zip", outputDir: "blob-report" },
  perfetto: { fileName: "perfetto.json", outputDir: "test-results" },
};

/**
 * Announces a JUnit report, and gives any other a path of its own.
 * @param {FullConfig["reporter"][number]} reporter
 * @param {string} configDir
 * @returns {typeof reporter}
 */
function separateReport(reporter, configDir) {
  const [name, settings] = reporter;
  const { resolveReporterOutputPath } = require(path.join(lib, "util.js"));
  if (name === "html") {
    const [variable, olderVariable] = ["PLAYWRIGHT_HTML_OUTPUT_DIR", "PLAYWRIGHT_HTML_REPORT"].map(takeVariable);
    const folder = variable || olderVariable || resolveReporterOutputPath("playwright-report", configDir, settings?.outputFolder);
    return [name, { ...settings, outputFolder: batch.ownFolder(folder) }];
  }
  if (name === "coverage") {
    return [name, { ...settings, outputDir: batch.coverageFolder(resolveReporterOutputPath("coverage", configDir, settings?.outputDir), false) }];
  }
  if (name !== "junit" && !(name in fileReporters)) return reporter;
  const file = runnerPart("reporters", "base").resolveOutputFile(name.toUpperCase(), { configDir, ...settings, default: fileReporters[name] })?.outputFile;
  if (file && name === "junit") batch.junitReport(file);
  if (!file || name === "junit") return reporter;
  takeVariable(`PLAYWRIGHT_${name.toUpperCase()}_OUTPUT_FILE`);
  return [name, { ...settings, outputFile: batch.ownFile(file) }];
}

const outcomes = /** @type {const} */ ({ expected: "passed", flaky: "passed", unexpected: "failed", skipped: "skipped" });

class Reporter {
  /** @type {Map<TestResult, number>} when each attempt began. Playwright's own durations leave out beforeAll */
  #began = new Map();
  /** @type {TestCase[]} */
  #tests = [];
  /** @type {Map<TestCase, number>} over all attempts */
  #seconds = new Map();
  #maxFailures = 0;
  #failedOutsideCases = false;

  printsToStdio() {
    return false;
  }

  /**
   * @param {FullConfig} config
   * @param {Suite} suite
   */
  onBegin(config, suite) {
    this.#maxFailures = config.maxFailures;
    this.#tests = suite.allTests();
    if (batch.steered && !asked && this.#tests.length > 0) batch.refuse(`ptb's adapter can't choose among the cases of Playwright ${batch.version}; upgrade ptb`);
  }

  onError() {
    this.#failedOutsideCases = true;
  }

  /**
   * @param {TestCase} _test
   * @param {TestResult} result
   */
  onTestBegin(_test, result) {
    this.#began.set(result, now());
  }

  /**
   * @param {TestCase} test
   * @param {TestResult} result
   */
  onTestEnd(test, result) {
    const seconds = Math.max(result.duration / 1000, now() - (this.#began.get(result) ?? now()));
    this.#seconds.set(test, (this.#seconds.get(test) ?? 0) + seconds);
    const progress = files.get(fileOf(test));
    if (progress) progress.seconds += seconds;
  }

  /** @param {FullResult} result */
  onEnd({ status }) {
    const failed = this.#tests.filter((test) => test.outcome() === "unexpected");
    if (this.#maxFailures > 0 && failed.length >= this.#maxFailures) batch.halted("--max-failures");
    if (status === "timedout") batch.halted("--global-timeout");

    // Playwright itself leaves out the cases after a failed one of a serial group. Those count as skipped.
    const unfinished = new Set(this.#tests.filter(wasNotRun).map(fileOf));
    for (const test of failed) unfinished.delete(fileOf(test));
    for (const test of this.#tests) {
      if (!files.has(fileOf(test)) || (wasNotRun(test) && unfinished.has(fileOf(test)))) continue;
      batch.caseEnded(outcomes[test.outcome()], fileOf(test), nameOf(test), stacksOf(test), { project: test.titlePath()[1], seconds: this.#seconds.get(test) });
    }
    // If one file can't be loaded, or the global setup fails, Playwright gives up with no cases at all.
    const gaveUp = this.#tests.length === 0 && status !== "passed";
    for (const [file, { seconds, broken }] of files) {
      if (broken || !(gaveUp || unfinished.has(file))) batch.ended(file, seconds, broken);
    }

    this.#failedOutsideCases ||=
      status !== (failed.length > 0 ? "failed" : "passed") ||
      failed.some((test) => isSupporting(test) || isBlamedForOthers(test)) ||
      (failOnFlakyTests && this.#tests.some((test) => test.outcome() === "flaky"));
  }

  async onExit() {
    // Playwright sets its own exit code later, so one that is set now comes from the user's code.
    if (!this.#failedOutsideCases && !process.exitCode) batch.onlyCasesFailed();
  }
}

/** @param {{configLoader: ConfigLoader, testLoader: TestLoader, suiteUtils: SuiteUtils}} bundle in which later versions have all three */
function changeBundle(bundle) {
  return replacing(bundle, { configLoader: changeConfigLoader(bundle.configLoader), testLoader: timeTestLoader(bundle.testLoader), suiteUtils: steerSuites(bundle.suiteUtils) });
}

/**
 * Versions from before program.js have their command line in cli.js.
 * @param {unknown} exports
 * @param {string} file
 */
function refuseOlderLayout(exports, file) {
  batch ??= new Batch("Playwright", path.join(file, "../.."), oldest);
  return exports;
}

if (wanted) {
  whenLoaded("/playwright/lib/program.js", watchCommand);
  for (const name of ["playwright", "@playwright/test"]) whenLoaded(`/${name}/lib/cli.js`, refuseOlderLayout);
  whenLoaded("/playwright/lib/common/configLoader.js", changeConfigLoader);
  whenLoaded("/playwright/lib/common/testLoader.js", timeTestLoader);
  whenLoaded("/playwright/lib/common/suiteUtils.js", steerSuites);
  whenLoaded("/playwright/lib/common/index.js", changeBundle);
}

module.exports = Reporter;
