package slot

import (
	"context"
	"sync/atomic"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// Reports keeps the JUnit reports of each of a node's commands from the next, and merges them at the end.
type Reports struct {
	jobfiles.Reports
	Log joblog.Log

	commands atomic.Int64
	aside    atomic.Bool // some wait to be merged
}

// next numbers a command whose reports will be set aside. They are merged in that order.
func (r *Reports) next() int {
	r.aside.Store(true)
	return int(r.commands.Add(1))
}

// setAside works even if the job has been cancelled. The framework has named some reports by their paths.
func (r *Reports) setAside(ctx context.Context, command int, named []string) {
	if err := r.SetAside(context.WithoutCancel(ctx), command, named); err != nil {
		r.Log.Warn("setting the reports aside, to merge them later: %v", err)
	}
}

func (r *Reports) supersede(ctx context.Context, command, retry int) {
	if err := r.Supersede(context.WithoutCancel(ctx), command, retry); err != nil {
		r.Log.Warn("the report may have retried cases twice: %v", err)
	}
}

// Merge puts any reports that were set aside in their places.
func (r *Reports) Merge(ctx context.Context) {
	if r.aside.Load() {
		MergeReports(ctx, r.Checkout, r.Log)
	}
}

// MergeReports is Merge for a node that was killed. It works even if the job has been cancelled.
func MergeReports(ctx context.Context, checkout jobfiles.Checkout, log joblog.Log) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	if err := checkout.MergeReports(ctx); err != nil {
		log.Warn("merging the batches' reports: %v", err)
	}
}
