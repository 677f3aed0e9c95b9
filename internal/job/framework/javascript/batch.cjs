// What the adapters for Jest, Vitest and Playwright share: the batch, and the way to speak to ptb.
//
// Every Node.js process of the command loads an adapter, npm's too. An adapter does nothing until its
// framework starts a run, and then makes a Batch.
"use strict";

// These are taken now, since a test that runs in this process may replace them.
const { existsSync, mkdirSync, openSync, readFileSync, readSync, realpathSync, writeFileSync, writeSync } = require("fs");
const nanoseconds = process.hrtime.bigint;
const Module = require("module");
const path = require("path");
const { failureText } = require("./cases.cjs");

/** Whether this process is part of ptb's command, and not one that a test started. */
const wanted = Boolean(process.env.PTB_ADAPTER) && require("worker_threads").isMainThread;

/** @returns {number} seconds on a monotonic clock */
function now() {
  return Number(nanoseconds()) / 1e9;
}

/**
 * Lets `change` replace what a CommonJS module exports, once it has been loaded.
 * @template Exports
 * @param {string} ending of the module's path
 * @param {(exports: Exports, file: string) => Exports} change
 */
function whenLoaded(ending, change) {
  const prototype = /** @type {Module & {load(file: string): void}} */ (Module.prototype);
  const load = prototype.load;
  prototype.load = function (file) {
    load.call(this, file);
    if (file.endsWith(ending)) this.exports = change(this.exports, file);
  };
}

/**
 * Copies a module's exports with some of them replaced. Bundlers make the originals read-only.
 * @template {object} Exports
 * @param {Exports} exports
 * @param {Partial<Exports>} replacements
 * @returns {Exports}
 */
function replacing(exports, replacements) {
  const properties = { ...Object.getOwnPropertyDescriptors(exports), ...Object.getOwnPropertyDescriptors(replacements) };
  return /** @type {Exports} */ (Object.defineProperties({}, properties));
}

/**
 * @param {number} descriptor
 * @param {object} value
 */
function writeLine(descriptor, value) {
  const line = Buffer.from(JSON.stringify(value) + "\n");
  for (let written = 0; written < line.length; ) written += writeSync(descriptor, line, written);
}

/**
 * Waits for a line, after which ptb writes nothing until it is asked again.
 * @param {number} descriptor
 * @returns {string[]}
 */
function readAnswer(descriptor) {
  const chunks = [];
  do {
    const chunk = Buffer.allocUnsafe(65536);
    const length = readSync(descriptor, chunk);
    if (length === 0) throw new Error("ptb has ended without answering its adapter");
    chunks.push(chunk.subarray(0, length));
  } while (!chunks[chunks.length - 1].includes("\n"));
  return JSON.parse(Buffer.concat(chunks).toString());
}

/**
 * Keeps the processes that tests start from loading the adapter.
 * @param {string} folder
 */
function leaveEnvironment(folder) {
  const option = `--require ${JSON.stringify(path.join(folder, "framework/adapter.cjs"))}`;
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS ?? "").replace(option, "").trim();
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
  delete process.env.PTB_ADAPTER;
}

/** One run of a framework, with the files that ptb has given it. */
class Batch {
  /** @type {Map<string, string>} */
  #realFolders = new Map();
  #name;
  #events;
  #answers;
  #journal;
  #files;
  #all;

  /**
   * @param {string} name of the framework
   * @param {string} packageFolder where it is installed
   * @param {string} oldest the first version that the adapter works with
   */
  constructor(name, packageFolder, oldest) {
    const folder = String(process.env.PTB_ADAPTER);
    leaveEnvironment(folder);
    this.#name = name;
    this.#events = openSync(path.join(folder, "events"), "a");
    this.#answers = openSync(path.join(folder, "answers"), "r");
    this.#journal = openSync(path.join(folder, "journal"), "a");
    writeLine(this.#journal, { note: "started" });

    /** @type {{files: string[], all: string[], label: string, steered: boolean, only: Record<string, string[] | undefined>}} */
    const start = JSON.parse(readFileSync(path.join(folder, "start.json"), "utf8"));
    this.label = start.label;
    this.steered = start.steered;
    /** The names of the cases to run, of all files together. There are none if any file is to run whole. */
    this.only = start.files.every((file) => start.only[file]) ? start.files.flatMap((file) => start.only[file] ?? []) : [];
    this.#files = new Set(start.files);
    this.#all = new Map(start.all.map((file) => [this.#real(file), file]));

    /** @type {string} */
    this.version = JSON.parse(readFileSync(path.join(packageFolder, "package.json"), "utf8")).version;
    if (!this.atLeast(oldest)) this.refuse(`${name} ${this.version} is too old for --framework; upgrade it to ${oldest} or later, or leave the flag out`);
  }

  /** @param {string} version */
  atLeast(version) {
    return this.version.localeCompare(version, "en", { numeric: true }) >= 0;
  }

  /**
   * Resolves the links among a file's folders. A file that is itself a link stays a test file of its own.
   * @param {string} file
   */
  #real(file) {
    const folder = path.dirname(file);
    const real = this.#realFolders.get(folder) ?? (existsSync(folder) ? realpathSync(folder) : folder);
    this.#realFolders.set(folder, real);
    return path.join(real, path.basename(file));
  }

  /** @param {string} file by the framework's path, which is returned as ptb's */
  #known(file) {
    return this.#all.get(this.#real(file)) ?? file;
  }

  /** @param {string} file */
  has(file) {
    return this.#files.has(this.#known(file));
  }

  /** @param {string} file which may be in any batch */
  runHas(file) {
    return this.#all.has(this.#real(file));
  }

  /** @param {string[]} files that a plain run would run, each as often as `ended` will be called for it */
  selected(files) {
    writeLine(this.#journal, { note: "selected", selected: files.map((file) => this.#known(file)) });
  }

  /** @param {string} file */
  began(file) {
    writeLine(this.#events, { event: "began", file: this.#known(file) });
  }

  /**
   * Tells ptb a file's cases, and returns the names of those that must not run here.
   * @param {string} file
   * @param {number} seconds that loading it took
   * @param {{name: string, group: string}[]} cases
   */
  casesToDrop(file, seconds, cases) {
    writeLine(this.#events, { event: "found", file: this.#known(file), seconds, cases });
    writeLine(this.#events, { event: "ask", file: this.#known(file) });
    return new Set(readAnswer(this.#answers));
  }

  /**
   * @param {"passed" | "failed" | "skipped"} outcome
   * @param {string} file
   * @param {string} name
   * @param {string[]} stacks of its errors
   * @param {{project?: string, seconds?: number}} details
   */
  caseEnded(outcome, file, name, stacks, { project, seconds }) {
    const text = outcome === "failed" ? stacks.map(failureText).join("\n") : undefined;
    writeLine(this.#events, { event: outcome, file: this.#known(file), case: name, project, seconds, text });
  }

  /** Says, once the framework has torn down, that nothing but cases has failed. An uncaught error before the process's end takes that back. */
  onlyCasesFailed() {
    const note = () => writeLine(this.#journal, { note: "clean" });
    process.prependListener("exit", note);
    process.once("uncaughtExceptionMonitor", () => process.off("exit", note));
  }

  /**
   * @param {string} file
   * @param {number} seconds
   * @param {boolean} broken whether it failed outside any case
   */
  ended(file, seconds, broken) {
    writeLine(this.#journal, { note: "ended", file: this.#known(file), seconds, broken });
  }

  /** @param {string} option the user's own, which has ended the run early */
  halted(option) {
    writeLine(this.#events, { event: "halted", text: `${this.#name}'s ${option}` });
  }

  /** @param {string} text */
  warn(text) {
    writeLine(this.#events, { event: "warning", text });
  }

  /** @param {string} text */
  refuse(text) {
    writeLine(this.#events, { event: "refused", text });
    process.exit(1);
  }

  /** @param {Record<string, unknown>} options that can't work in batches, each with its value in this run */
  refuseAny(options) {
    const option = Object.keys(options).find((name) => options[name]);
    if (option) this.refuse(`${this.#name}'s ${option} can't be used with ptb, which chooses each batch's files and needs them all to run once; remove that option`);
  }

  /** @param {string} file a JUnit report, which ptb merges with those of the other batches */
  junitReport(file) {
    writeLine(this.#events, { event: "report", file: path.resolve(file) });
  }

  /** @param {string} file such as out/report.json, which becomes out/report-LABEL.json */
  ownFile(file) {
    const { dir, name, ext } = path.parse(file);
    return path.join(dir, `${name}-${this.label}${ext}`);
  }

  /** @param {string} folder such as out, which becomes out/LABEL */
  ownFolder(folder) {
    return path.join(folder, this.label);
  }

  /**
   * Returns the folder for this batch's coverage reports, among which must be Istanbul's JSON.
   * @param {string} folder where a plain run would write them
   * @param {boolean} hadThreshold which the caller removes
   */
  coverageFolder(folder, hadThreshold) {
    if (hadThreshold) this.warn(`${this.#name}'s coverage threshold isn't checked, since a batch runs only a part of the suite; check it in a later job, on the merged ${path.relative(".", folder)}/parts`);
    const [here, reports] = [process.cwd(), path.resolve(folder)];
    // This goes first, since one of Vitest's own listeners ends the process.
    process.prependListener("exit", () => writeCoveragePart(path.join(this.ownFolder(reports), "coverage-final.json"), reports, this.label, here));
    return this.ownFolder(reports);
  }
}

/**
 * Copies a batch's coverage to parts/LABEL.json with relative paths, so that a job with another checkout can merge it.
 * @param {string} source
 * @param {string} reports the folder of all batches' reports
 * @param {string} label
 * @param {string} root of the relative paths
 */
function writeCoveragePart(source, reports, label, root) {
  if (!existsSync(source)) return;
  /** @type {Record<string, object>} */
  const coverage = JSON.parse(readFileSync(source, "utf8"));
  const part = Object.entries(coverage)
    // The scripts of an earlier batch's HTML report would count as source files that no test covers.
    .filter(([file]) => !file.startsWith(reports + path.sep) || reports === root)
    .map(([file, data]) => [path.relative(root, file), { ...data, path: path.relative(root, file) }]);
  mkdirSync(path.join(reports, "parts"), { recursive: true });
  writeFileSync(path.join(reports, "parts", `${label}.json`), JSON.stringify(Object.fromEntries(part)));
}

module.exports = { Batch, now, replacing, wanted, whenLoaded };
