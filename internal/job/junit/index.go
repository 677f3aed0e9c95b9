package junit

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// index finds files by how their keys end. It holds the keys backwards and sorted, so a search
// reads a name once, from its end, and stops at the first segment that no key shares.
type index struct {
	separator byte
	entries   []entry
}

type entry struct{ key, file string }

func newIndex(separator byte, files []string, key func(file string) string) index {
	x := index{separator, make([]entry, len(files))}
	for i, file := range files {
		x.entries[i] = entry{x.backwards(key(file)), file}
	}
	slices.SortFunc(x.entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	return x
}

// backwards reverses a name's bytes, and ends it with the separator.
func (x index) backwards(name string) string {
	text := []byte(name)
	slices.Reverse(text)
	return string(append(text, x.separator))
}

// ending is how much of a name fits a key.
type ending struct {
	file   string // empty if none or several fit
	length int    // with a separator; 0 if none fits
	whole  bool   // it is all of the key
}

// find takes a name that is written backwards. It prefers the key that equals the name,
// then those that end in the name, and then the longest key that the name ends in.
func (x index) find(name string) (best ending) {
	fitting := x.entries
	for from := 0; from < len(name); {
		to := from + strings.IndexByte(name[from:], x.separator) + 1
		segment := name[from:to]
		fitting = fitting[sort.Search(len(fitting), func(i int) bool { return fitting[i].key[from:] >= segment }):]
		fitting = fitting[:sort.Search(len(fitting), func(i int) bool { return !strings.HasPrefix(fitting[i].key[from:], segment) })]
		if len(fitting) == 0 {
			break
		}
		if whole := len(fitting[0].key) == to; whole || to == len(name) {
			best = ending{length: to, whole: whole}
			if len(fitting) == 1 || whole && len(fitting[1].key) > to {
				best.file = fitting[0].file
			}
		}
		from = to
	}
	return best
}
