// The part of ptb's adapter for Jest that runs beside the tests, in Jest's own process or in its workers.
//
// Jest reports a failed beforeAll and an uncaught error as failures of cases. Only the events of its runner, jest-circus, tell them apart.
// A setup file could listen to those too, but any change to a project's configuration makes Jest transform all files again.
"use strict";

const { replacing, whenLoaded } = require("../javascript/batch.cjs");

/** @import {JestEnvironment} from "@jest/environment" */
/** @import {TestResult} from "@jest/test-result" */
/** @import {Circus} from "@jest/types" */
/** @typedef {TestResult & {ptbFailuresAreOwn?: boolean}} Result */
/** @typedef {(globalConfig: unknown, config: unknown, environment: JestEnvironment, ...rest: unknown[]) => Promise<Result>} RunFile */

const preload = `--require=${__filename}`;

/**
 * @param {RunFile | {default: RunFile}} exports
 * @returns {RunFile}
 */
function watchRunner(exports) {
  const runFile = typeof exports === "function" ? exports : exports.default;
  return async (globalConfig, config, environment, ...rest) => {
    /** @type {Set<unknown>} */
    const outside = new Set();
    const usersOwn = /** @type {Circus.EventHandler | undefined} */ (environment.handleTestEvent);
    /** @type {(event: Circus.Event, state: Circus.State) => void} */
    const handle = (event, state) => {
      if (event.name === "test_start" && event.test.errors.length > 0) outside.add(event.test);
      if (event.name === "error") outside.add(event.promise ?? event);
      if (event.name === "error_handled") outside.delete(event.promise);
      return usersOwn && Reflect.apply(usersOwn, environment, [event, state]);
    };
    environment.handleTestEvent = handle;
    const result = await runFile(globalConfig, config, environment, ...rest);
    result.ptbFailuresAreOwn = outside.size === 0;
    return result;
  };
}

/**
 * Has the workers that run tests load this file.
 * @param {typeof import("jest-worker")} exports
 */
function changeWorkers(exports) {
  class Worker extends exports.Worker {
    /** @param {ConstructorParameters<typeof exports.Worker>} args */
    constructor(...[file, options]) {
      // Jest too keeps a debugger's options from its workers.
      const execArgv = [...process.execArgv.filter((option) => !/^--(debug|inspect)/.test(option)), preload];
      super(file, String(file).endsWith("/testWorker.js") ? { ...options, forkOptions: { execArgv, ...options?.forkOptions } } : options);
    }
  }
  return replacing(exports, { Worker });
}

function watchCircus() {
  for (const file of ["runner.js", "build/runner.js"]) whenLoaded(`/jest-circus/${file}`, watchRunner);
  whenLoaded("/jest-worker/build/index.js", changeWorkers);
}

/**
 * Whether each failed case of a file is known to have failed by itself. With a runner other than jest-circus, none is.
 * @param {Result} result
 */
function failuresAreOwn(result) {
  return result.numFailingTests === 0 || result.ptbFailuresAreOwn === true;
}

if (process.execArgv.includes(preload)) {
  process.execArgv.splice(process.execArgv.indexOf(preload), 1); // or a test's own forks would load it too
  watchCircus();
}

module.exports = { failuresAreOwn, watchCircus };
