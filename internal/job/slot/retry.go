package slot

import (
	"context"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/ledger"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// mostRetried is how many failed cases a slot runs again. So many more are hardly chance.
const mostRetried = 20

const notRetried = "something has failed outside any case, so --retry-tests didn't run the failed cases of that process again"

// mayRetry reports whether the turn has failed, and only in cases that are to run again.
func (t *turn) mayRetry(ctx context.Context) bool {
	if t.RetryTests == 0 || ctx.Err() != nil || t.halted || t.mustStop() || !t.hasFailedFile() {
		return false
	}
	t.retried += t.ledger.Failures().Count
	unsound := func(f *ledger.File) bool { return f.Outcome() == run.Broken || f.Outcome() == run.Unended }
	switch {
	case t.retried > mostRetried:
		t.Remarks.Note("over %d cases have failed on this node, so --retry-tests runs no more of them again", mostRetried)
	case t.process != nil && t.process.failedBefore, t.faults > 0, slices.ContainsFunc(t.ledger.Files, unsound):
		t.Remarks.Note(notRetried)
	default:
		return true
	}
	return false
}

// retry runs the failed cases again, each time in a fresh process, and returns the end of the last one.
// A warm process ends first, since two at once would share the tests' database and ports.
func (t *turn) retry(ctx context.Context, end exit) (_ exit, err error) {
	began := t.Clock.Now()
	defer func() { t.retrying = t.Clock.Since(began) }()
	t.cuts = false
	if t.process != nil {
		end, err = t.endProcess(ctx)
	}
	first := end.number
	for try := 1; try <= t.RetryTests && t.hasFailedFile() && err == nil && ctx.Err() == nil; try++ {
		if !end.clean || t.faults > 0 || t.halted {
			t.Remarks.Note(notRetried)
			break
		}
		t.Log.Say("running %s again (retry %d of %d)", human.Count(t.ledger.Failures().Count, "failed case"), try, t.RetryTests)
		again := t.newTurn(t.batch, t.ledger.ForRetry())
		again.out = t.out
		if end, err = again.runOpenFiles(ctx); err == nil && t.process != nil {
			end, err = again.endProcess(ctx)
		}
		for _, number := range again.started {
			t.Reports.supersede(ctx, first, number)
		}
		t.faults += again.faults
		for _, c := range t.ledger.Absorb(again.ledger, try) {
			t.Remarks.Note("%s: %s failed, and its retry was skipped, so it still counts as failed", c.File, c.Name)
		}
	}
	return end, err
}
