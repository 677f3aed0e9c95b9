package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// File is one file of a batch, with what has happened to it so far.
type File struct {
	framework.File
	Selection run.Selection
	Guess     run.Guess
	Cut       bool  // other batches have some of its cases
	Plan      *Plan // nil until a steered adapter has listed its cases

	ended, broken, ignored bool
	timed                  bool
	seconds                float64

	cases  []run.CaseResult
	index  map[string]int // into cases, by name
	failed int            // how many of them have the outcome Failed
}

// Ended reports whether the framework has accounted for the file.
func (f *File) Ended() bool { return f.ended }

// Seconds is what the framework says that the file took.
func (f *File) Seconds() float64 { return f.seconds }

// Outcome is how the file stands.
func (f *File) Outcome() run.Outcome {
	switch {
	case f.broken:
		return run.Broken
	case !f.ended:
		return run.Unended
	case f.failed > 0:
		return run.Failed
	case f.Stopped():
		return run.Stopped
	case f.ignored:
		return run.Ignored
	}
	return run.Passed
}

// Stopped reports whether failing fast has kept some of the file's cases from running.
func (f *File) Stopped() bool { return f.Plan != nil && len(f.Plan.abandoned) > 0 }

// Result has all of the file's cases, in the order in which they ended.
func (f *File) Result() run.FileResult {
	result := run.FileResult{Path: f.Name, Outcome: f.Outcome(), Cases: slices.Clip(f.cases)}
	if f.timed {
		result.Seconds = new(f.seconds)
	}
	if f.Stopped() {
		for _, name := range f.Plan.abandoned {
			result.Cases = append(result.Cases, run.CaseResult{Name: name, Outcome: run.Stopped})
		}
	}
	return result
}

// named finds a case, or adds it as skipped.
func (f *File) named(name string) *run.CaseResult {
	i, seen := f.index[name]
	if !seen {
		i = len(f.cases)
		f.index[name] = i
		f.cases = append(f.cases, run.CaseResult{Name: name, Outcome: run.Skipped})
	}
	return &f.cases[i]
}

func (f *File) setOutcome(c *run.CaseResult, outcome run.Outcome) {
	if c.Outcome == run.Failed {
		f.failed--
	}
	if c.Outcome = outcome; outcome == run.Failed {
		f.failed++
	}
}

func (f *File) planCases(found framework.Event) error {
	f.Plan = newPlan(found)
	missing := f.Plan.narrow(f.Selection)
	f.Plan.guess(f.Guess)
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%s has no case named %s, though another process found it there, so the ids of its cases differ between nodes or runs. "+
		"Give them ids that don't depend on chance, time or the order of a set. Until then --retry-tests and --replay failed can't work for them, and with --cut the file must be in --keep-whole",
		f.Name, human.Some(missing))
}

func (f *File) endCase(event framework.Event) error {
	c := f.named(event.Case)
	c.Seconds += event.Seconds
	c.Count++
	switch {
	case event.Kind == framework.Failed:
		f.setOutcome(c, run.Failed)
		c.Message = cmp.Or(c.Message, event.Text[:min(len(event.Text), run.MaxMessage)])
		c.Hints = event.Hints
	case event.Kind == framework.Passed && c.Outcome != run.Failed:
		c.Outcome = run.Passed
	}
	if f.Plan == nil {
		return nil
	}
	return f.Plan.ended(event)
}

// end holds the file to the cases that it had to run.
func (f *File) end(event framework.Event) error {
	f.ended = true
	f.broken = f.broken || event.Kind == framework.Broken
	f.ignored = event.Kind == framework.Ignored
	f.timed = !event.Untimed
	f.seconds += event.Seconds

	var unrun []string
	switch {
	case f.broken:
	case f.Plan != nil:
		unrun = slices.DeleteFunc(f.Plan.kept(), func(name string) bool {
			_, ended := f.index[name]
			return ended
		})
	default: // a framework that filters by name may call a case skipped that it didn't find
		unrun = slices.DeleteFunc(slices.Concat(f.Selection.Only, f.Selection.Except), func(name string) bool {
			i, ended := f.index[name]
			return ended && f.cases[i].Outcome != run.Skipped
		})
	}
	if len(unrun) == 0 {
		return nil
	}
	return fmt.Errorf("%s of %s didn't run: %s", human.Count(len(unrun), "case"), f.Name, human.Some(unrun))
}
