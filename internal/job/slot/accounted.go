package slot

import (
	"context"

	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/ledger"
	"gitlab.com/ptb-ci/ptb/internal/job/process"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// accounted is the runner of a Framework. It keeps a warm framework's process from batch to batch.
type accounted struct {
	*Node
	suite *launcher
	feed  *feed

	process  *instance // nil between processes
	oneBatch bool      // a warm framework has said that it can't stay
	halted   bool      // the slot takes no more batches
	restarts int       // of warm processes that died
	retried  int       // failed cases
	busy     float64   // the seconds of its files so far
	code     int       // that its failed processes share
}

func (a *accounted) name() string { return a.suite.Describe().Name }

func (a *accounted) warm() bool { return a.suite.Describe().Warm && !a.oneBatch }

// parts leaves a warm process's batch whole, since that gets its files through a pipe.
func (a *accounted) parts(d jobfiles.Delivery) []jobfiles.Delivery {
	if a.suite.Describe().Warm {
		return []jobfiles.Delivery{d}
	}
	return d.Parts()
}

func (a *accounted) run(ctx context.Context, p part) (run.Result, error) {
	files := filesOf(a.Checkout, p.Files)
	for i := range files {
		files[i].Real = jobfiles.RealPath(files[i].Path)
	}
	t := a.newTurn(p.batch, ledger.New(p.batch, files))
	// A replay has no guesses, and isn't cut. Nor is a piece that would need a process for each of its parts.
	t.cuts = len(p.batch.Guesses) > 0 && a.Place.Nodes > 1 && (a.warm() || !p.batch.Piece)
	defer t.summarize()
	defer a.Heart.Release()

	began := a.Clock.Now()
	code, err := a.show(ctx, p, a.warm(), func(out process.Output) (int, error) {
		t.out = out
		return t.run(ctx)
	})
	if err != nil {
		return run.Result{}, err
	}
	return t.result(code, a.Clock.Since(began)), nil
}

func (a *accounted) finish(ctx context.Context) (int, error) {
	if a.process == nil {
		return a.code, nil
	}
	var none run.Batch
	end, err := a.newTurn(&none, ledger.New(&none, nil)).endProcess(ctx)
	return run.WorseCode(a.code, end.code), err
}
