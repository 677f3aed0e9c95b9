package balance

import (
	"context"
	"errors"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// atEachGap runs a scenario once for each gap between the transactions of one of its calls.
// The scenario makes that call with the context that interrupt returns.
func atEachGap(t *testing.T, scenario func(g *group, interrupt func(with func()) context.Context)) {
	t.Helper()
	db := withStoppedClock(t)
	store := trialStore(t, db)
	for gap, reached := 1, true; reached; gap++ {
		g := newGroup(t, db, Queue, 2, 20)
		g.store.Close()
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
		var retry *Node
		var batch *Batch
		_, _ = old.Next(interrupt(func() {
			retry = g.join(1)
			retry.step.ReplayFailed = true
			batch = ts.Must(g.store.Advance(g.Context(), retry.step))(g).Batch
		}))
		if retry == nil {
			return
		}
		if again := ts.Must(g.store.Advance(g.Context(), retry.step))(g).Batch; len(again.Files) != len(batch.Files) {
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
		failing.Finish(Result{ExitCode: 1, Seconds: 1000})
		reply, err := g.store.Advance(interrupt(func() {
			_, _ = failing.Next(g.Context())
			_, _ = g.store.Advance(g.Context(), n.step)
		}), n.step)
		if reply.Batch == nil && !errors.Is(err, ErrFailedFast) {
			g.Errorf("the last node got no batch, and the error %v", err)
		}
	})
}

// A pulse that arrives after its node has left must not stop it.
func TestLatePulseDoesNotStopANodeThatHasLeft(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 2, 20)
	failing, n := g.join(1), g.join(2)
	g.run(failing)
	failing.step.FailFast, n.step.FailFast = 1, 1
	g.drain(n)
	failing.Finish(Result{ExitCode: 1, Seconds: 1000})
	ts.Must(failing.Next(t.Context()))(t)
	s := n.step
	ts.Must(g.store.Pulse(t.Context(), Pulse{Project: s.Project, Pipeline: s.Pipeline, Group: s.Group, Job: s.Job, Node: s.Node, Batch: 1, FailFast: 1}))(t)
	if reply, err := g.store.Advance(t.Context(), s); reply.Batch != nil || err != nil {
		t.Errorf("the repeated last step got %+v and %v", reply, err)
	}
}

// A piece is either stored in time for the retry to leave it out, or refused.
func TestRetryOvertakesAPiece(t *testing.T) {
	t.Parallel()
	atEachGap(t, func(g *group, interrupt func(func()) context.Context) {
		join := func() Step {
			e := Entry{Attempt: g.attempt, Accounted: true, Cut: true}
			e.Node, e.Job = 1, lastID.Add(1)
			return ts.Must(g.store.join(g.Context(), e))(g).step
		}
		s := join()
		file := ts.Must(g.store.Advance(g.Context(), s))(g).Batch.Files[0]
		var replay *Batch
		_, _ = g.store.Pulse(interrupt(func() { replay = ts.Must(g.store.Advance(g.Context(), join()))(g).Batch }), Pulse{
			Project: s.Project, Pipeline: s.Pipeline, Group: s.Group, Job: s.Job, Node: 1, Batch: 1,
			Pieces: []Piece{{Serial: 1, File: file, Cases: []string{"slow"}, Seconds: 1}},
		})
		if pieces := ts.Must(g.store.Standings(g.Context(), s.Project, s.Pipeline))(g)[0].Pieces; replay != nil && len(replay.Selections) != pieces {
			g.Errorf("the run has %d pieces, and the retry leaves out %v", pieces, replay.Selections)
		}
	})
}
