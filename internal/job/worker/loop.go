package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// Tests is what runs a batch: a command, or under the driver the job's whole script.
type Tests interface {
	// Parts divides a batch that is too large for one run.
	Parts(jobfiles.Delivery) []jobfiles.Delivery
	// Run returns the exit code. An error means that the tests didn't run to their end.
	Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (int, error)
}

// source is a Feed, or a driver of the first release, which keeps its own.
type source interface {
	Next(ctx context.Context, last *api.Result) (*Batch, error)
}

// loop runs a source's batches one after another.
type loop struct {
	source  source
	tests   Tests
	mode    balance.Mode
	reports jobfiles.Reports
	log     joblog.Log

	runs     int  // of the tests
	setAside bool // reports wait to be merged
	warned   []string
}

// drain runs batches until none is left, and returns the first failing exit code.
func (l *loop) drain(ctx context.Context) (code int, err error) {
	if l.reports.Expected() {
		if err := l.reports.Begin(ctx); err != nil {
			l.log.Warn("can't watch for reports: %v", err)
		}
	}
	defer func() {
		if l.setAside {
			MergeReports(ctx, l.reports.Checkout, l.log)
		}
	}()
	for last := (*api.Result)(nil); ; {
		batch, err := l.source.Next(ctx, last)
		if err != nil || batch == nil {
			return code, err
		}
		if last, err = l.runBatch(ctx, batch); err != nil {
			return code, err
		}
		code = cmp.Or(code, last.ExitCode)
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
	parts, result := l.tests.Parts(batch.Delivery), &api.Result{}
	l.setAside = l.reports.Expected() && (l.mode != balance.Split || len(parts) > 1)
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
		if err != nil {
			return nil, err
		}
		result.ExitCode = cmp.Or(result.ExitCode, code)
		result.Seconds += time.Since(began).Seconds()
		if l.reports.Expected() {
			l.readReports(ctx, part.Files, code, result)
		}
	}
	return result, nil
}

// runInSection runs the tests in a collapsed section of the log, unless they run only once.
// GitLab fixes whether a section is collapsed when it starts, so a failure's last output is repeated in an open one.
func (l *loop) runInSection(ctx context.Context, part jobfiles.Delivery, title string) (int, error) {
	if l.mode == balance.Split {
		l.log.Say("%s", title)
		return l.tests.Run(ctx, l.reports.Checkout, part, os.Stdout, os.Stderr)
	}
	output, err := newTee()
	if err != nil {
		return 0, err
	}
	id := fmt.Sprint("ptb_batch_", l.runs)
	end := l.log.Section(id, true, title)
	code, err := l.tests.Run(ctx, l.reports.Checkout, part, output.stdout, output.stderr)
	tail := output.finish()
	end()
	if code != 0 {
		defer l.log.Section(id+"_failed", false, fmt.Sprintf("batch %d failed with exit code %d; its output ended:", part.Batch, code))()
		_, _ = l.log.Write(tail)
	}
	return code, err
}

func (l *loop) readReports(ctx context.Context, files []string, code int, result *api.Result) {
	order := 0
	if l.setAside {
		order = l.runs
	}
	reading := l.reports.Read(ctx, files, order)
	for file, timing := range reading.Files {
		result.Files = append(result.Files, api.FileResult{Path: file, Seconds: new(timing.Seconds), Failed: timing.Failed})
	}
	switch {
	case len(reading.Problems) > 0:
		result.BadReport = true
		l.log.Warn("%v", errors.Join(reading.Problems[:min(3, len(reading.Problems))]...))
	case reading.Found == 0:
		result.BadReport = true
		l.warnOnce("the tests wrote no report at %s, so earlier timings stay; check the test command's output path",
			human.Some(slices.Concat(l.reports.Chosen, l.reports.Declared)))
	case reading.Cases == 0:
		result.BadReport = true
		l.warnOnce("the report has no test cases, so earlier timings stay")
	case len(reading.Files) == 0 && reading.Foreign != "":
		result.BadReport = true
		l.log.Warn("the report names none of this batch's files, only others such as %.200q, so earlier timings stay; does the command get $PTB_FILES?", reading.Foreign)
	case len(reading.Files) == 0:
		l.warnOnce("the report names no files, so the wall time is apportioned; for exact timings turn on the reporter's file attribute (jest-junit: addFileAttribute, or JEST_JUNIT_ADD_FILE_ATTRIBUTE=true)")
	case code == 0:
		unnamed := slices.DeleteFunc(slices.Clone(files), func(file string) bool { _, named := reading.Files[file]; return named })
		if len(unnamed) > 0 {
			l.log.Warn("the report leaves out %s of this batch: %s; if they have tests, the command ignored them (Jest needs --runTestsByPath)",
				human.Count(len(unnamed), "file"), human.Some(unnamed))
		}
	}
}

func (l *loop) warnOnce(format string, args ...any) {
	if !slices.Contains(l.warned, format) {
		l.warned = append(l.warned, format)
		l.log.Warn(format, args...)
	}
}
