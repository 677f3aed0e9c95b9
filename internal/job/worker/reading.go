package worker

import (
	"context"
	"errors"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
)

// readReports adds what the reports of one run say to its batch's result, and warns of what is amiss in them.
func (l *loop) readReports(ctx context.Context, files []string, code int, result *api.Result) {
	order := 0
	if l.setAside {
		order = l.runs
	}
	reading := l.reports.Read(ctx, files, order)
	for file, timing := range reading.Files {
		result.Files = append(result.Files, api.FileResult{Path: file, Seconds: new(timing.Seconds), Failed: timing.Failed})
	}
	result.NoCases = result.NoCases && reading.Found > 0 && reading.Cases == 0 && len(reading.Problems) == 0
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
