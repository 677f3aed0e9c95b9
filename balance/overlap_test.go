package balance

import (
	"context"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// atEachGap runs a scenario once for each gap between the transactions of one of its calls.
// The scenario makes that call with the context that interrupt returns.
func atEachGap(t *testing.T, scenario func(g *group, interrupt func(with func()) context.Context)) {
	t.Helper()
	db := withStoppedClock(t)
	store := trialStore(t, db)
	for gap, reached := 1, true; reached; gap++ {
		g := newGroup(t, db, run.Queue, 2, 20)
		g.store.DB.Close()
		g.store, reached = store, false
		scenario(g, func(with func()) context.Context {
			var passed int
			return context.WithValue(t.Context(), turnTaker{}, func() {
				if passed++; passed == gap {
					reached = true
					with()
				}
			})
		})
		if t.Failed() {
			t.Fatalf("that was with the interruption before transaction %d", gap)
		}
	}
}

// The result of an attempt that has been replaced must not change what its retry has been told to run.
func TestLateResultDoesNotPassTheRetrysBatch(t *testing.T) {
	t.Parallel()
	atEachGap(t, func(g *group, interrupt func(func()) context.Context) {
		old := g.join(1)
		g.run(old)
		var retry *testNode
		var batch *run.Batch
		_, _ = old.Next(interrupt(func() {
			retry = g.join(1)
			retry.step.ReplayFailed = true
			batch = ts.Must(retry.send(g.Context()))(g).Batch
		}))
		if retry == nil {
			return
		}
		if again := ts.Must(retry.send(g.Context()))(g).Batch; len(again.Files) != len(batch.Files) {
			g.Errorf("a step got %d files, and its copy got %d", len(batch.Files), len(again.Files))
		}
	})
}

// Two copies of a step must agree on whether failing fast has stopped the node. One that is told to leave while files are pending would be green.
func TestCopyOfAStoppedStepIsNotGreen(t *testing.T) {
	t.Parallel()
	atEachGap(t, func(g *group, interrupt func(func()) context.Context) {
		failing, n := g.join(1), g.join(2)
		g.run(failing)
		failing.step.FailFast, n.step.FailFast = 1, 1
		failing.Finish(run.Result{ExitCode: 1, Seconds: 1000})
		reply, err := n.send(interrupt(func() {
			_, _ = failing.Next(g.Context())
			_, _ = n.send(g.Context())
		}))
		if reply.Batch == nil && run.CodeOf(err) != run.FailedFast {
			g.Errorf("the last node got no batch, and the error %v", err)
		}
	})
}

// A heartbeat that arrives after its node has left must not stop it.
func TestLateHeartbeatDoesNotStopANodeThatHasLeft(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 2, 20)
	failing, n := g.join(1), g.join(2)
	g.run(failing)
	failing.step.FailFast, n.step.FailFast = 1, 1
	g.drain(n)
	failing.Finish(run.Result{ExitCode: 1, Seconds: 1000})
	ts.Must(failing.Next(t.Context()))(t)
	ts.Must(n.coordinator.Heartbeat(t.Context(), run.Heartbeat{Place: n.step.Place, Progress: &run.Progress{Batch: 1, FailFast: 1}}))(t)
	if reply, err := n.send(t.Context()); reply.Batch != nil || err != nil {
		t.Errorf("the repeated last step got %+v and %v", reply, err)
	}
}

// A piece is either stored in time for the retry to leave it out, or refused.
func TestRetryOvertakesAPiece(t *testing.T) {
	t.Parallel()
	atEachGap(t, func(g *group, interrupt func(func()) context.Context) {
		g.attempt.Accounted, g.attempt.Cut = true, true
		n := g.join(1)
		file := ts.Must(n.Next(g.Context()))(g).Files[0]
		var replay *run.Batch
		_, _ = n.coordinator.PutBack(interrupt(func() { replay = ts.Must(g.join(1).Next(g.Context()))(g) }), run.PutBack{
			Place: n.step.Place, Progress: run.Progress{Batch: 1}, Pieces: []run.Piece{{Serial: 1, File: file, Cases: []string{"slow"}, Seconds: 1}},
		})
		if pieces := ts.Must(n.coordinator.Standings(g.Context()))(g)[0].Pieces.Parts; replay != nil && len(replay.Selections) != pieces {
			g.Errorf("the run has %d pieces, and the retry leaves out %v", pieces, replay.Selections)
		}
	})
}
