package gotest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// testEvent is a line of `go test -json`. `go doc test2json` describes it.
type testEvent struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// Go ends a package's output with one of these lines, unless it has no test files.
// Before version 1.24, it prints the first as plain text among the JSON.
var (
	notBuilt    = regexp.MustCompile(`^FAIL\t(\S+) \[(build|setup) failed\]`)
	binaryEnded = regexp.MustCompile(`^(ok  |FAIL)\t\S+\t`)
)

var outcomes = map[string]framework.Kind{"pass": framework.Passed, "fail": framework.Failed, "skip": framework.Skipped}

// stream reads the output of `go test -json`, and accounts for each package.
type stream struct {
	printer  printer
	emit     func(framework.Event)
	failFast bool
	partial  []byte // the start of a line
	packages map[string]*progress
}

// progress is what is known of a package that hasn't ended.
type progress struct {
	running  []string // cases, in the order of their starts
	failed   string   // the latest case that failed
	ended    bool     // some case has ended
	hasTests bool     // Go has begun a case, or has printed a test binary's "ok" or "FAIL" line
	complete bool     // the test binary has printed its last word, PASS or FAIL
	crashed  bool     // it has printed a panic
	untimed  bool     // the result is from Go's cache, or the package can't be built
	output   transcript
}

func newStream(c command, p printer, emit func(framework.Event)) *stream {
	return &stream{printer: p, emit: emit, failFast: c.isOn("failfast"), packages: map[string]*progress{}}
}

func (s *stream) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if s.partial = append(s.partial, piece...); bytes.HasSuffix(piece, []byte("\n")) {
			s.readLine(s.partial)
			s.partial = s.partial[:0]
		}
	}
	return len(data), nil
}

// Close shows the output of packages that never ended, as after a cancel. They stay without an account.
func (s *stream) Close() error {
	s.printer.text(string(s.partial))
	for _, name := range slices.Sorted(maps.Keys(s.packages)) {
		s.printer.end(&s.packages[name].output, true)
	}
	return nil
}

func (s *stream) readLine(line []byte) {
	var e testEvent
	if json.Unmarshal(line, &e) != nil || e.Action == "" {
		s.printer.text(string(line))
		if match := notBuilt.FindSubmatch(line); match != nil {
			s.endPackage(testEvent{Action: "fail", Package: string(match[1])}, &progress{untimed: true})
		}
		return
	}
	if e.Package == "" { // the compiler's output
		s.printer.event(line, e, nil)
		return
	}
	p := s.packages[e.Package]
	if p == nil {
		p = &progress{}
		s.packages[e.Package] = p
	}
	s.printer.event(line, e, &p.output)
	switch outcome, ends := outcomes[e.Action]; {
	case ends && e.Test == "":
		s.printer.end(&p.output, outcome == framework.Failed)
		s.endPackage(e, p)
	case ends:
		p.running = slices.DeleteFunc(p.running, func(name string) bool { return name == e.Test })
		p.ended = true
		if outcome == framework.Failed {
			p.failed = e.Test
		}
		s.emit(framework.Event{Kind: outcome, File: e.Package, Case: e.Test})
	case e.Action == "run":
		p.running, p.hasTests = append(p.running, e.Test), true
	case e.Action == "output":
		p.readOutput(e)
	}
}

func (p *progress) readOutput(e testEvent) {
	switch {
	case strings.HasPrefix(e.Output, "panic: "), strings.HasPrefix(e.Output, "fatal error: "):
		p.crashed = true
	case e.Test != "":
	case e.Output == "PASS\n", e.Output == "FAIL\n":
		p.complete = true
	case notBuilt.MatchString(e.Output):
		p.untimed = true
	case binaryEnded.MatchString(e.Output):
		p.hasTests, p.untimed = true, strings.Contains(e.Output, "\t(cached)")
	}
}

func (s *stream) endPackage(e testEvent, p *progress) {
	delete(s.packages, e.Package)
	end := framework.Event{Kind: framework.Finished, File: e.Package, Seconds: e.Elapsed, Untimed: p.untimed}
	if e.Action == "fail" {
		end.Kind = framework.Broken
	}
	switch {
	case !p.hasTests: // it has no test files, or can't be built
	case !p.complete && !p.passedUnheard(e):
		end.Kind, end.Untimed = framework.Broken, true
		s.emit(framework.Event{Kind: framework.Failure, Text: p.explainEarlyEnd(e)})
	case e.Action == "pass":
		for _, name := range p.running { // Go reports no end of a benchmark
			s.emit(framework.Event{Kind: framework.Passed, File: e.Package, Case: name})
		}
	}
	s.emit(end)
	if s.failFast && end.Kind == framework.Broken {
		s.emit(framework.Event{Kind: framework.Halted, Text: "-failfast"})
	}
}

// passedUnheard recognizes a test binary whose last word went to an os.Stdout that a test had replaced. Its cases still report
// to the real one. It can't have exited in a case, since all have ended, and Go makes os.Exit(0) panic while m.Run runs.
func (p *progress) passedUnheard(e testEvent) bool {
	return e.Action == "pass" && p.ended && len(p.running) == 0
}

// explainEarlyEnd is for a test binary that ended without its last word. If its exit code was 0, Go itself calls that a pass.
func (p *progress) explainEarlyEnd(e testEvent) string {
	inCase := p.failed // a case that panics is first reported as failed
	if len(p.running) > 0 && (inCase == "" || e.Action == "pass") {
		inCase = p.running[len(p.running)-1]
	}
	switch {
	case inCase != "" && len(p.running) == 0 && !p.crashed:
		return fmt.Sprintf("the tests of %s ended without Go's closing FAIL, so some may not have run; a test that replaces os.Stdout must restore it", e.Package)
	case inCase != "":
		return fmt.Sprintf("the tests of %s ended early, in or after the case %s; that package's later cases didn't run", e.Package, inCase)
	case e.Action == "fail":
		return fmt.Sprintf("the tests of %s ended early, outside any case, so some may not have run", e.Package)
	}
	return fmt.Sprintf("the tests of %s ended with exit code 0 before they had all run, or their results were hidden; "+
		"a TestMain must call m.Run, and leave os.Stdout as it is. Skip tests with t.Skip, or leave the package out with --exclude", e.Package)
}
