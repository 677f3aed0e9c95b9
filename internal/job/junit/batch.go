package junit

import (
	"slices"
	"strings"
)

// Batch matches names against a batch's files, unless another of the job's files fits better.
// So "pkg/src/a.test.js" isn't taken for the batch's "src/a.test.js" if the job has both.
type Batch struct {
	Files  *Matcher
	Listed *Matcher // all of the job's files; nil if they aren't known
	Folder string   // the absolute path that the files are relative to
}

// Path implements Namer.
func (b Batch) Path(name string) Match { return b.match(name, (*Matcher).fitPath) }

// Class implements Namer.
func (b Batch) Class(name string) Match { return b.match(name, (*Matcher).fitClass) }

func (b Batch) match(name string, find func(*Matcher, string) fit) Match {
	if relative, inside := strings.CutPrefix(name, b.Folder+"/"); inside && !b.Files.absolute {
		name = relative
	}
	own := find(b.Files, name)
	if b.Listed == nil || own.exact && own.items == nil {
		return own.Match
	}
	switch listed := find(b.Listed, name); {
	case slices.Compare(listed.rank[:], own.rank[:]) <= 0:
		own.listedItems = listed.items
		return own.Match
	case listed.sure:
		return Match{File: listed.File, outside: true}
	}
	return Match{}
}
