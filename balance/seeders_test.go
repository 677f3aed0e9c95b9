package balance

import (
	"context"
	"errors"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestOneNodeIsAskedForTheFilesOfANewRun(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), Queue, 2, 3)
	enter := func(ctx context.Context, node int, files []policy.File) error {
		e := Entry{Attempt: g.attempt}
		e.Node, e.Job, e.Files = node, int64(node), files
		if files == nil {
			e.Digest = Digest(g.attempt.Files)
		}
		_, err := g.store.Enter(ctx, e)
		return err
	}
	for _, c := range []struct {
		sent []policy.File // by the first node
		want error         // for the second
	}{{g.attempt.Files, nil}, {[]policy.File{{Path: "b"}, {Path: "a"}}, ErrNeedFiles}} {
		g.attempt.Pipeline = lastID.Add(1)
		for range 2 { // the first answer may get lost
			if err := enter(t.Context(), 1, nil); !errors.Is(err, ErrNeedFiles) {
				t.Fatalf("the first node got %v", err)
			}
		}
		soon, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
		if err := enter(soon, 2, nil); err == nil || errors.Is(err, ErrNeedFiles) {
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
