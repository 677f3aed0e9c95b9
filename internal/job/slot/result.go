package slot

import (
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/ledger"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// mostRemaining is how many cases of a file a result names for a later attempt. Past it, that attempt runs the whole file.
const mostRemaining = 1000

// result is what the coordinator hears of a turn. A warm process's boot and the retries of failed cases are left out of what it plans by.
func (t *turn) result(code int, took time.Duration) run.Result {
	var files float64
	for _, f := range t.ledger.Files {
		files += f.Seconds()
	}
	t.busy += files
	r := run.Result{
		ExitCode: code, Seconds: (took - t.retrying).Seconds(), Retrying: t.retrying.Seconds(), Failures: t.ledger.Failures(),
		Partial: t.batch.Narrowed, Last: t.halted, NoCases: true, Untimed: true,
	}
	if t.booted {
		r.Boot = max(0, r.Seconds-files)
		r.Seconds -= r.Boot
	}
	room := run.MaxRemembered
	for _, f := range t.ledger.Files {
		file := f.Result()
		if f.Stopped() || t.batch.Narrowed && len(f.Only) > 0 { // its time is that of some cases
			file.Seconds = nil
		}
		r.Partial = r.Partial || f.Cut || f.Stopped()
		r.Stopped = r.Stopped || f.Stopped()
		r.NoCases = r.NoCases && len(file.Cases) == 0
		r.Untimed = r.Untimed && file.Seconds == nil
		file.CasesTimed = file.Seconds != nil && len(file.Cases) <= run.MaxTimedCases && t.worthTimingCases(f)
		file.Whole = t.unexplained || !resumable(file)
		file.Cases = t.worthTelling(file, &room)
		r.Files = append(r.Files, file)
	}
	return r
}

// worthTimingCases is false for a file that is too short for any run to cut. Without --cut, the times only let
// a report say what cutting would gain, so they are sent for a file that took half of the slot's time so far.
func (t *turn) worthTimingCases(f *ledger.File) bool {
	wanted := t.Cut && f.Plan != nil || !t.Cut && t.warm() && 2*f.Seconds() >= t.busy
	return wanted && (f.Cut || f.Seconds() >= 0.2)
}

// resumable reports whether a later attempt can be told by name which of a file's cases are left.
func resumable(file run.FileResult) bool {
	rest, _ := file.Remaining()
	names := slices.Concat(rest.Only, rest.Also)
	nothingRan := len(file.Cases) > 0 && len(file.Names(run.Stopped)) == len(file.Cases)
	return !nothingRan && len(names) <= mostRemaining && !slices.ContainsFunc(names, func(name string) bool { return !run.Identifies(name) })
}

// worthTelling keeps the cases that the coordinator needs: to time them, to resume the file, or to remember a failure.
// Room is how many more failures the batch may have remembered.
func (t *turn) worthTelling(file run.FileResult, room *int) (cases []run.CaseResult) {
	rest, _ := file.Remaining()
	for _, c := range file.Cases {
		needed := file.CasesTimed || len(rest.Only) > 0 && c.Outcome != run.Passed
		switch {
		case c.Outcome == run.Passed:
			needed = needed || t.suite.suspects[run.Case{File: file.Path, Name: c.Name}]
		case c.Outcome != run.Failed && c.Outcome != run.Flaky:
		case *room > 0:
			*room--
			needed = true
		default:
			c.Message = ""
		}
		if needed {
			cases = append(cases, c)
		}
	}
	passed := file.Outcome == run.Passed || file.Outcome == run.Ignored
	if passed && t.suite.suspects[run.Case{File: file.Path, Name: run.WholeFile}] {
		cases = append(cases, run.CaseResult{Name: run.WholeFile, Outcome: run.Passed})
	}
	return cases
}
