package gotest

import (
	"fmt"
	"slices"
	"strings"
)

// keptOutput is how many bytes of a failed test's output go into its message. They are the last, since logs come before the failure.
const keptOutput = 1500

// progress is what is known of a package that hasn't ended.
type progress struct {
	running  []runningTest // tests and subtests, in the order of their starts
	failed   []string      // tests and subtests, in the order of their ends
	raced    []string      // the top-level tests that Go gave a race report to, with "" for a report outside any
	ended    bool          // some test has ended
	hasTests bool          // Go has begun a test, or has printed a test binary's "ok" or "FAIL" line
	complete bool          // the test binary has printed its last word, PASS or FAIL
	crashed  bool          // it has printed a panic that no test has outlived
	untimed  bool          // the result is from Go's cache, or the package can't be built
	output   transcript
}

type runningTest struct {
	name     string
	output   string // the end of its own
	subtests string // the messages of those that have failed
}

// topLevel is the test that a subtest belongs to. Only such tests are ptb's cases, since a subtest can't run without its parent.
func topLevel(name string) string {
	top, _, _ := strings.Cut(name, "/")
	return top
}

// find returns nil for a test that isn't running.
func (p *progress) find(name string) *runningTest {
	if i := slices.IndexFunc(p.running, func(t runningTest) bool { return t.name == name }); i >= 0 {
		return &p.running[i]
	}
	return nil
}

// endTest returns the test's message, which has those of its failed subtests.
func (p *progress) endTest(name string, failed bool) (message string) {
	if t := p.find(name); t != nil {
		message = t.subtests + t.output
	}
	p.running, p.ended = slices.DeleteFunc(p.running, func(t runningTest) bool { return t.name == name }), true
	if !failed {
		p.crashed = false // a test that passes has only printed such a line
		return ""
	}
	p.failed = append(p.failed, name)
	if top := p.find(topLevel(name)); top != nil && message != "" && len(top.subtests) < keptOutput {
		top.subtests += name + ":\n" + message
	}
	return message
}

func (p *progress) readOutput(e testEvent) {
	if t := p.find(e.Test); t != nil && !progressLine.MatchString(e.Output) && !resultLine.MatchString(e.Output) {
		t.output += e.Output
		t.output = t.output[max(0, len(t.output)-keptOutput):]
	}
	switch {
	case e.Output == "WARNING: DATA RACE\n":
		p.raced = append(p.raced, topLevel(e.Test))
	case strings.HasPrefix(e.Output, "panic: "), strings.HasPrefix(e.Output, "fatal error: "):
		p.crashed = true
	case e.Test != "":
	case e.Output == "PASS\n", e.Output == "FAIL\n":
		p.complete, p.crashed = true, false
	case notBuilt.MatchString(e.Output):
		p.untimed = true
	case binaryEnded.MatchString(e.Output):
		p.hasTests, p.untimed = true, strings.Contains(e.Output, "\t(cached)")
	}
}

// failedOutsideTests is for a package that has failed. Once a test has failed, Go no longer says
// that there was a race outside the tests, so only the race's own report shows it.
func (p *progress) failedOutsideTests() bool {
	resultLost := slices.ContainsFunc(p.running, func(t runningTest) bool { return !strings.HasPrefix(t.name, "Benchmark") })
	return len(p.failed) == 0 || p.crashed || resultLost || slices.ContainsFunc(p.raced, func(test string) bool { return !slices.Contains(p.failed, test) })
}

// passedUnheard recognizes a test binary whose last word went to an os.Stdout that a test had replaced. Its tests still report
// to the real one. It can't have exited in a test, since all have ended, and Go makes os.Exit(0) panic while m.Run runs.
func (p *progress) passedUnheard(e testEvent) bool {
	return e.Action == "pass" && p.ended && len(p.running) == 0
}

// explainEarlyEnd is for a test binary that ended without its last word. If its exit code was 0, Go itself calls that a pass.
func (p *progress) explainEarlyEnd(e testEvent) string {
	const inCase = "the tests of %s ended early, in or after the case %s; that package's later cases didn't run"
	switch {
	case len(p.running) > 0:
		return fmt.Sprintf(inCase, e.Package, p.running[len(p.running)-1].name)
	case len(p.failed) > 0 && p.crashed: // a test that panics is first reported as failed
		return fmt.Sprintf(inCase, e.Package, p.failed[len(p.failed)-1])
	case len(p.failed) > 0:
		return fmt.Sprintf("the tests of %s ended without Go's closing FAIL, so some may not have run; a test that replaces os.Stdout must restore it", e.Package)
	case e.Action == "fail":
		return fmt.Sprintf("the tests of %s ended early, outside any case, so some may not have run", e.Package)
	}
	return fmt.Sprintf("the tests of %s ended with exit code 0 before they had all run, or their results were hidden; "+
		"a TestMain must call m.Run, and leave os.Stdout as it is. Skip tests with t.Skip, or leave the package out with --exclude", e.Package)
}
