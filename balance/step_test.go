package balance

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestARepeatedOrLateStepChangesNothing(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 4, 300)
	first := g.join(1).step
	advance := func(step Step) *Batch { return ts.Must(g.store.Advance(t.Context(), step))(t).Batch }
	one := advance(first)
	second := first
	second.After, second.Result = 1, &Result{ExitCode: 7, Seconds: 500, Files: map[string]FileResult{one.Files[0]: {Seconds: 400}}}
	two, learned := advance(second), g.timings()

	for _, repeated := range []struct {
		step Step
		want *Batch
	}{{second, two}, {first, one}, {second, two}} {
		if got := advance(repeated.step); got.Number != repeated.want.Number || !reflect.DeepEqual(got.Files, repeated.want.Files) {
			t.Errorf("the step after batch %d now gets batch %d, with %d files", repeated.step.After, got.Number, len(got.Files))
		}
	}
	if ended := g.db.Count(t, "SELECT count(took) FROM test_balancing_batches"); ended != 1 || !reflect.DeepEqual(g.timings(), learned) {
		t.Errorf("%d batches have a result, or the timings moved again", ended)
	}
	second.After = 3
	if _, err := g.store.Advance(t.Context(), second); !errors.Is(err, ErrLostClaims) {
		t.Errorf("a result for a batch that was never handed out gave %v", err)
	}
}

func TestJoinChecksItsInput(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 2, 3)
	for want, change := range map[string]func(*Attempt){
		"no node 3 among 2": func(a *Attempt) { a.Node = 3 },
		"no node 0":         func(a *Attempt) { a.Node = 0 },
		"not -1":            func(a *Attempt) { a.Nodes = -1 },
		"is no mode":        func(a *Attempt) { a.Mode = "fast" },
		"bytewise order":    func(a *Attempt) { a.Files = []policy.File{{Path: "b"}, {Path: "a"}} },
		"of one line":       func(a *Attempt) { a.Files = []policy.File{{Path: "a\nb"}} },
		"with no NUL":       func(a *Attempt) { a.Group = "a\x00" },
	} {
		a := g.attempt
		a.Node = 1
		change(&a)
		if _, err := g.store.Join(t.Context(), a); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A restore can leave a node's row under an id that a smaller run then gets.
func TestANodeRowOfAnotherRunIsAnError(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 2, 3)
	n := g.join(1)
	g.db.Exec(t, "INSERT INTO test_balancing_nodes (run_id, node_index, job_id) SELECT id, 9, 1 FROM test_balancing_runs")
	if _, err := n.Next(t.Context()); !errors.Is(err, ErrLostClaims) {
		t.Errorf("got %v", err)
	}
	g.attempt.Pipeline = lastID.Add(1)
	g.expectEachFileOnce(g.drainAll()...)
}

func TestANodeBelongsToOneJobNameAndOneWorker(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 2, 3)
	for _, c := range []struct {
		job          int64
		name, worker string
		want         error
	}{
		{10, "e2e: [1]", "a", nil},
		{10, "e2e: [1]", "a", nil},
		{10, "e2e: [1]", "b", ErrTaken},
		{11, "e2e: [2]", "c", ErrTaken},
		{12, "e2e: [1]", "d", nil},
		{10, "e2e: [1]", "a", ErrShutOut},
	} {
		e := Entry{Attempt: g.attempt, JobName: c.name, Worker: c.worker, OwnPlace: true}
		e.Node, e.Job = 1, c.job
		if _, err := g.store.Enter(t.Context(), e); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestReadsNeverMigrate(t *testing.T) {
	t.Parallel()
	db := ts.Plain.Database(t)
	store := ts.Must(Open(db.URL, 0))(t)
	ts.Must(store.History(t.Context(), 1))(t)
	ts.Must(store.Export(t.Context(), 1, "rspec"))(t)
	ts.Must(store.Activity(t.Context()))(t)
	ts.Must(store.Standings(t.Context(), 1, 1))(t)
	if tables := db.Count(t, "SELECT count(*) FROM pg_class WHERE relname LIKE 'test_balancing%'"); tables > 0 {
		t.Errorf("reading made %d tables and indexes", tables)
	}
}
