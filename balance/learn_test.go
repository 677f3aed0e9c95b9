package balance

import (
	"math"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMovingAverage(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Split, 1, 0)
	for _, step := range []struct {
		why  string
		seen FileResult
		want float64
	}{
		{"a failure counts without history", FileResult{Seconds: 10, Failed: true}, 10},
		{"but not with it", FileResult{Seconds: 1, Failed: true}, 10},
		{"a usual time", FileResult{Seconds: 20}, 13},
		{"one outlier", FileResult{Seconds: 5000}, 16.9},
		{"two are a change", FileResult{Seconds: 400}, 400},
		{"rubbish", FileResult{Seconds: math.NaN()}, 340},
	} {
		ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", map[string]FileResult{"a": step.seen}))
		if got := g.timings()["a"]; math.Abs(got-step.want) > 1e-9 {
			t.Errorf("%s: %g, not %g", step.why, got, step.want)
		}
	}
}

func TestWhatABatchTeaches(t *testing.T) {
	t.Parallel()
	db := ts.Plain.Database(t)
	for why, c := range map[string]struct {
		result     Result
		known, new float64
	}{
		"a report":                   {Result{Seconds: 9, Files: map[string]FileResult{"known": {Seconds: 20}, "new": {Seconds: 3}, "foreign": {Seconds: 1}}}, 13, 3},
		"no report":                  {Result{Seconds: 40}, 13, 20},
		"a bad report":               {Result{Seconds: 40, BadReport: true}, 10, 20},
		"a failure without a report": {Result{Seconds: 40, ExitCode: 1}, 10, 0},
	} {
		g := newGroup(t, db, Split, 1, 0)
		ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", map[string]FileResult{"known": {Seconds: 10}}))
		g.attempt.Files = []policy.File{{Path: "known"}, {Path: "new"}}
		n := g.join(1)
		ts.Must(n.Next(t.Context()))(t)
		n.Finish(c.result)
		ts.Must(n.Next(t.Context()))(t)
		if got := g.timings(); math.Abs(got["known"]-c.known)+math.Abs(got["new"]-c.new)+got["foreign"] > 1e-6 {
			t.Errorf("%s taught %v", why, got)
		}
	}
}

func TestTheNextRunKnowsTheStartupCost(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 2, 50)
	g.drainAll()
	g.attempt.Pipeline++
	if got := g.runOf(g.join(1)).prior.Startup; math.Abs(got-1) > 1e-6 {
		t.Errorf("the start-up cost is %g, not 1", got)
	}
}

func TestAFailureToLearnIsAWarning(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 1, 50)
	n := g.join(1)
	g.db.Exec(t, "DROP TABLE test_balancing_timings")
	if g.expectEachFileOnce(g.drain(n)...); n.Warning() == nil {
		t.Error("no warning")
	}
	if lost := g.db.Count(t, "SELECT count(*) FROM test_balancing_batches WHERE took IS NULL"); lost > 0 {
		t.Errorf("the results of %d batches were lost with their timings", lost)
	}
}

func TestSeedingTouchesOnlyStalePaths(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 1, 10)
	g.db.Exec(t, "UPDATE test_balancing_files SET last_seen_at = now() - CASE WHEN id <= 3 THEN interval '80 days' ELSE interval '1 day' END")
	g.join(1)
	if n := g.db.Count(t, "SELECT count(*) FROM test_balancing_files WHERE last_seen_at > now() - interval '1 hour'"); n != 3 {
		t.Errorf("%d paths were touched", n)
	}
}
