package balance

import (
	"context"
	"errors"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestOneNodeIsAskedForTheFilesOfANewRun(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 2, 3)
	enter := func(ctx context.Context, node int, files []run.File) error {
		j := g.attempt.Join
		j.Node, j.Files = node, files
		if files == nil {
			j.Digest = run.Digest(g.attempt.Files)
		}
		_, err := g.store.For(run.Caller{Project: g.attempt.Project, Pipeline: g.attempt.Pipeline, Job: int64(node)}).Join(ctx, j)
		return err
	}
	for _, c := range []struct {
		sent []run.File // by the first node
		want error      // for the second
	}{{g.attempt.Files, nil}, {[]run.File{{Path: "b"}, {Path: "a"}}, run.ErrNeedFiles}} {
		g.attempt.Pipeline = lastID.Add(1)
		for range 2 { // the first answer may get lost
			if err := enter(t.Context(), 1, nil); !errors.Is(err, run.ErrNeedFiles) {
				t.Fatalf("the first node got %v", err)
			}
		}
		soon, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
		if err := enter(soon, 2, nil); err == nil || errors.Is(err, run.ErrNeedFiles) {
			t.Errorf("the second node didn't wait, and got %v", err)
		}
		stop()
		second := make(chan error)
		go func() { second <- enter(t.Context(), 2, nil) }()
		_ = enter(t.Context(), 1, c.sent)
		if err := <-second; !errors.Is(err, c.want) {
			t.Errorf("the second node got %v, want %v", err, c.want)
		}
	}
}
