package frameworks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
)

// jsGate defines gate, which waits as the bash of that name does, on node 1 only.
const jsGate = `
const gate = async () => {
  if (process.env.CI_NODE_INDEX !== "1") return
  fs.writeFileSync(process.env.OUT + "/at-" + process.env.GATE, "")
  while (!fs.existsSync(process.env.OUT + "/open-" + process.env.GATE)) await new Promise((done) => setTimeout(done, 50))
}
`

// secondNodeFirst holds node 1 at its gate until node 2 has ended.
func (s jsSite) secondNodeFirst(name string, job tr.Job) (first, second tr.Result) {
	nodes := job.With("GATE=" + name).Parallel(2)
	held := s.Start(nodes[0])
	s.AwaitGate(name)
	second = s.Run(nodes[1])
	s.OpenGate(name)
	return <-held, second
}

const playwrightCut = "ptb queue --framework playwright --cut -- playwright test --grep-invert unwanted"

// playwrightWithLongFile has one file, whose imported time makes sure that it is cut.
func playwrightWithLongFile(t *testing.T) jsSite {
	s := playwright.site(t, retryVersions, map[string]string{
		"playwright.config.js": `module.exports = {workers: 1, timeout: 0, reporter: [["list"], ["junit", {outputFile: process.env.SEEN + ".xml"}]],
			projects: [{name: "setup", testMatch: "*.setup.js"}, {name: "main", dependencies: ["setup"]}]}`,
		"auth.setup.js": playwright.imports + jsHelpers + jsGate + `test("signs in", async () => { await gate(); ran("setup") })`,
		"long.spec.js": playwright.imports + jsHelpers + `
			const add = (title, line) => test(title + (process.env.DIFFER ? process.env.CI_NODE_INDEX : ""), () => ran(line))
			add("plain", "1")
			test.describe.serial("steps", () => { add("a", "2"); add("b", "3") })
			test.describe("group", () => add("inner", "4"))
			test.describe(() => { test.describe.configure({mode: "serial"}); add("c", "5"); add("d", "6") })
			add("last", "7")
			add("unwanted", "unwanted")`,
	})
	s.Teach(map[string]float64{"long.spec.js": 1000})
	return s
}

func TestPlaywrightCuts(t *testing.T) {
	s := playwrightWithLongFile(t)
	first, second := s.secondNodeFirst("cut", s.script(playwrightCut))
	if first.Status != "success" || second.Status != "success" {
		t.Fatalf("expected success of %s\nand of %s", first, second)
	}
	s.Says(first.Log, "put back")
	var all []string
	for _, r := range []tr.Result{first, second} {
		lines := slices.Concat(s.Batches(r)...)
		pieces := strings.Split(strings.Join(lines, ""), "setup")
		if len(pieces) < 2 || pieces[0] != "" {
			t.Errorf("expected a piece after its setup, but %q ran in %s", lines, r)
		}
		for _, piece := range pieces {
			if !slices.IsSorted([]byte(piece)) || strings.Contains(piece, "2") != strings.Contains(piece, "23") || strings.Contains(piece, "5") != strings.Contains(piece, "56") {
				t.Errorf("the piece %q is out of order, or divides a serial group", piece)
			}
			all = append(all, strings.Split(piece, "")...)
		}
		s.reportHas(len(lines), fmt.Sprint(s.Out, "/", r.Job.ID, ".xml"))
	}
	if slices.Sort(all); strings.Join(all, "") != "1234567" {
		t.Errorf("expected each case once, but %q ran", all)
	}

	t.Log("a retried job replays what its node kept")
	if replay := s.Green(first.Job.Retry())[0]; !slices.Equal(s.Ran(replay), s.Ran(first)) {
		t.Errorf("%q ran at first, and %q in %s", s.Ran(first), s.Ran(replay), replay)
	}
}

func TestPlaywrightTitlesDifferBetweenNodes(t *testing.T) {
	needEveryScenario(t)
	s := playwrightWithLongFile(t)
	_, second := s.secondNodeFirst("differ", s.script(playwrightCut).With("DIFFER=1"))
	s.Red(second, 1, "differ between nodes")
	s.recorded("", second)
}

func TestPlaywrightFailsFast(t *testing.T) {
	needEveryScenario(t)
	s := playwright.site(t, retryVersions, map[string]string{
		"playwright.config.js": `module.exports = {workers: 1, globalSetup: "./setup.js"}`,
		"setup.js":             `const fs = require("fs")` + jsGate + `module.exports = gate`,
		"long.spec.js":         playwright.imports + jsHelpers + `test("a", () => ran("a")); test("b", () => ran("b"))`,
		"fails.spec.js":        playwright.imports + jsHelpers + `test("fails", () => { ran("fails"); throw new Error("no") })`,
	})
	s.Teach(map[string]float64{"long.spec.js": 1000, "fails.spec.js": 100})
	// With --cut, node 1 is sure to ask the coordinator between its global setup and its first case.
	first, second := s.secondNodeFirst("setup", s.script("ptb queue --framework playwright --cut --fail-fast 1 -- playwright test"))
	s.Red(second, 1)
	s.Red(first, 1, "fails.spec.js: fails")
	s.recorded("fails", first, second)
}
