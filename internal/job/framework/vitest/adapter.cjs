// ptb's adapter for Vitest. Node.js loads this file before Vitest's command line.
"use strict";

const { existsSync, readdirSync, realpathSync } = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const { Batch, wanted } = require("../javascript/batch.cjs");
const { caseName, literal, titlePattern, titlesIn } = require("../javascript/cases.cjs");

/** @import {TestCase, TestModule, TestSpecification, Vitest as PublicVitest} from "vitest/node" with {"resolution-mode": "import"} */
/** @typedef {{options: {outputFile?: string, outputDir?: string, stdout?: boolean}, reportFile?: string}} FileReporter */
/** @typedef {Pick<PublicVitest, "config" | "start" | "close" | "projects" | "state"> & {configOverride: {testNamePattern?: RegExp}, reporters: object[], specifications: Pick<PublicVitest, "getRelevantTestSpecifications">}} Vitest */

/** @type {InstanceType<typeof Batch>} */
let batch;
/** Whether anything has failed that a retry of cases wouldn't cover. */
let failedOutsideCases = false;

/**
 * Vitest's options can only replace the configured reporters, so the adapter joins the run where that starts.
 * @param {string} packageFolder
 */
async function changeStart(packageFolder) {
  const chunks = path.join(packageFolder, "dist/chunks");
  const chunk = readdirSync(chunks).find((name) => name.startsWith("cli-api."));
  const exported = chunk ? await import(pathToFileURL(path.join(chunks, chunk)).href) : {};
  /** @type {Vitest | undefined} */
  const prototype = Object.values(exported).find((value) => value?.name === "Vitest")?.prototype;
  if (!prototype?.start) throw new Error(`ptb's adapter doesn't know Vitest ${batch.version}; upgrade ptb`);
  const start = prototype.start;
  prototype.start = async function (...args) {
    prototype.start = start;
    join(this);
    const result = await start.apply(this, args);
    watchClose(this);
    return result;
  };
}

/**
 * Vitest runs the global teardown as it closes. A failure there may show only in the exit code, which a failed case has already
 * made 1. So the code is another one meanwhile, which also means failure.
 * @param {Vitest} vitest
 */
function watchClose(vitest) {
  const close = vitest.close;
  vitest.close = async function () {
    vitest.close = close;
    const [before, meanwhile] = [process.exitCode, process.exitCode && 101];
    process.exitCode = meanwhile;
    try {
      await close.call(this);
      const unhandled = vitest.state.getUnhandledErrors().length > 0 && !vitest.config.dangerouslyIgnoreUnhandledErrors;
      if (!failedOutsideCases && !unhandled && process.exitCode === meanwhile) batch.onlyCasesFailed();
    } finally {
      if (process.exitCode === meanwhile) process.exitCode = before;
    }
  };
}

/**
 * Has each project run only the cases that ptb names. Vitest treats those that it leaves out as skipped, and keeps their snapshots.
 * @param {Vitest} vitest
 */
function narrowCases({ configOverride, projects }) {
  for (const { config, name } of projects) {
    const usersOwn = configOverride.testNamePattern ?? config.testNamePattern;
    // Older versions match against titles that are joined with a space.
    const titles = titlesIn(name, batch.only).map((title) => literal(title).replaceAll(" > ", " (?:> )?"));
    config.testNamePattern = new RegExp(titlePattern(titles, usersOwn?.source), usersOwn?.flags.replace(/[^ims]/g, ""));
  }
  delete configOverride.testNamePattern;
}

/** @param {Vitest} vitest */
function join(vitest) {
  const { config, specifications } = vitest;
  batch.refuseAny({ "--shard": config.shard, "watch mode": config.watch });
  separateCoverage(config);
  const named = config.reporters.map((entry, i) => ({ name: Array.isArray(entry) ? entry[0] : "", reporter: /** @type {FileReporter} */ (vitest.reporters[i]) }));
  for (const { name, reporter } of named) separateReport(name, reporter, config);

  const find = specifications.getRelevantTestSpecifications;
  specifications.getRelevantTestSpecifications = async function (filters) {
    const selected = await find.call(this, filters);
    batch.selected(selected.map(({ moduleId }) => moduleId));
    const chosen = selected.filter(({ moduleId }) => batch.has(moduleId));
    if (batch.only.length > 0) narrowCases(vitest);
    // Otherwise this option would also let a file without a test pass.
    if (chosen.length === 0) config.passWithNoTests = true;
    for (const { name, reporter } of named) {
      if (name === "junit" && reporter.reportFile) batch.junitReport(reporter.reportFile);
    }
    vitest.reporters.unshift(newReporter(chosen, config)); // first, since it may take back an error
    return chosen;
  };
}

/** @param {Vitest["config"]} config */
function separateCoverage({ coverage, root }) {
  if (!coverage.enabled) return;
  coverage.reportsDirectory = batch.coverageFolder(path.resolve(root, coverage.reportsDirectory), Object.keys(Reflect.get(coverage, "thresholds") ?? {}).length > 0);
  const reporters = /** @type {[string, {file?: string}][]} */ (coverage.reporter);
  if (!reporters.some(([name, options]) => name === "json" && !options.file)) reporters.push(["json", {}]);
  Reflect.deleteProperty(coverage, "thresholds");
  // A retry runs only the failed cases, so the coverage of all others must come from the run that failed.
  coverage.reportOnFailure = true;
}

/**
 * Gives a report that ptb can't merge a path of its own. Vitest 5 has moved the default paths.
 * @param {string} name
 * @param {FileReporter} reporter
 * @param {Vitest["config"]} config
 */
function separateReport(name, { options }, { outputFile }) {
  if (!["blob", "json", "html"].includes(name)) return;
  const file = options.outputFile ?? (typeof outputFile === "string" ? outputFile : outputFile?.[name]);
  const moved = batch.atLeast("5");
  if (name === "blob") {
    options.outputFile = batch.ownFile(file ?? (moved ? ".vitest/blob/blob.json" : ".vitest-reports/blob.json"));
  } else if (name === "json" && (file || (moved && !options.stdout))) {
    options.outputFile = batch.ownFile(file ?? ".vitest/json/output.json");
  } else if (name === "html" && moved) {
    options.outputDir = batch.ownFolder(options.outputDir ?? ".vitest");
  } else if (name === "html") {
    const { dir, base } = path.parse(file ?? "html/index.html");
    options.outputFile = path.join(batch.ownFolder(dir), base);
  }
}

/**
 * @param {TestSpecification[]} chosen
 * @param {Vitest["config"]} config
 */
function newReporter(chosen, config) {
  return {
    /** @param {TestModule} testModule */
    onTestModuleQueued: (testModule) => batch.began(testModule.moduleId),

    /**
     * @param {TestModule[]} _modules
     * @param {unknown[]} _errors
     * @param {string} reason
     */
    onTestRunEnd(_modules, _errors, reason) {
      const modules = chosen.flatMap(({ testModule }) => testModule ?? []);
      const failures = modules.flatMap((testModule) => [...testModule.children.allTests("failed")]).length;
      const bailed = failures >= (config.bail || Infinity);
      if (bailed) batch.halted("--bail");
      failedOutsideCases ||= reason === "interrupted";
      for (const testModule of modules) report(testModule, config, bailed || reason === "interrupted");
    },
  };
}

/**
 * @param {TestModule} testModule
 * @param {Vitest["config"]} config
 * @param {boolean} interrupted if so, a skipped case may be one that the run didn't reach
 */
function report(testModule, config, interrupted) {
  const { moduleId, project, children } = testModule;
  const filtered = Boolean(config.testNamePattern || project.config.testNamePattern || Reflect.get(config, "tagsFilter")?.length);
  let complete = !["queued", "pending"].includes(testModule.state());
  for (const test of children.allTests()) {
    const { state } = test.result();
    if (state === "pending" || (state === "skipped" && interrupted)) {
      complete = false;
    } else if (state !== "skipped" || !filtered) {
      // Vitest also calls a case skipped if -t leaves it out. Counting those would make a misspelt -t green.
      batch.caseEnded(state, moduleId, caseName(project.name, test.fullName), stacksOf(test), { project: project.name });
    }
  }
  forgiveUnreachedSnapshots(testModule);
  const broken = [testModule, ...children.allSuites()].some((suite) => suite.errors().length > 0);
  const { environmentSetupDuration, prepareDuration, setupDuration, collectDuration, duration } = testModule.diagnostic();
  const milliseconds = environmentSetupDuration + prepareDuration + setupDuration + collectDuration + duration;
  failedOutsideCases ||= broken || !complete;
  if (complete || broken) batch.ended(moduleId, milliseconds / 1000, broken);
}

/**
 * In CI, Vitest 5 fails a file for its obsolete snapshots, among which it counts those that a failed case didn't reach.
 * If there are no others, that is the case's failure over again, and must not outlast a retry in which the case passes.
 * @param {TestModule} testModule
 */
function forgiveUnreachedSnapshots(testModule) {
  const errors = testModule.errors();
  const index = errors.findIndex(({ message }) => message?.startsWith("Obsolete snapshots found"));
  if (index < 0) return;
  const failed = [...testModule.children.allTests("failed")].map(({ fullName }) => literal(fullName));
  const unreached = new RegExp(titlePattern(failed.map((name) => `${name}(?: > .*)? \\d+`), undefined));
  const keys = errors[index].message.trimEnd().split("\n· ").slice(1);
  if (keys.length === 0 || !keys.every((key) => unreached.test(key))) return;
  // Even an empty list would give the file an entry of its own in the JUnit report.
  Reflect.get(testModule, "task").result.errors = errors.length > 1 ? errors.filter((_, i) => i !== index) : undefined;
}

/**
 * An error's own stack has the lines of the transformed code, so the parsed one is better where Vitest has made it.
 * @param {TestCase} test
 */
function stacksOf(test) {
  return (test.result().errors ?? []).map(({ name, message, stack, stacks }) => {
    if (!stacks?.length) return stack ?? String(message);
    return [`${name}: ${message}`, ...stacks.map(({ file, line, column }) => `${file}:${line}:${column}`)].join("\n    at ");
  });
}

const main = wanted && existsSync(process.argv[1] ?? "") ? realpathSync(process.argv[1]) : "";
if (main.endsWith("/vitest/vitest.mjs")) {
  batch = new Batch("Vitest", path.dirname(main), "3");
  // Vitest is made of ES modules, which load asynchronously, so its main file waits for the change.
  const runMain = Module.runMain;
  Module.runMain = (...args) => void changeStart(path.dirname(main)).then(() => runMain(...args));
}
