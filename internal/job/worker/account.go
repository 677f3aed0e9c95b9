package worker

import (
	"cmp"
	"fmt"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/human"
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
	selection balance.Selection
	guess     balance.Guess
	cut       bool  // other batches have some of its cases
	plan      *plan // once a steered adapter has listed its cases

	closed, broken, ignored, timed bool
	seconds                        float64
	cases                          map[string]*ending
	order                          []string // of those names
}

// ending is how the cases of one name have ended.
type ending struct {
	outcome framework.Kind // a failure outweighs a pass, and that a skip
	message string         // of the first failure
	hints   framework.Hints
	seconds float64
	times   int // how many cases have the name
	// passedIn is the retry in which it passed, if it had failed.
	passedIn int
}

func (c *ending) flaky() bool { return c.passedIn > 0 }

func newAccount(files []framework.File, selections []balance.Selection) *account {
	a := &account{byName: map[string][]*entry{}}
	for _, file := range files {
		e := &entry{File: file, cases: map[string]*ending{}}
		if i := slices.IndexFunc(selections, func(s balance.Selection) bool { return s.File == file.Name }); i >= 0 {
			e.selection = selections[i]
			e.Only = slices.Concat(e.selection.Only, e.selection.Also)
		}
		a.entries = append(a.entries, e)
		for _, name := range slices.Compact([]string{file.Name, file.Path, realPath(file.Path)}) {
			a.byName[name] = append(a.byName[name], e)
		}
	}
	return a
}

// add takes an event about a file or a case. An error means that cases may not have run.
func (a *account) add(event framework.Event) (err error) {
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
			a.inCase, err = "", cmp.Or(err, e.endCase(event))
		default:
			e.closed, e.timed, e.broken = true, !event.Untimed, e.broken || event.Kind == framework.Broken
			e.ignored, e.seconds = event.Kind == framework.Ignored, e.seconds+event.Seconds
			if a.inHand == e {
				a.inHand, a.inCase = nil, ""
			}
			err = cmp.Or(err, e.checkCases())
		}
	}
	return err
}

func (e *entry) ending(name string) *ending {
	if e.cases[name] == nil {
		e.cases[name], e.order = &ending{outcome: framework.Skipped}, append(e.order, name)
	}
	return e.cases[name]
}

func (e *entry) endCase(event framework.Event) (err error) {
	if e.plan != nil {
		err = e.plan.ended(event)
	}
	c := e.ending(event.Case)
	c.seconds, c.times = c.seconds+event.Seconds, c.times+1
	if event.Kind == framework.Failed {
		c.message, c.hints = cmp.Or(c.message, event.Text[:min(len(event.Text), balance.MaxMessage)]), event.Hints
	}
	if c.outcome != framework.Failed && event.Kind != framework.Skipped {
		c.outcome = event.Kind
	}
	return err
}

// checkCases holds a file that has ended to the cases that it had to run.
func (e *entry) checkCases() error {
	var unrun []string
	switch {
	case e.broken:
	case e.plan != nil:
		unrun = slices.DeleteFunc(e.plan.kept(), func(name string) bool { return e.cases[name] != nil })
	default: // a framework that filters by name may call a case skipped that it didn't find
		unrun = slices.DeleteFunc(slices.Concat(e.selection.Only, e.selection.Except), func(name string) bool {
			return e.cases[name] != nil && e.cases[name].outcome != framework.Skipped
		})
	}
	if len(unrun) == 0 {
		return nil
	}
	return fmt.Errorf("%s of %s didn't run: %s", human.Count(len(unrun), "case"), e.Name, human.Some(unrun))
}

// with lists the cases that have the given outcome.
func (e *entry) with(outcome framework.Kind) []string {
	return slices.DeleteFunc(slices.Clone(e.order), func(name string) bool { return e.cases[name].outcome != outcome })
}

func (e *entry) failed() bool { return e.broken || len(e.with(framework.Failed)) > 0 }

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
	e.closed, e.broken, a.inHand = true, true, nil
	if a.inCase == "" {
		return e.Name
	}
	return e.Name + ", in the case " + a.inCase
}

func (a *account) failed() bool { return slices.ContainsFunc(a.entries, (*entry).failed) }

// failures counts the failed cases, and the files that failed outside any.
func (a *account) failures() (f balance.Failures) {
	for _, e := range a.entries {
		if failed := e.with(framework.Failed); len(failed) > 0 {
			f.Count, f.First = f.Count+len(failed), cmp.Or(f.First, e.Name+": "+failed[0])
		} else if e.broken {
			f.Count, f.First = f.Count+1, cmp.Or(f.First, e.Name)
		}
	}
	return f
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
