package slot

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/junit"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// learnFrom adds what the reports of one command say to its result, and warns of what is amiss in them.
func (r *plain) learnFrom(reading jobfiles.Reading, files []string, result *run.Result) {
	if reading.Cases > 0 { // a filter that selects nothing says nothing of the files' times
		for file, timing := range reading.Files {
			outcome := run.Passed
			if timing.Failed {
				outcome = run.Failed
			}
			result.Files = append(result.Files, run.FileResult{Path: file, Seconds: new(timing.Seconds), Outcome: outcome})
		}
	}
	result.NoCases = reading.Found > 0 && reading.Cases == 0 && len(reading.Problems) == 0
	if len(reading.Outside) > 0 {
		r.warnOnce("the command also ran %s outside its batch, so tests run more than once: %s. Have it run only the files that it is given: "+
			"look for a folder or a pattern in the command or its configuration, or for a name that is part of another file's path",
			human.Count(len(reading.Outside), "file"), human.Some(slices.Sorted(maps.Keys(reading.Outside))))
	}
	unnamed := slices.DeleteFunc(slices.Clone(files), reading.Names)
	switch namesNone := len(unnamed) == len(files); {
	case len(reading.Problems) > 0:
		result.BadReport = true
		r.Log.Warn("%v", errors.Join(reading.Problems[:min(3, len(reading.Problems))]...))
	case reading.Found == 0:
		result.BadReport = true
		r.warnOnce("the tests wrote no report at %s, so earlier timings stay; check the test command's output path",
			human.Some(slices.Concat(r.Reports.Chosen, r.Reports.Declared)))
	case reading.Cases == 0:
		result.BadReport = true
		if len(unnamed) > 0 && reading.Framework != junit.Go {
			r.warnOnce("the report has no test cases, so earlier timings stay")
		}
	case namesNone && (reading.Foreign != "" || len(reading.Outside) > 0):
		result.BadReport = true
		r.Log.Warn("the report names none of this batch's files, only others such as %.200q, so earlier timings stay; does the command get $PTB_FILES?",
			append(slices.Sorted(maps.Keys(reading.Outside)), reading.Foreign)[0])
	case namesNone:
		r.warnOnce("the report names no files, so the wall time is apportioned; for exact timings turn on the reporter's file attribute%s",
			ifJest(reading.Framework, files, " (jest-junit: addFileAttribute, or JEST_JUNIT_ADD_FILE_ATTRIBUTE=true)"))
	case result.ExitCode == 0 && len(unnamed) > 0 && reading.Framework != junit.Go: // Go's reporters may leave out a package without tests
		cause := "the command ignored them" + ifJest(reading.Framework, unnamed, " (Jest needs --runTestsByPath)")
		if reading.Foreign != "" {
			cause += fmt.Sprintf(", or the report has them under another name, such as %.200q", reading.Foreign)
		}
		r.Log.Warn("the report leaves out %s of this batch: %s; if they have tests, %s", human.Count(len(unnamed), "file"), human.Some(unnamed), cause)
	}
}

var javaScript = regexp.MustCompile(`\.[cm]?[jt]sx?$`)

// ifJest returns the advice only if Jest may be what runs the files.
func ifJest(framework junit.Framework, files []string, advice string) string {
	if framework == junit.Jest || framework == "" && slices.ContainsFunc(files, javaScript.MatchString) {
		return advice
	}
	return ""
}

func (r *plain) warnOnce(format string, args ...any) {
	if r.Remarks.First(format) {
		r.Log.Warn(format, args...)
	}
}
