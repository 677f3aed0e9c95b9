package junit

import (
	"path"
	"slices"
	"strings"
	"sync"
)

// Namer turns a report's names into files.
type Namer interface {
	// Path matches a name that is a path.
	Path(name string) Match
	// Class matches a class name: a path, or a dotted module followed by any nested classes.
	Class(name string) Match
}

// Match is the file that a name means.
type Match struct {
	File string // empty if none or several fit

	prefix  string // what the name has before the file's own path
	outside bool   // the file is listed, but isn't in the batch
	// If a list names parts of the file, these are the batch's and the whole list's.
	items, listedItems items
}

// Matcher finds the file that a name in a report means. A name may be relative,
// absolute, backslashed, dotted, or relative to another folder.
type Matcher struct {
	items    map[string]items // by file, where a list names parts of it
	absolute bool             // some of the files are listed by absolute paths
	paths    func() index
	dotted   func() index // by path without its extension, with dots for slashes, in lower case as PHP's namespaces need
}

// NewMatcher matches against the given files, or other items such as Go packages and pytest's node ids.
func NewMatcher(listed []string) *Matcher {
	files, items := groupItems(listed)
	return &Matcher{
		items:    items,
		absolute: slices.ContainsFunc(files, path.IsAbs),
		paths:    sync.OnceValue(func() index { return newIndex('/', files, Clean) }),
		dotted:   sync.OnceValue(func() index { return newIndex('.', files, module) }),
	}
}

// Clean spells a path with forward slashes and no leading "./".
func Clean(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

func dots(name string) string { return strings.ToLower(strings.ReplaceAll(name, "/", ".")) }

func module(file string) string {
	file = Clean(file)
	return dots(strings.TrimSuffix(file, path.Ext(file)))
}

// fit is a Match, and how good it is.
type fit struct {
	Match
	rank  [4]int // of two fits of one name, the greater is the better; all 0 if nothing fits
	exact bool   // the name is the file's path
	sure  bool   // the name shares more with the file than a word, as a test's title might
}

func (m *Matcher) fit(name string, e ending, asPath bool) fit {
	if e.length == 0 {
		return fit{}
	}
	start := len(name) + 1 - e.length
	return fit{
		Match: Match{File: e.file, prefix: name[:start], items: m.items[e.file]},
		rank:  [4]int{oneIf(asPath), len(name), e.length, oneIf(e.whole)},
		exact: asPath && e.whole && start == 0,
		sure:  e.whole || strings.ContainsAny(name[start:], "./"),
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (m *Matcher) fitPath(name string) fit {
	paths := m.paths()
	name = Clean(name)
	if f := m.fit(name, paths.find(paths.backwards(name)), true); f.exact || !strings.HasPrefix(name, "../") {
		return f
	}
	for strings.HasPrefix(name, "../") {
		name = name[len("../"):]
	}
	return m.fit(name, paths.find(paths.backwards(name)), true)
}

func (m *Matcher) fitClass(name string) fit {
	if f := m.fitPath(name); f.rank != (fit{}).rank {
		return f
	}
	dotted := m.dotted()
	name, _, _ = strings.Cut(dots(Clean(name)), "$")
	for rest := dotted.backwards(name); rest != ""; _, rest, _ = strings.Cut(rest, ".") {
		if e := dotted.find(rest); e.length > 0 {
			return m.fit(name[:len(rest)-1], e, false)
		}
	}
	return fit{}
}

// Path implements Namer.
func (m *Matcher) Path(name string) Match { return m.fitPath(name).Match }

// Class implements Namer.
func (m *Matcher) Class(name string) Match { return m.fitClass(name).Match }
