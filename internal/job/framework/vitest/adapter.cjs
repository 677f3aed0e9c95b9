// ptb's adapter for Vitest. Node.js loads this file before Vitest's command line.
"use strict";

const { existsSync, readdirSync, realpathSync } = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const { Batch, wanted } = require("../javascript/batch.cjs");

/** @import {TestModule, TestSpecification, Vitest as PublicVitest} from "vitest/node" with {"resolution-mode": "import"} */
/** @typedef {{options: {outputFile?: string, outputDir?: string, stdout?: boolean}, reportFile?: string}} FileReporter */
/** @typedef {Pick<PublicVitest, "config" | "start"> & {reporters: object[], specifications: Pick<PublicVitest, "getRelevantTestSpecifications">}} Vitest */

/** @type {InstanceType<typeof Batch>} */
let batch;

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
  prototype.start = function (...args) {
    prototype.start = start;
    join(this);
    return start.apply(this, args);
  };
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
    // Otherwise this option would also let a file without a test pass.
    if (chosen.length === 0) config.passWithNoTests = true;
    for (const { name, reporter } of named) {
      if (name === "junit" && reporter.reportFile) batch.junitReport(reporter.reportFile);
    }
    vitest.reporters.push(newReporter(chosen, config));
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
      batch.caseEnded(state, moduleId, project.name, test.fullName);
    }
  }
  const broken = [testModule, ...children.allSuites()].some((suite) => suite.errors().length > 0);
  const { environmentSetupDuration, prepareDuration, setupDuration, collectDuration, duration } = testModule.diagnostic();
  const milliseconds = environmentSetupDuration + prepareDuration + setupDuration + collectDuration + duration;
  if (complete || broken) batch.ended(moduleId, milliseconds / 1000, broken);
}

const main = wanted && existsSync(process.argv[1] ?? "") ? realpathSync(process.argv[1]) : "";
if (main.endsWith("/vitest/vitest.mjs")) {
  batch = new Batch("Vitest", path.dirname(main), "3");
  // Vitest is made of ES modules, which load asynchronously, so its main file waits for the change.
  const runMain = Module.runMain;
  Module.runMain = (...args) => void changeStart(path.dirname(main)).then(() => runMain(...args));
}
