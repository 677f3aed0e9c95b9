package ledger

import (
	"cmp"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// ForRetry opens a ledger for the cases that have failed.
func (l *Ledger) ForRetry() *Ledger {
	var batch run.Batch
	var files []framework.File
	for _, f := range l.Files {
		if rest, some := f.Result().Remaining(); some {
			files = append(files, f.File)
			batch.Selections = append(batch.Selections, rest)
		}
	}
	return New(&batch, files)
}

// Absorb takes over the outcomes of a retry, which counts from 1. It returns the failed cases that the retry skipped, which stay failed.
func (l *Ledger) Absorb(retry *Ledger, number int) (skipped []run.Case) {
	for _, again := range retry.Files {
		f := l.Files[slices.IndexFunc(l.Files, func(f *File) bool { return f.Name == again.Name })]
		f.broken = f.broken || again.broken || !again.ended
		for _, now := range again.cases {
			c := f.named(now.Name)
			c.Message = cmp.Or(c.Message, now.Message)
			c.Hints = cmp.Or(c.Hints, now.Hints)
			switch {
			case c.Outcome == run.Failed && now.Outcome == run.Skipped:
				skipped = append(skipped, run.Case{File: f.Name, Name: c.Name})
			case c.Outcome == run.Failed && now.Outcome == run.Passed:
				f.setOutcome(c, run.Flaky)
				c.PassedIn = number
			case c.Outcome == run.Skipped, now.Outcome == run.Failed:
				f.setOutcome(c, now.Outcome)
			}
		}
	}
	return skipped
}
