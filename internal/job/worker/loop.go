// Package worker runs a node's batches one after another, in the driver or, as
// `ptb queue`, inside the job. It also has the HTTP calls between the two.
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
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// Batch is a delivery with its line for the log.
type Batch struct {
	jobfiles.Delivery
	Title string
}

// Source hands out a node's batches.
type Source interface {
	// Next takes the result of the last batch, if any, and returns the next, or nil when the node has done its part.
	Next(ctx context.Context, last *balance.Result) (*Batch, error)
}

// Loop drains a source.
type Loop struct {
	Source  Source
	Mode    balance.Mode
	Reports jobfiles.Reports
	Log     joblog.Log
	// Run hands files to the test command and returns its exit code. An error means that it didn't run to its end.
	Run func(ctx context.Context, d jobfiles.Delivery, stdout, stderr *os.File) (int, error)

	runs   int
	warned []string
}

// Drain runs batches until none is left, and returns the first failing exit code.
func (l *Loop) Drain(ctx context.Context) (code int, err error) {
	if l.Reports.Expected() {
		if err := l.Reports.Begin(ctx); err != nil {
			l.Log.Warn("can't watch for reports: %v", err)
		}
		if l.Mode != balance.Split {
			defer MergeReports(ctx, l.Reports, l.Log)
		}
	}
	for last := (*balance.Result)(nil); ; {
		batch, err := l.Source.Next(ctx, last)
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
func MergeReports(ctx context.Context, reports jobfiles.Reports, log joblog.Log) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	if err := reports.Merge(ctx); err != nil {
		log.Warn("merging the batches' reports: %v", err)
	}
}

func (l *Loop) runBatch(ctx context.Context, batch *Batch) (*balance.Result, error) {
	pieces := []jobfiles.Delivery{batch.Delivery}
	if l.Mode == balance.Queue {
		pieces = batch.Pieces()
	}
	result := &balance.Result{Files: map[string]balance.FileResult{}}
	for i, piece := range pieces {
		l.runs++
		title := batch.Title
		if len(pieces) > 1 {
			title += fmt.Sprintf(" (part %d of %d)", i+1, len(pieces))
		}
		began := time.Now()
		code, err := l.show(ctx, piece, title)
		if err != nil {
			return nil, err
		}
		result.ExitCode, result.Seconds = cmp.Or(result.ExitCode, code), result.Seconds+time.Since(began).Seconds()
		if l.Reports.Expected() {
			l.readReports(ctx, piece.Files, code, result)
		}
	}
	return result, nil
}

// show runs a piece in its section of the log. GitLab fixes whether a section
// is collapsed when it starts, so a failure's last output is repeated in an open one.
func (l *Loop) show(ctx context.Context, piece jobfiles.Delivery, title string) (int, error) {
	if l.Mode == balance.Split {
		l.Log.Say("%s", title)
		return l.Run(ctx, piece, os.Stdout, os.Stderr)
	}
	output, err := newTee()
	if err != nil {
		return 0, err
	}
	id := fmt.Sprint("ptb_batch_", l.runs)
	end := l.Log.Section(id, true, title)
	code, err := l.Run(ctx, piece, output.stdout, output.stderr)
	tail := output.finish()
	end()
	if code != 0 {
		defer l.Log.Section(id+"_failed", false, fmt.Sprintf("batch %d failed with exit code %d; its output ended:", piece.Batch, code))()
		_, _ = l.Log.Write(tail)
	}
	return code, err
}

func (l *Loop) readReports(ctx context.Context, files []string, code int, result *balance.Result) {
	shelf := l.runs
	if l.Mode == balance.Split {
		shelf = 0
	}
	reading := l.Reports.Read(ctx, files, shelf)
	for file, timing := range reading.Files {
		result.Files[file] = balance.FileResult(timing)
	}
	switch {
	case len(reading.Problems) > 0:
		result.BadReport = true
		l.Log.Warn("%v", errors.Join(reading.Problems[:min(3, len(reading.Problems))]...))
	case reading.Found == 0:
		result.BadReport = true
		l.warnOnce("the tests wrote no report at %s, so earlier timings stay; check the test command's output path",
			human.Some(slices.Concat(l.Reports.Chosen, l.Reports.Declared)))
	case reading.Cases == 0:
		result.BadReport = true
		l.warnOnce("the report has no test cases, so earlier timings stay")
	case len(reading.Files) == 0 && reading.Foreign != "":
		result.BadReport = true
		l.Log.Warn("the report names none of this batch's files, only others such as %.200q, so earlier timings stay; does the command get $PTB_FILES?", reading.Foreign)
	case len(reading.Files) == 0:
		l.warnOnce("the report names no files, so the wall time is apportioned; for exact timings turn on the reporter's file attribute (jest-junit: addFileAttribute, or JEST_JUNIT_ADD_FILE_ATTRIBUTE=true)")
	case code == 0:
		unnamed := slices.DeleteFunc(slices.Clone(files), func(file string) bool { _, named := reading.Files[file]; return named })
		if len(unnamed) > 0 {
			l.Log.Warn("the report leaves out %s of this batch: %s; if they have tests, the command ignored them (Jest needs --runTestsByPath)",
				human.Count(len(unnamed), "file"), human.Some(unnamed))
		}
	}
}

func (l *Loop) warnOnce(format string, args ...any) {
	if !slices.Contains(l.warned, format) {
		l.warned = append(l.warned, format)
		l.Log.Warn(format, args...)
	}
}
