package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/junit"
)

// Tests is what runs a batch: a command, or under the driver the job's whole script.
type Tests interface {
	// Parts divides a batch that is too large for one run.
	Parts(jobfiles.Delivery) []jobfiles.Delivery
	// Warning says why the tests may not find the files of a part, if they may not.
	Warning(jobfiles.Checkout, jobfiles.Delivery) string
	// Run returns the exit code. An error means that the tests didn't run to their end.
	Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (int, error)
}

// source is a Feed, or a driver of the first release, which keeps its own.
type source interface {
	Next(ctx context.Context, last *api.Result) (*Batch, error)
}

// loop runs a source's batches one after another.
type loop struct {
	source   source
	tests    Tests
	session  *session // the same as tests, with --framework
	mode     balance.Mode
	reports  jobfiles.Reports
	log      joblog.Log
	summary  *Summary
	deadline time.Time

	runs             int  // of the tests
	setAside         bool // reports wait to be merged
	warned           []string
	warnedOfDelivery bool
}

// drain runs batches until none is left, and returns the exit code of their failures.
func (l *loop) drain(ctx context.Context) (code int, err error) {
	if l.reports.Expected() || l.session != nil {
		if err := l.reports.Begin(ctx); err != nil {
			l.log.Warn("can't watch for reports: %v", err)
		}
	}
	defer func() {
		if l.setAside {
			MergeReports(ctx, l.reports.Checkout, l.log)
		}
	}()
	code, err = l.runBatches(ctx)
	if l.session == nil {
		return code, err
	}
	code, failure := l.session.finish(ctx)
	if ctx.Err() != nil {
		return code, cmp.Or(err, failure)
	}
	return code, errors.Join(err, failure)
}

// processReports keeps the reports of a framework's process from the next one, even if the job has been cancelled.
func (l *loop) processReports(ctx context.Context) processReports {
	ctx = context.WithoutCancel(ctx)
	return processReports{
		setAside: func(process int, named []string) {
			l.setAside = true
			if err := l.reports.SetAside(ctx, process, named); err != nil {
				l.log.Warn("setting the reports aside, to merge them later: %v", err)
			}
		},
		supersede: func(process, retry int) {
			if err := l.reports.Supersede(ctx, process, retry); err != nil {
				l.log.Warn("the report may have retried cases twice: %v", err)
			}
		},
	}
}

func (l *loop) runBatches(ctx context.Context) (code int, err error) {
	for last := (*api.Result)(nil); ; {
		batch, err := l.source.Next(ctx, last)
		if err != nil || batch == nil {
			return code, err
		}
		if last, err = l.runBatch(ctx, batch); err != nil {
			return code, err
		}
		code = worse(code, last.ExitCode)
	}
}

// MergeReports puts the batches' reports in place, even if the job has been cancelled.
func MergeReports(ctx context.Context, checkout jobfiles.Checkout, log joblog.Log) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	if err := checkout.MergeReports(ctx); err != nil {
		log.Warn("merging the batches' reports: %v", err)
	}
}

func (l *loop) runBatch(ctx context.Context, batch *Batch) (*api.Result, error) {
	parts, result := l.tests.Parts(batch.Delivery), &api.Result{NoCases: l.reports.Expected() || l.session != nil}
	l.setAside = l.setAside || l.reports.Expected() && (l.mode != balance.Split || len(parts) > 1)
	l.summary.Took(batch.Files)
	if l.session != nil {
		l.session.take(batch)
	}
	for i, part := range parts {
		l.runs++
		title := batch.Title
		if len(parts) > 1 {
			title += fmt.Sprintf(" (part %d of %d)", i+1, len(parts))
		}
		if err := l.reports.WriteList(ctx, part); err != nil {
			return nil, err
		}
		began := time.Now()
		code, err := l.runInSection(ctx, part, title)
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		result.ExitCode = worse(result.ExitCode, code)
		if l.session != nil {
			l.session.addTo(result, began)
			continue
		}
		result.Seconds += time.Since(began).Seconds()
		var report junit.Report
		if l.reports.Expected() {
			report = l.readReports(ctx, part.Files, code, result)
		}
		l.summarize(part, code, report)
	}
	return result, nil
}

// runInSection runs the tests in a collapsed section of the log, unless they run in one process.
// GitLab fixes whether a section is collapsed when it starts, so output that matters is repeated in an open one.
func (l *loop) runInSection(ctx context.Context, part jobfiles.Delivery, title string) (int, error) {
	if warning := l.tests.Warning(l.reports.Checkout, part); warning != "" && !l.warnedOfDelivery {
		l.warnedOfDelivery = true
		l.log.Warn("%s", warning)
	}
	if l.mode == balance.Split {
		l.log.Say("%s", title)
	}
	if l.mode == balance.Split || l.session != nil && l.session.warm() {
		return l.tests.Run(ctx, l.reports.Checkout, part, os.Stdout, os.Stderr)
	}
	output, err := newTee()
	if err != nil {
		return 0, err
	}
	id := fmt.Sprint("ptb_batch_", l.runs)
	end := sync.OnceFunc(l.log.Section(id, true, title))
	var showing sync.Mutex
	showEnd := func(suffix, what string) {
		showing.Lock()
		defer showing.Unlock()
		end()
		defer l.log.Section(id+suffix, false, fmt.Sprintf("batch %d %s; its output ended:", part.Batch, what))()
		_, _ = l.log.Write(output.tail())
	}
	// At the timeout a runner may kill the job, or stop passing its log on, so a batch that hangs is shown before that.
	stopTimer := func() bool { return false }
	if wait := time.Until(l.deadline); wait > 0 {
		stopTimer = time.AfterFunc(wait, func() { showEnd("_late", "is still running, and the job's timeout is near") }).Stop
	}
	code, err := l.tests.Run(ctx, l.reports.Checkout, part, output.stdout, output.stderr)
	stopTimer()
	output.finish()
	switch {
	case ctx.Err() != nil && err != nil:
		showEnd("_interrupted", "was interrupted")
	case code != 0:
		showEnd("_failed", fmt.Sprint("failed with exit code ", code))
	}
	end()
	return code, err
}

// worse keeps an exit code only while all failures share it. Otherwise one that allow_failure:exit_codes allows would hide another.
func worse(code, other int) int {
	if code != 0 && other != 0 && code != other {
		return 1
	}
	return cmp.Or(code, other)
}
