// Package ledger turns a framework's events into the results of a batch's files and cases.
// It is pure: it reads no clock and no disk, and calls nobody. Any number of files may be in hand at once.
package ledger

import (
	"cmp"
	"maps"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// Ledger is what a framework has said of each file of a batch.
type Ledger struct {
	Files []*File
	// Strays are the files outside the batch in which cases ran.
	Strays []string

	byName map[string][]*File // by every name that a framework may use. Links can give two files one real path
	hands  map[int]hand       // by the framework's worker
}

// hand is what one of the framework's workers is running.
type hand struct {
	file     *File
	caseName string // empty between cases
}

// New opens a ledger for some or all files of a batch.
func New(b *run.Batch, files []framework.File) *Ledger {
	l := &Ledger{byName: map[string][]*File{}, hands: map[int]hand{}}
	for _, file := range files {
		f := &File{File: file, Selection: b.Selection(file.Name), index: map[string]int{}}
		f.Only = slices.Concat(f.Selection.Only, f.Selection.Also)
		f.Cut = b.Piece || len(f.Selection.Except) > 0
		l.Files = append(l.Files, f)
		for _, name := range slices.Compact([]string{file.Name, file.Path, cmp.Or(file.Real, file.Path)}) {
			l.byName[name] = append(l.byName[name], f)
		}
	}
	for _, guess := range b.Guesses {
		for _, f := range l.byName[guess.File] {
			f.Guess = guess
		}
	}
	return l
}

// Named finds the files that a framework means by a name.
func (l *Ledger) Named(name string) []*File { return l.byName[name] }

// Add takes an event about a file or a case. An error means that cases may not have run, or have run twice.
func (l *Ledger) Add(event framework.Event) (err error) {
	files, known := l.byName[event.File]
	if ran := event.Kind == framework.Passed || event.Kind == framework.Failed; ran && !known && !slices.Contains(l.Strays, event.File) {
		l.Strays = append(l.Strays, event.File)
	}
	for _, f := range files {
		switch event.Kind {
		case framework.Began:
			l.hands[event.Worker] = hand{f, event.Case}
		case framework.Found:
			err = cmp.Or(err, f.planCases(event))
		case framework.Passed, framework.Failed, framework.Skipped:
			if h, busy := l.hands[event.Worker]; busy {
				l.hands[event.Worker] = hand{file: h.file}
			}
			err = cmp.Or(err, f.endCase(event))
		case framework.Finished, framework.Ignored, framework.Broken:
			maps.DeleteFunc(l.hands, func(_ int, h hand) bool { return h.file == f })
			err = cmp.Or(err, f.end(event))
		}
	}
	return err
}

// InHand lists the files that the framework's workers are running.
func (l *Ledger) InHand() (files []*File) {
	for _, worker := range slices.Sorted(maps.Keys(l.hands)) {
		if f := l.hands[worker].file; !slices.Contains(files, f) {
			files = append(files, f)
		}
	}
	return files
}

// Blame ends the files in hand as broken, since their process has died, and names each with its case.
func (l *Ledger) Blame() (culprits []string) {
	for _, worker := range slices.Sorted(maps.Keys(l.hands)) {
		h := l.hands[worker]
		h.file.ended, h.file.broken = true, true
		if h.caseName == "" {
			culprits = append(culprits, h.file.Name)
		} else {
			culprits = append(culprits, h.file.Name+", in the case "+h.caseName)
		}
	}
	clear(l.hands)
	return culprits
}

// Open lists the files that haven't been accounted for.
func (l *Ledger) Open() (files []framework.File) {
	for _, f := range l.Files {
		if !f.ended {
			files = append(files, f.File)
		}
	}
	return files
}

// Tally counts the files.
func (l *Ledger) Tally() (t run.Tally) {
	for _, f := range l.Files {
		switch f.Outcome() {
		case run.Passed, run.Ignored:
			t.Count(run.Green)
		case run.Failed, run.Broken:
			t.Count(run.Red)
		default:
			t.Count(run.Unfinished)
		}
	}
	return t
}

// Failures counts the failed cases, and the files that failed outside any.
func (l *Ledger) Failures() (all run.Failures) {
	for _, f := range l.Files {
		switch {
		case f.failed > 0 && all.Count == 0:
			all = run.Failures{Count: f.failed, First: f.Name + ": " + f.Result().Names(run.Failed)[0]}
		case f.failed > 0:
			all.Count += f.failed
		case f.broken:
			all = run.Failures{Count: all.Count + 1, First: cmp.Or(all.First, f.Name)}
		}
	}
	return all
}
