package worker

import (
	"cmp"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// mostRemaining is how many cases of a file a result names for a later attempt. Past it, that attempt runs the whole file.
const mostRemaining = 1000

// addTo gives a result the account of the last run, which began at the given time.
// A warm process's boot and the retries of failed cases are left out of what the coordinator plans by.
func (s *session) addTo(result *api.Result, began time.Time) {
	took, files := since(began)-s.retrying, 0.0
	for _, e := range s.account.entries {
		files += e.seconds
	}
	s.busy += files
	for _, e := range s.account.entries {
		s.addFile(result, e)
	}
	if s.boot {
		result.Boot = max(0, took-files)
	}
	result.Seconds, result.Retrying = result.Seconds+took-result.Boot, result.Retrying+s.retrying
	result.Last, result.Untimed = s.halted, len(result.Files) == 0
	failures := s.account.failures()
	result.Failures = balance.Failures{Count: result.Failures.Count + failures.Count, First: cmp.Or(result.Failures.First, failures.First)}
}

func (s *session) addFile(result *api.Result, e *entry) {
	stopped := e.stoppedCases()
	narrowed := s.batch.Narrowed && len(e.Only) > 0 || len(stopped) > 0
	result.NoCases = result.NoCases && len(e.cases) == 0
	result.Partial, result.Stopped = result.Partial || s.batch.Narrowed || narrowed || e.cut, result.Stopped || len(stopped) > 0
	if e.timed && !narrowed {
		result.Files = append(result.Files, api.FileResult{Path: e.Name, Seconds: new(e.seconds), Failed: e.failed(), Cases: s.caseSeconds(e)})
	}

	failed := e.with(framework.Failed)
	rest := balance.Selection{File: e.Name, Only: slices.Concat(failed, stopped), Also: e.with(framework.Skipped)}
	switch all := slices.Concat(rest.Only, rest.Also); {
	case s.unexplained, !e.closed, e.broken, len(rest.Only) > 0 && (len(e.cases) == 0 || len(all) > mostRemaining || slices.ContainsFunc(all, unfit)):
		result.Remaining = append(result.Remaining, balance.Selection{File: e.Name})
	case len(rest.Only) > 0:
		result.Remaining = append(result.Remaining, rest)
	}

	// A file that fails outside its cases, as one that can't be loaded does, is remembered like a case.
	whole := balance.Case{File: e.Name, Name: balance.WholeFile}
	switch {
	case len(result.Cases) >= balance.MaxRemembered:
	case e.broken:
		result.Cases = append(result.Cases, balance.CaseResult{Case: whole, Outcome: balance.CaseFailed, Message: "It failed outside its cases. The job's log has the cause."})
	case s.suspects[whole] && e.closed && !e.failed() && len(stopped) == 0:
		result.Cases = append(result.Cases, balance.CaseResult{Case: whole, Outcome: balance.CasePassed})
	}
	for _, name := range e.order {
		c, remembered := e.cases[name], balance.CaseResult{Case: balance.Case{File: e.Name, Name: name}, Message: e.cases[name].message}
		switch {
		case c.outcome == framework.Failed:
			remembered.Outcome = balance.CaseFailed
		case c.flaky():
			remembered.Outcome = balance.CaseFlaky
		case c.outcome == framework.Passed && s.suspects[remembered.Case]:
			remembered.Outcome = balance.CasePassed
		}
		if remembered.Outcome != "" && len(result.Cases) < balance.MaxRemembered {
			result.Cases = append(result.Cases, remembered)
		}
	}
}

// caseSeconds leaves out a file that is too short for any run to cut. Without --cut, the times only let
// a report say what cutting would gain, so they are sent for a file that took half of the node's time so far.
func (s *session) caseSeconds(e *entry) map[string]float64 {
	wanted := s.Cut && e.plan != nil || !s.Cut && s.warm() && 2*e.seconds >= s.busy
	if !wanted || len(e.cases) > balance.MaxCases || !e.cut && e.seconds < 0.2 {
		return nil
	}
	seconds := make(map[string]float64, len(e.cases))
	for name, c := range e.cases {
		seconds[name] = c.seconds
	}
	return seconds
}
