package junit

import (
	"path"
	"strings"
)

// Matcher finds the file that a name in a report means. A name may be relative,
// absolute, backslashed, dotted, or relative to another folder.
type Matcher struct {
	paths  index // by path
	dotted index // by path without its extension, with dots for slashes, in lower case as PHP's namespaces need
}

// index maps whole keys, and their endings, to files. An empty value marks an ambiguous key.
type index struct {
	separator      string
	whole, endings map[string]string
}

func newIndex(separator string) index {
	return index{separator, map[string]string{}, map[string]string{}}
}

func (x index) add(key, file string) {
	for to, more := x.whole, true; more; to = x.endings {
		if other, taken := to[key]; taken && other != file {
			to[key] = ""
		} else {
			to[key] = file
		}
		_, key, more = strings.Cut(key, x.separator)
	}
}

// find tries the name itself, then as the ending of a file, then its own endings as whole files.
func (x index) find(name string) (file string, found bool) {
	if file, found = x.whole[name]; found {
		return file, true
	}
	if file, found = x.endings[name]; found {
		return file, true
	}
	for more := true; more && !found; file, found = x.whole[name] {
		_, name, more = strings.Cut(name, x.separator)
	}
	return file, found
}

// NewMatcher matches against the given files, or other items such as Go packages.
func NewMatcher(files []string) *Matcher {
	m := &Matcher{newIndex("/"), newIndex(".")}
	for _, file := range files {
		clean := Clean(file)
		m.paths.add(clean, file)
		m.dotted.add(dots(strings.TrimSuffix(clean, path.Ext(clean))), file)
	}
	return m
}

// Clean spells a path with forward slashes and no leading "./".
func Clean(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

func dots(name string) string { return strings.ToLower(strings.ReplaceAll(name, "/", ".")) }

func (m *Matcher) findPath(name string) (string, bool) {
	for name = Clean(name); ; name = name[len("../"):] {
		if file, found := m.paths.find(name); found || !strings.HasPrefix(name, "../") {
			return file, found
		}
	}
}

// Path matches a name that is a path. It returns "" if none or several files fit.
func (m *Matcher) Path(name string) string {
	file, _ := m.findPath(name)
	return file
}

// Class matches a class name: a path, or a dotted module followed by any nested classes.
func (m *Matcher) Class(name string) string {
	if file, found := m.findPath(name); found {
		return file
	}
	name, _, _ = strings.Cut(dots(Clean(name)), "$")
	for {
		if file, found := m.dotted.find(name); found {
			return file
		}
		dot := strings.LastIndexByte(name, '.')
		if dot < 0 {
			return ""
		}
		name = name[:dot]
	}
}
