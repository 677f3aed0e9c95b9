package gitfiles

import (
	"slices"
	"sort"
	"strings"
)

// index holds tracked paths in bytewise order, each once.
type index []indexEntry

type indexEntry struct {
	path         string // from the top; it ends in a slash for a folder that a sparse index leaves out
	object       []byte
	mode, size   uint32
	stage        uint8 // 0, or in a conflict 1 for the base, 2 for our side and 3 for theirs
	skipWorktree bool
}

// isSubmodule is false for a nil entry.
func (e *indexEntry) isSubmodule() bool { return e != nil && e.mode&modeType == modeSubmodule }

// from drops the entries that sort before path.
func (x index) from(path string) index {
	return x[sort.Search(len(x), func(i int) bool { return x[i].path >= path }):]
}

// find returns nil if the path isn't tracked.
func (x index) find(path string) *indexEntry {
	if x = x.from(path); len(x) > 0 && x[0].path == path {
		return &x[0]
	}
	return nil
}

// under returns the entries under a folder, whose path ends in a slash.
func (x index) under(folder string) index {
	x = x.from(folder)
	return x[:sort.Search(len(x), func(i int) bool { return !strings.HasPrefix(x[i].path, folder) })]
}

// names returns the files and folders directly in a folder. All the entries must be under that folder.
func (x index) names(folder string) []string {
	var names []string
	for _, e := range x {
		name, _, _ := strings.Cut(e.path[len(folder):], "/")
		if name != "" && (len(names) == 0 || names[len(names)-1] != name) {
			names = append(names, name)
		}
	}
	// In a conflict, a name can be both a file and a folder, as in "a", "a.txt" and "a/b".
	slices.Sort(names)
	return slices.Compact(names)
}
