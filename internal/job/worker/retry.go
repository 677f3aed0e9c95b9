package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// mostRetried is how many failed cases a node runs again. So many more are hardly chance.
const mostRetried = 20

// mayRetry reports whether the batch has failed, and only in cases that are to run again.
func (s *session) mayRetry(ctx context.Context) bool {
	failed := s.account.failures().Count
	if s.RetryTests == 0 || failed == 0 || ctx.Err() != nil || s.halted || s.stop != "" {
		return false
	}
	s.retried += failed
	switch {
	case s.retried > mostRetried:
		s.noteOnce("over %d cases have failed on this node, so --retry-tests runs no more of them again", mostRetried)
	case s.unjudged || s.failedOutsideCases() || slices.ContainsFunc(s.account.entries, func(e *entry) bool { return e.broken || !e.closed }):
		s.noteOnce(notRetried)
	default:
		return true
	}
	return false
}

const notRetried = "something has failed outside any case, so --retry-tests didn't run the failed cases of that process again"

// retry runs a batch's failed cases again, each time in a fresh process, and returns the exit code that now stands for the batch.
// A warm process ends first, since two at once would share the tests' database and ports.
func (s *session) retry(ctx context.Context, code int) (_ int, err error) {
	batch, boot, cuts, began := s.account, s.boot, s.cuts, time.Now()
	defer func() { s.account, s.boot, s.cuts, s.retrying = batch, boot, cuts, since(began) }()
	s.cuts = false
	if s.adapter != nil {
		code, err = s.endProcess(ctx)
	}
	first := s.processes
	for try := 1; try <= s.RetryTests && batch.failed() && err == nil && ctx.Err() == nil; try++ {
		if !s.clean || s.failedOutsideCases() || s.halted {
			s.noteOnce(notRetried)
			break
		}
		s.account = batch.ofFailedCases()
		s.log.Say("running %s again (retry %d of %d)", human.Count(batch.failures().Count, "failed case"), try, s.RetryTests)
		before := s.processes
		if code, err = s.runOpenFiles(ctx); err == nil && s.adapter != nil {
			code, err = s.endProcess(ctx)
		}
		for process := before + 1; process <= s.processes; process++ {
			s.reportsOf.supersede(first, process)
		}
		s.absorb(batch, try)
	}
	if batch.failed() {
		code = cmp.Or(code, 1)
	}
	return code, err
}

// ofFailedCases is a new account for the cases that have failed. It adds the cases that their files
// skipped, since a framework skips those that depend on a failed one.
func (a *account) ofFailedCases() *account {
	var files []framework.File
	var selections []balance.Selection
	for _, e := range a.entries {
		if failed := e.with(framework.Failed); len(failed) > 0 {
			files = append(files, e.File)
			selections = append(selections, balance.Selection{File: e.Name, Only: failed, Also: e.with(framework.Skipped)})
		}
	}
	return newAccount(files, selections)
}

// absorb gives a batch's account the outcomes of a retry.
func (s *session) absorb(batch *account, try int) {
	for _, again := range s.account.entries {
		e := batch.entries[slices.IndexFunc(batch.entries, func(e *entry) bool { return e.Name == again.Name })]
		e.broken = e.broken || again.broken || !again.closed
		for _, name := range again.order {
			c, now := e.ending(name), again.cases[name]
			if c.outcome == framework.Failed && now.outcome == framework.Passed {
				c.passedIn = try
			}
			if c.outcome == framework.Failed && now.outcome == framework.Skipped {
				s.noteOnce("%s: %s failed, and its retry was skipped, so it still counts as failed", e.Name, name)
			}
			if now.outcome != framework.Skipped {
				c.outcome, c.message, c.hints = now.outcome, cmp.Or(c.message, now.message), cmp.Or(c.hints, now.hints)
			}
		}
	}
}
