package junit

import (
	"regexp"
	"strings"
)

// suite is an open <testsuite> or <testsuites>.
type suite struct {
	file, name string
	outerName  string // the nearest name of an enclosing suite that looks like a file's
	seconds    float64
	isList     bool // it is a <testsuites>, whose time includes the framework's start-up

	times   map[owner]tally
	goTests map[goTest]goTimes
}

// tally is the sum of some cases.
type tally struct {
	Timing
	longest float64 // of one case
}

func (t tally) plus(other tally) tally {
	return tally{t.Timing.plus(other.Timing), max(t.longest, other.longest)}
}

type goTest struct {
	owner owner
	name  string
}

type goTimes struct{ own, longestSubtest float64 }

// maxGoTests bounds the memory for one suite. Past it, cases are simply added up.
const maxGoTests = 100_000

var goTestName = regexp.MustCompile(`^(Test|Fuzz|Example)[^\s/]*(/|$)`)

// addCase counts a case's time. A Go test's time includes that of its subtests, unless
// they are parallel, so the test counts as the longer of itself and its longest subtest.
func (s *suite) addCase(o owner, c testcase) {
	added := tally{c.Timing, c.Seconds}
	if len(s.goTests) < maxGoTests && goTestName.MatchString(c.name) {
		name, _, isSubtest := strings.Cut(c.name, "/")
		before := s.goTests[goTest{o, name}]
		after := goTimes{before.own + c.Seconds, before.longestSubtest}
		if isSubtest {
			after = goTimes{before.own, max(before.longestSubtest, c.Seconds)}
		}
		s.goTests[goTest{o, name}] = after
		added.Seconds = max(after.own, after.longestSubtest) - max(before.own, before.longestSubtest)
	}
	s.times[o] = s.times[o].plus(added)
}

// rounding is how far a reporter may round a case's time up.
const rounding = 0.01

// closeInto passes a suite's times on, fitted to its own. That is ignored if it is shorter
// than one of its cases, as Mocha's and those of cached Go tests may be.
func (s *suite) closeInto(outer *suite) {
	var all tally
	for _, t := range s.times {
		all = all.plus(t)
	}
	for o, t := range s.times {
		switch {
		case s.seconds == 0 || s.seconds < all.longest-rounding:
		case s.isList: // Files may have run side by side, but none for longer than the whole run.
			t.Seconds = min(t.Seconds, s.seconds)
		case len(s.times) == 1: // The suite's time has the file's set-up, and counts concurrent cases once.
			t.Seconds = s.seconds
		case all.Seconds > s.seconds: // The cases overlapped, as under pytest-xdist, so they share the suite's time.
			t.Seconds = max(t.Seconds*s.seconds/all.Seconds, t.longest)
		}
		outer.times[o] = outer.times[o].plus(t)
	}
}
