package balance

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMovingAverage(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Split, 1, 0)
	for _, step := range []struct {
		why  string
		seen policy.Reported
		want float64
	}{
		{"a failure counts without history", policy.Reported{Seconds: 10, Failed: true}, 10},
		{"but not with it", policy.Reported{Seconds: 1, Failed: true}, 10},
		{"a usual time", policy.Reported{Seconds: 20}, 13},
		{"one outlier", policy.Reported{Seconds: 5000}, 16.9},
		{"two are a change", policy.Reported{Seconds: 400}, 400},
		{"rubbish", policy.Reported{Seconds: math.NaN()}, 340},
	} {
		ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", map[string]policy.Reported{"a": step.seen}))
		if got := g.timings()["a"]; math.Abs(got-step.want) > 1e-9 {
			t.Errorf("%s: %g, not %g", step.why, got, step.want)
		}
	}
}

func TestTheSQLLearnsWhatThePolicyLearns(t *testing.T) {
	t.Parallel()
	g, rng := newGroup(t, ts.Plain.Database(t), run.Split, 1, 30), rand.New(rand.NewPCG(1, 1))
	conn, history := g.connect(), map[string]policy.Timing{}
	defer func() { ts.Check(t, conn.Close(t.Context())) }()
	l := lesson{timings: ts.Must(internGroup(t.Context(), conn, g.attempt.Project, "twin"))(t), ids: map[string]int64{}}
	ts.Check(t, database.InTransaction(t.Context(), conn, func(tx pgx.Tx) error { return internPaths(t.Context(), tx, run.Paths(g.attempt.Files), l.ids) }))
	for round := range 20 {
		l.samples = nil
		batch := float64(rng.IntN(3))
		for _, f := range g.attempt.Files {
			s := policy.Sample{Path: f.Path, Seconds: math.Exp(1.5 * rng.NormFloat64()), Batch: batch, OnlyIfNew: rng.IntN(5) == 0, Accounted: rng.IntN(8) == 0}
			l.samples = append(l.samples, s)
			policy.Learn(history, s)
		}
		ts.Check(t, l.learnQuickly(t.Context(), conn))
		stored := ts.Must(g.store.Export(t.Context(), g.attempt.Project, "twin"))(t)
		for path, timing := range history {
			if math.Abs(stored[path]-timing.Seconds) > 1e-9 {
				t.Fatalf("round %d: SQL has %g for %s, and the policy %g", round, stored[path], path, timing.Seconds)
			}
		}
	}
}

func TestAnAbsurdTimingFailsNoNodeAndHeals(t *testing.T) {
	t.Parallel()
	db := ts.Plain.Database(t)
	for _, absurd := range []int{1, 5, 40} {
		g := newGroup(t, db, run.Queue, 2, 40)
		wrong := map[string]policy.Reported{}
		for _, f := range g.attempt.Files[:absurd] {
			wrong[f.Path] = policy.Reported{Seconds: 86400}
		}
		g.attempt.TimingsKey, g.attempt.Deadline = "wrong", time.Now().Add(time.Hour)
		ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "wrong", wrong))
		g.expectEachFileOnce(g.drain(g.join(1))...)
		for path, got := range ts.Must(g.store.Export(t.Context(), g.attempt.Project, "wrong"))(t) {
			if got != g.seconds[path].Seconds {
				t.Errorf("with %d absurd timings, %s is left at %g s", absurd, path, got)
			}
		}
	}
}

func TestOnlyTheLastNodeTriesAFileThatSeemsTooLong(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 2, 0)
	for _, path := range []string{"a", "b", "c", "d"} {
		g.attempt.Files, g.seconds[path] = append(g.attempt.Files, run.File{Path: path}), policy.Reported{Seconds: 86400}
	}
	ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", g.seconds))
	g.attempt.Deadline = time.Now().Add(time.Hour)
	first, last := g.drain(g.join(1)), g.drain(g.join(2))
	if g.expectEachFileOnce(append(first, last...)...); len(first) != 1 || len(last) != 3 {
		t.Errorf("the first node ran %q, and the last %q", first, last)
	}
}

func TestJobsThatShareTimingsKeepTheirOwnFiles(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Split, 1, 0)
	// newFiles runs a job, and returns how many of its files had no history.
	newFiles := func(job string, files ...run.File) int {
		g.attempt.Group, g.attempt.Pipeline, g.attempt.Files = job, lastID.Add(1), files
		n := g.join(1)
		g.drain(n)
		return n.admission.NewFiles
	}
	ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", map[string]policy.Reported{"/builds/shop/old/cart_spec.rb": {Seconds: 9}}))
	newFiles("requests", run.File{Path: "requests/order_spec.rb", Blob: 7}, run.File{Path: "requests/user_spec.rb"})
	newFiles("requests on JRuby", run.File{Path: "requests/user_spec.rb"})
	for _, c := range []struct {
		why, job string
		file     run.File
		want     int
	}{
		{"another job's file has the same name", "models", run.File{Path: "models/user_spec.rb"}, 1},
		{"it was imported with another prefix", "models", run.File{Path: "models/cart_spec.rb"}, 0},
		{"it came unchanged from another job", "models", run.File{Path: "models/sale_spec.rb", Blob: 7}, 0},
		{"it moved within a job", "requests", run.File{Path: "api/user_spec.rb"}, 0},
	} {
		if got := newFiles(c.job, c.file); got != c.want {
			t.Errorf("%s: %d files are new", c.why, got)
		}
	}
}

func TestWhatABatchTeaches(t *testing.T) {
	t.Parallel()
	db := ts.Plain.Database(t)
	for why, c := range map[string]struct {
		result     run.Result
		known, new float64
	}{
		"a report":                      {resultOf(29, map[string]policy.Reported{"known": {Seconds: 20}, "new": {Seconds: 3}, "foreign": {Seconds: 1}}), 13, 3},
		"files that ran in parallel":    {resultOf(21, map[string]policy.Reported{"known": {Seconds: 20}, "new": {Seconds: 19}}), 13, 19},
		"cases that ran in parallel":    {resultOf(20, map[string]policy.Reported{"known": {Seconds: 20}, "new": {Seconds: 70}}), 13, 20},
		"a test that moved the clock":   {resultOf(25, map[string]policy.Reported{"known": {Seconds: 10}, "new": {Seconds: 86400}}), 10, 15},
		"a batch far below the average": {resultOf(2, map[string]policy.Reported{"known": {Seconds: 1}, "new": {Seconds: 0.5}}), 1, 0.5},
		"no report":                     {run.Result{Seconds: 40}, 13, 20},
		"a bad report":                  {run.Result{Seconds: 40, BadReport: true}, 10, 20},
		"a failure without a report":    {run.Result{Seconds: 40, ExitCode: 1}, 10, 0},
	} {
		g := newGroup(t, db, run.Split, 1, 0)
		ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", map[string]policy.Reported{"known": {Seconds: 10}}))
		g.attempt.Files = []run.File{{Path: "known"}, {Path: "new"}}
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
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 2, 50)
	g.drainAll()
	g.attempt.Pipeline++
	if got := g.runOf(g.join(1)).prior.Startup; math.Abs(got-1) > 1e-6 {
		t.Errorf("the start-up cost is %g, not 1", got)
	}
}

func TestAFailureToLearnIsAWarning(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 1, 50)
	n := g.join(1)
	g.db.Exec(t, "DROP TABLE test_balancing_timings")
	if g.expectEachFileOnce(g.drain(n)...); n.warning == nil {
		t.Error("no warning")
	}
	if lost := g.db.Count(t, "SELECT count(*) FROM test_balancing_batches WHERE took IS NULL"); lost > 0 {
		t.Errorf("the results of %d batches were lost with their timings", lost)
	}
}

func TestSeedingTouchesOnlyStalePaths(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 1, 10)
	g.db.Exec(t, "UPDATE test_balancing_files SET last_seen_at = now() - CASE WHEN id <= 3 THEN interval '80 days' ELSE interval '1 day' END")
	g.join(1)
	if n := g.db.Count(t, "SELECT count(*) FROM test_balancing_files WHERE last_seen_at > now() - interval '1 hour'"); n != 3 {
		t.Errorf("%d paths were touched", n)
	}
}
