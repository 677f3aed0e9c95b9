package gotest

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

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
	broken   bool   // a package has failed outside its tests
	partial  []byte // the start of a line
	packages map[string]*progress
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
	if len(s.packages) == 0 && !s.broken {
		s.emit(framework.Event{Kind: framework.Clean})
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
		if message := p.endTest(e.Test, outcome == framework.Failed); e.Test == topLevel(e.Test) {
			s.emit(framework.Event{Kind: outcome, File: e.Package, Case: e.Test, Text: message})
		}
	case e.Action == "run":
		p.running, p.hasTests = append(p.running, runningTest{name: e.Test}), true
	case e.Action == "output":
		p.readOutput(e)
	}
}

func (s *stream) endPackage(e testEvent, p *progress) {
	delete(s.packages, e.Package)
	end := framework.Event{Kind: framework.Finished, File: e.Package, Seconds: e.Elapsed, Untimed: p.untimed}
	if e.Action == "fail" && p.failedOutsideTests() {
		end.Kind = framework.Broken
	}
	switch {
	case !p.hasTests: // it has no test files, or can't be built
	case !p.complete && !p.passedUnheard(e):
		end.Kind, end.Untimed = framework.Broken, true
		s.emit(framework.Event{Kind: framework.Failure, Text: p.explainEarlyEnd(e)})
	case end.Kind == framework.Finished:
		for _, test := range p.running { // Go reports no end of a benchmark that passes
			s.emit(framework.Event{Kind: framework.Passed, File: e.Package, Case: topLevel(test.name)})
		}
	}
	s.emit(end)
	s.broken = s.broken || end.Kind == framework.Broken
	if s.failFast && (end.Kind == framework.Broken || e.Action == "fail") {
		s.emit(framework.Event{Kind: framework.Halted, Text: "-failfast"})
	}
}
