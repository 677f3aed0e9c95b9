package stages

import (
	"context"
	"crypto/rand"
	"sync"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

// firstRelease stands in for the listing and the joining that a `ptb queue` of
// the first release leaves to its driver. A job's image may still have such a ptb.
type firstRelease struct {
	sync.Mutex
	worker  worker.Worker
	listing jobfiles.Listing
	feed    *worker.Feed
	batch   *worker.Batch // in hand
	failure error         // of the listing or the feed; it is final
	done    bool
}

// V1Start implements api.V1Driver.
func (w *watcher) V1Start(ctx context.Context) (start api.V1Start, err error) {
	old := &w.firstRelease
	old.Lock()
	defer old.Unlock()
	start.Session = rand.Text()
	job, err := w.Start(ctx, api.StartRequest{Worker: start.Session, Mode: balance.Queue})
	switch {
	case err != nil:
		return start, err
	case old.feed != nil:
		return start, api.Errorf(api.Taken, "`ptb queue` ran a second time, but a job's files are handed out once; upgrade the job's ptb, and give each call its own --group")
	case old.failure != nil:
		return start, old.failure
	}
	old.worker.Name = start.Session
	old.feed, old.failure = old.worker.Join(ctx, old.listing)
	r := &start.Reports
	r.Root, r.Dir, r.Scratch, r.Declared, r.Chosen = job.Checkout, old.worker.Dir, job.Scratch, job.Reports, old.worker.Reports
	return start, old.failure
}

// V1Next implements api.V1Driver.
func (w *watcher) V1Next(ctx context.Context, session string, last *api.Result) (*api.V1Batch, error) {
	old := &w.firstRelease
	old.Lock()
	defer old.Unlock()
	switch {
	case old.feed == nil || session != old.worker.Name:
		return nil, api.Errorf(api.Invalid, "that isn't a request of this job's `ptb queue`")
	case old.failure != nil || old.done:
		return nil, old.failure
	}
	batch, err := old.feed.Next(ctx, last)
	if last != nil && old.batch != nil {
		old.worker.Summary.Count(old.batch, last.ExitCode)
	}
	old.batch = batch
	if batch != nil {
		old.worker.Summary.Took(batch.Files)
		return &api.V1Batch{Batch: batch.Batch, Files: batch.Files, NotFiles: batch.NotFiles, Title: batch.Title}, nil
	}
	old.failure, old.done = err, err == nil
	old.feed.ShowBatches(err != nil)
	if old.done {
		_, err = w.End(ctx, api.EndRequest{Worker: session})
	}
	return nil, err
}

// annotate comes after the job's script, since the driver can run only one script at a time.
func (old *firstRelease) annotate(ctx context.Context) {
	old.Lock()
	defer old.Unlock()
	if old.feed != nil {
		old.worker.Annotate(ctx)
	}
}
