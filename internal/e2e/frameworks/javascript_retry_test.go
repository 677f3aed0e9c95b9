package frameworks

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// This file tests --retry-tests and --replay failed with Jest, Vitest and Playwright.

// Each start of a framework takes a second or two of CPU, so these tests and those of cutting usually run only their main scenarios.
// PTB_TEST_JAVASCRIPT=all runs every one, and PTB_TEST_JAVASCRIPT=oldest does so with the oldest frameworks.
var (
	everyScenario = os.Getenv("PTB_TEST_JAVASCRIPT") != ""
	retryVersions = strings.TrimPrefix(os.Getenv("PTB_TEST_JAVASCRIPT"), "all") // as jsFramework.site takes them
)

func needEveryScenario(t *testing.T) {
	if !everyScenario {
		t.Skip("skipped: it needs PTB_TEST_JAVASCRIPT=all")
	}
}

// jsHelpers defines ran, which records a line, and once, which throws the first time in a pipeline that it gets a name.
const jsHelpers = `
const ran = (line) => fs.appendFileSync(process.env.SEEN, line + "\n")
const once = (name) => {
  const mark = process.env.OUT + "/once-" + process.env.CI_PIPELINE_ID + name
  if (!fs.existsSync(mark)) { fs.writeFileSync(mark, ""); throw new Error(name + " has bad " + "luck") }
}
`

const flakyCase = `test("flaky", () => { ran("flaky"); once("flaky") })` + "\n"

func (s jsSite) keepingCheckout(script string) (tr.Job, string) {
	job, kept := s.script(script), s.Out+"/checkout"
	job.AfterScript = []string{"rm -rf " + kept, "cp -R . " + kept}
	return job, kept
}

func (s jsSite) reportPassed(cases int, path string) {
	s.Helper()
	s.reportHas(cases, path)
	if report := testsite.Read(s, path); strings.Contains(report, "<failure") || strings.Contains(report, "<error") {
		s.Errorf("a failure is left in %s", report)
	}
}

// staysRed runs a file with a flaky case and the given code, which fails only once, and expects no retry.
func (s jsSite) staysRed(f jsFramework, command, code string, variables ...string) {
	s.Helper()
	s.Write("outside/a"+f.extension, f.imports+jsHelpers+flakyCase+code)
	r := s.Run(s.script("ptb split --framework " + f.name + " --glob 'outside/*' --retry-tests 1 -- " + command).With(variables...))
	s.Red(r, 1, "something has failed outside any case")
	s.recorded("flaky", r)
}

// replaysFailed has one case fail in each retry of a job, and then pass when the job itself is retried.
func (s jsSite) replaysFailed(f jsFramework, command string) {
	s.Helper()
	s.Write("replay/a"+f.extension, f.imports+jsHelpers+`test("good", () => ran("good"))
		test("bad", () => { ran("bad"); if (!process.env.MENDED) throw new Error("always") })`)
	s.Write("replay/b"+f.extension, f.file("other", ""))
	job := s.script("ptb split --framework " + f.name + " --glob 'replay/*' --retry-tests 1 --replay failed -- " + command)
	r := s.Run(job)
	s.Red(r, 1, "retry 1 of 1")
	s.recorded("good other bad bad", r)
	s.recorded("bad", s.Green(job.Retry().With("MENDED=1"))...)
}

// snapshotCases has a flaky case that shares its name with another, and fails before its snapshot.
// The command's filter is to leave out "unwanted".
const snapshotCases = `
describe("a (group)", () => {
  test("steady", async () => { ran("steady"); (await parts())(1); expect(1).toMatchSnapshot("hint") })
  test("is [flaky]?", async () => { ran("flaky"); once("flaky"); (await parts())(2); expect(2).toMatchSnapshot() })
  test("is [flaky]?", () => ran("namesake"))
  test("is [flaky]? no", () => ran("longer"))
})
test("unwanted", () => ran("unwanted"))
`

// retriesSnapshotCases expects the cases above, and a file that records "other", to be green after one retry.
func (s jsSite) retriesSnapshotCases(f jsFramework, command string) {
	s.Helper()
	job, kept := s.keepingCheckout("ptb split --framework " + f.name + " --glob 'flaky/*" + f.extension + "' --retry-tests 2 -- " + command + " -t 'group|works' --coverage")
	r := s.Green(job)[0]
	s.recorded("other steady flaky namesake longer flaky namesake", r)
	_, note, _ := strings.Cut(r.Log, "flaky: flaky/a"+f.extension)
	s.Says(note, "is [flaky]? failed, and then passed in retry 1", "flaky has bad luck", "flaky/a"+f.extension+":5:")
	ts.Check(s, s.Repeats(r, "flaky: ", s.setUp, "flaky", "namesake"))
	if _, retry, _ := strings.Cut(r.Log, "retry 1 of 2"); strings.Contains(strings.ToLower(retry), "obsolete") {
		s.Errorf("the retry calls a snapshot obsolete: %s", r)
	}
	s.reportPassed(6, kept+"/junit.xml")

	// One case covers line 4 in the first process, and the flaky one covers line 7 in the second. None reaches line 9.
	merge := s.script("cd "+kept, os.Getenv("PTB_TEST_NODE_MODULES")+"/.bin/nyc report --temp-dir coverage/parts --exclude-after-remap=false")
	if log := s.Green(merge)[0].Log; !regexp.MustCompile(`(?m)parts\.m?js.*\| 9 *$`).MatchString(log) {
		s.Errorf("expected only line 9 to be uncovered in %s", log)
	}
}

func snapshots(header, separator, hint string) string {
	return fmt.Sprintf("// %s\n\nexports[`a (group)%[2]sis [flaky]? 1`] = `2`;\n\nexports[`a (group)%[2]ssteady%[3]shint 1`] = `1`;\n", header, separator, hint)
}

func TestJestRetries(t *testing.T) {
	header := "Jest Snapshot v1, https://goo.gl/fbAQLP"
	if retryVersions != "oldest" {
		header = "Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing"
	}
	s := jest.site(t, retryVersions, map[string]string{
		"jest.config.js": `module.exports = {displayName: "unit", cacheDirectory: process.env.OUT + "/cache", reporters: ["default", "jest-junit"],
			globalTeardown: "./teardown.js", collectCoverageFrom: ["src/**"]}`,
		"teardown.js":                        jest.imports + jsHelpers + `module.exports = async () => { if (process.env.TEARDOWN) once("teardown") }`,
		"src/parts.js":                       "module.exports = " + branches,
		"flaky/a.test.js":                    jest.imports + jsHelpers + `const parts = () => require("../src/parts")` + snapshotCases,
		"flaky/b.test.js":                    jest.file("other", `expect(process.execArgv).toEqual([])`),
		"flaky/__snapshots__/a.test.js.snap": snapshots(header, " ", ": "),
	})
	s.retriesSnapshotCases(jest, "jest --ci --maxWorkers 2")
	s.staysRed(jest, "jest -i", `describe("group", () => { beforeAll(() => once("hook")); test("a", () => {}) })`)
	if !everyScenario {
		return
	}
	s.replaysFailed(jest, "jest -i")
	s.staysRed(jest, "jest -i", `afterAll(() => once("hook"))`)
	s.staysRed(jest, "jest -i", `test("a", (done) => { setTimeout(() => once("timer")); setTimeout(done, 20) })`)
	s.staysRed(jest, "jest -i", "", "TEARDOWN=1")

	t.Log("a script whose second run of Jest starts only if the first one passes")
	s.Write("outside/a.test.js", jest.imports+jsHelpers+flakyCase)
	r := s.Run(s.script("ptb split --framework jest --glob 'outside/* replay/b*' --retry-tests 1 -- sh -c 'jest -i --roots outside && jest -i --roots replay'"))
	s.Red(r, 1, "the command starts Jest 2 times")

	s.Write("outside/__snapshots__/a.test.js.snap", snapshots(header, " ", ": "))
	s.staysRed(jest, "jest -i --ci", "")
}

func TestVitestRetries(t *testing.T) {
	vitest := vitest
	vitest.imports = `import {afterAll, beforeAll, describe, expect, test} from "vitest"; import fs from "fs"`
	const header = "Vitest Snapshot v1, https://vitest.dev/guide/snapshot.html"
	versions := cmp.Or(retryVersions, "newest") // only the newest fails for an obsolete snapshot
	s := vitest.site(t, versions, map[string]string{
		"vitest.config.mjs": `export default {cacheDir: ".cache", test: {name: "unit", pool: "threads", globalSetup: "./teardown.mjs",
			reporters: ["default", ["junit", {outputFile: "junit.xml"}]], coverage: {provider: "istanbul", include: ["src/**"], reporter: []}}}`,
		"teardown.mjs":                        `import fs from "fs"` + jsHelpers + `export function teardown() { if (process.env.TEARDOWN) once("teardown") }`,
		"src/parts.mjs":                       "export default " + branches,
		"flaky/a.test.mjs":                    vitest.imports + jsHelpers + `const parts = async () => (await import("../src/parts.mjs")).default` + snapshotCases,
		"flaky/b.test.mjs":                    vitest.file("other", ""),
		"flaky/__snapshots__/a.test.mjs.snap": snapshots(header, " > ", " > "),
	})
	s.retriesSnapshotCases(vitest, "vitest run")
	s.staysRed(vitest, "vitest run", `describe("group", () => { beforeAll(() => once("hook")); test("a", () => {}) })`)
	if !everyScenario {
		return
	}
	s.replaysFailed(vitest, "vitest run")
	s.staysRed(vitest, "vitest run", `test("a", async () => { setTimeout(() => once("timer")); await new Promise((done) => setTimeout(done, 20)) })`)
	s.staysRed(vitest, "vitest run", "", "TEARDOWN=1")
	if versions == "newest" {
		s.Write("outside/__snapshots__/a.test.mjs.snap", snapshots(header, " > ", " > "))
		s.staysRed(vitest, "vitest run", "")
	}
}

func TestPlaywrightRetries(t *testing.T) {
	s := playwright.site(t, retryVersions, map[string]string{
		"playwright.config.js": `module.exports = {workers: 1, projects: [{name: "web (1)"}], globalTeardown: "./teardown.js", reporter: [["list"], ["junit", {outputFile: "junit.xml"}]]}`,
		"teardown.js":          `const fs = require("fs")` + jsHelpers + `module.exports = () => { if (process.env.TEARDOWN) once("teardown") }`,
		"flaky/a.spec.js": playwright.imports + jsHelpers + `test("steady", () => ran("steady"))
			test.describe.serial("steps", {tag: "@slow"}, () => { test("first", () => ran("first")); ` + flakyCase + `test("last", () => ran("last")) })`,
	})
	job, kept := s.keepingCheckout("ptb split --framework playwright --retry-tests 2 -- playwright test")
	r := s.Green(job)[0]
	s.recorded("steady first flaky first flaky last", r)
	_, note, _ := strings.Cut(r.Log, "flaky: flaky/a.spec.js")
	s.Says(note, "steps › flaky failed, and then passed in retry 1", "flaky has bad luck", "flaky/a.spec.js:5:")
	ts.Check(s, s.Repeats(r, "flaky: ", s.setUp, "flaky"))
	s.reportPassed(4, kept+"/junit.xml")

	s.staysRed(playwright, "playwright test", `test.afterAll("tidy up", () => once("hook"))`)
	if !everyScenario {
		return
	}
	s.replaysFailed(playwright, "playwright test")
	s.staysRed(playwright, "playwright test", "", "TEARDOWN=1")
}
