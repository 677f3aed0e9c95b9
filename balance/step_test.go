package balance

import (
	"reflect"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/run"
	"gitlab.com/ptb-ci/ptb/internal/testkit/contract"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestTheContract(t *testing.T) {
	t.Parallel()
	contract.Test(t, func(t *testing.T) func(run.Caller) run.Coordinator {
		store := &Store{DB: ts.Must(database.OpenPool(ts.Plain.Database(t).URL, time.Minute))(t)}
		t.Cleanup(store.DB.Close)
		return func(caller run.Caller) run.Coordinator { return store.For(caller) }
	})
}

func TestARepeatedStepTeachesOnce(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 4, 300)
	n := g.join(1)
	n.Finish(resultOf(500, map[string]policy.Reported{g.run(n)[0]: {Seconds: 400}}))
	ts.Must(n.send(t.Context()))(t)
	learned := g.timings()
	ts.Must(n.send(t.Context()))(t)
	if ended := g.db.Count(t, "SELECT count(took) FROM test_balancing_batches"); ended != 1 || !reflect.DeepEqual(g.timings(), learned) {
		t.Errorf("%d batches have a result, or the timings moved again", ended)
	}
}

// A restore can leave a node's row under an id that a smaller run then gets.
func TestANodeRowOfAnotherRunIsAnError(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 2, 3)
	n := g.join(1)
	g.db.Exec(t, "INSERT INTO test_balancing_nodes (run_id, node_index, job_id) SELECT id, 9, 1 FROM test_balancing_runs")
	if _, err := n.Next(t.Context()); run.CodeOf(err) != run.LostClaims {
		t.Errorf("got %v", err)
	}
	g.attempt.Pipeline = lastID.Add(1)
	g.expectEachFileOnce(g.drainAll()...)
}
