package worker

import (
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// account is what a framework has said of each file of a batch.
type account struct {
	entries []*entry
	byName  map[string][]*entry // by every name that a framework may use; links can give two files one real path
	inHand  *entry
	inCase  string
	strays  []string // files outside the batch in which cases ran
}

type entry struct {
	framework.File
	closed, failed, timed bool
	cases                 int
	seconds               float64
}

func newAccount(files []framework.File) *account {
	a := &account{byName: map[string][]*entry{}}
	for _, file := range files {
		e := &entry{File: file}
		a.entries = append(a.entries, e)
		for _, name := range slices.Compact([]string{file.Name, file.Path, realPath(file.Path)}) {
			a.byName[name] = append(a.byName[name], e)
		}
	}
	return a
}

// add takes an event about a file or a case.
func (a *account) add(event framework.Event) {
	entries, known := a.byName[event.File]
	isCase := event.Kind == framework.Passed || event.Kind == framework.Failed
	if !known && isCase && !slices.Contains(a.strays, event.File) {
		a.strays = append(a.strays, event.File)
	}
	for _, e := range entries {
		switch event.Kind {
		case framework.Began:
			a.inHand, a.inCase = e, event.Case
		case framework.Passed, framework.Failed, framework.Skipped:
			e.cases++
			e.failed = e.failed || event.Kind == framework.Failed
			a.inCase = ""
		default:
			e.closed, e.timed = true, !event.Untimed
			e.seconds += event.Seconds
			e.failed = e.failed || event.Kind == framework.Broken
			if a.inHand == e {
				a.inHand, a.inCase = nil, ""
			}
		}
	}
}

// open lists the files that haven't been accounted for.
func (a *account) open() (files []framework.File) {
	for _, e := range a.entries {
		if !e.closed {
			files = append(files, e.File)
		}
	}
	return files
}

// blame closes the file in hand as a failure, and names it. It returns "" if none is in hand.
func (a *account) blame() string {
	e := a.inHand
	if e == nil {
		return ""
	}
	e.closed, e.failed, a.inHand = true, true, nil
	if a.inCase == "" {
		return e.Name
	}
	return e.Name + ", in the case " + a.inCase
}

func (a *account) failed() bool {
	return slices.ContainsFunc(a.entries, func(e *entry) bool { return e.failed })
}

// addTo gives a result the files' times, and returns their sum.
func (a *account) addTo(result *api.Result) (seconds float64) {
	for _, e := range a.entries {
		result.NoCases = result.NoCases && e.cases == 0
		if e.timed {
			result.Files = append(result.Files, api.FileResult{Path: e.Name, Seconds: new(e.seconds), Failed: e.failed})
			seconds += e.seconds
		}
	}
	return seconds
}

func paths(files []framework.File) []string {
	all := make([]string, len(files))
	for i, f := range files {
		all[i] = f.Path
	}
	return all
}

func names(files []framework.File) []string {
	all := make([]string, len(files))
	for i, f := range files {
		all[i] = f.Name
	}
	return all
}
