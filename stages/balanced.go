package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

func (d *Driver) runScript(ctx context.Context, text, stage string, stdout, stderr *os.File) error {
	return d.env.Run(ctx, executor.Script{Text: strings.NewReader(text), Stage: stage, Stdout: stdout, Stderr: stderr})
}

// exitCode separates a script's own exit code from a failure to run it to its end.
func exitCode(err error) (int, error) {
	if failure, ok := errors.AsType[*executor.JobFailure](err); ok && failure.Reason == nil {
		return failure.Code, nil
	}
	return 0, err
}

// balancedJob is the main script of a job whose files ptb hands out.
type balancedJob struct {
	*Driver
	settings
	script, stage string
	reports       jobfiles.Reports
	source        *source
}

// runBalanced is green only if the node has done its whole part.
func (d *Driver) runBalanced(ctx context.Context, script, stage string) error {
	s, err := readSettings(d.job, d.config.Policy)
	if err != nil {
		return &executor.JobFailure{Code: 1, Reason: err}
	}
	checkout := d.checkout(stage)
	if checkout.Dir = s.dir; checkout.Root == "" || d.job.Pipeline == 0 || d.job.Project == 0 || d.job.PipelineCreated.IsZero() {
		return errors.New("the runner didn't pass the checkout's path, or the pipeline's id, project and creation time; ptb needs a newer GitLab and runner")
	}
	if err := os.WriteFile(d.statePath(scratchState), nil, 0o600); err != nil {
		return err
	}
	defer d.removeScratch(ctx, stage)
	job := balancedJob{Driver: d, settings: s, script: script, stage: stage}
	job.reports = jobfiles.Reports{Checkout: checkout, Declared: declaredReports(d.job), Chosen: s.reports}

	code, err := job.run(ctx)
	if job.source != nil && (code != 0 || err != nil) {
		job.source.showBatches()
	}
	_, mistake := errors.AsType[jobfiles.Mistake](err)
	switch {
	case err == nil && code == 0:
		return nil
	case err == nil, mistake, jobsFault(err):
		return &executor.JobFailure{Code: cmp.Or(code, 1), Reason: err}
	}
	return err
}

var errUnfinished = errors.New("the script ended green in queue mode, but this node hasn't finished its part, so files may be unrun; " +
	"have it run `ptb queue -- COMMAND` to its end, or set PTB_MODE: split")

// refused is a `ptb queue` that was turned away.
type refused struct{ error }

func jobsFault(err error) bool {
	_, wasRefused := errors.AsType[refused](err)
	return wasRefused || isAny(err, errUnfinished, balance.ErrMismatch, balance.ErrExpired, balance.ErrShutOut, balance.ErrOutOfTime, balance.ErrBroken)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func (j *balancedJob) run(ctx context.Context) (code int, err error) {
	listing, err := j.reports.List(ctx, j.selection)
	if err != nil {
		return 0, fmt.Errorf("listing the tests: %w", err)
	}
	for _, pattern := range listing.Unused {
		j.log.Warn("the pattern %q of PTB_GLOB matches no file", pattern)
	}
	j.source = &source{job: j, listing: listing}
	server := &worker.Server{Source: j.source, Mode: j.mode, Reports: j.reports, MaxBytes: requestLimit(listing)}
	stopServer, err := j.serve(ctx, server)
	if err != nil {
		return 0, err
	}
	defer stopServer()

	needed, err := j.source.join(ctx)
	if err != nil {
		return 0, err
	}
	defer j.source.maintain(ctx)()
	switch {
	case !needed:
	case j.mode == balance.Queue:
		code, err = j.runQueue(ctx, stopServer)
	default:
		loop := worker.Loop{Source: j.source, Mode: j.mode, Reports: j.reports, Log: j.log, Run: j.runBatch}
		code, err = loop.Drain(ctx)
	}
	if refusal := server.Refusal(); err == nil && code == 0 && refusal != nil {
		return 0, refused{refusal}
	}
	if err == nil && code == 0 {
		j.source.summarize()
	}
	return code, err
}

// requestLimit has room for a result that names every file, however JSON escapes it.
func requestLimit(listing jobfiles.Listing) int64 {
	limit := int64(1 << 20)
	for _, f := range listing.Files {
		limit += int64(6*len(f.Path)) + 100
	}
	return limit
}

func (j *balancedJob) runBatch(ctx context.Context, d jobfiles.Delivery, stdout, stderr *os.File) (int, error) {
	if err := j.reports.Deliver(ctx, d); err != nil {
		return 0, err
	}
	return exitCode(j.runScript(ctx, j.prelude()+j.reports.WithDelivery(j.script), j.stage, stdout, stderr))
}

func (j *balancedJob) runQueue(ctx context.Context, stopServer func()) (int, error) {
	code, err := exitCode(j.runScript(ctx, j.prelude()+j.script, j.stage, os.Stdout, os.Stderr))
	stopServer()
	// A `ptb queue` that was killed has left its reports on the shelf.
	if !j.source.done && len(j.source.batches) > 0 && j.reports.Expected() {
		worker.MergeReports(ctx, j.reports, j.log)
	}
	if err = cmp.Or(err, j.source.failure); err == nil && code == 0 && !j.source.done {
		err = errUnfinished
	}
	return code, err
}
