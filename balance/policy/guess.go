// Package policy decides which files a node gets. It is pure: the driver and
// the simulator feed it the same data and get the same answers.
//
// All times are seconds. "Work" is a sum of guesses, which become seconds on a
// given node when multiplied by that node's pace.
package policy

import (
	"maps"
	"path"
	"strings"
)

// File is a test file, or any other item of a list.
type File struct {
	Path string
	Size int64 // bytes; 0 if unknown
	Blob int64 // a fingerprint of the content; 0 if unknown

	Failed bool // in the last run of the same ref; only LikelyFailuresFirst needs it

	Seconds   float64 // set by Guess, and raised by Credit
	Hidden    float64 // set by Guess and Credit: as in Timing
	New       bool    // set by Guess: Seconds doesn't come from the file's own history
	Accounted bool    // set by Guess: as in Timing
	Changed   bool    // set by Guess: its content isn't what its history was measured on
	MovedFrom string  // set by Guess: the path whose history the file took over
	Priority  float32 // set by Order or Queue
}

// shortest keeps every file's weight above zero, so that instant files are still dealt out evenly.
const shortest = 1e-4

// Guess gives each file an expected duration: its own history, the history of
// the path that it moved from, or what its neighbours take for their size.
func Guess(files []File, history map[string]Timing) {
	fresh := 0
	for i := range files {
		timing, known := history[files[i].Path]
		files[i].Seconds, files[i].Hidden, files[i].New = max(timing.Seconds, shortest), timing.Hidden, !known
		files[i].Accounted, files[i].Changed = timing.Accounted, files[i].differsFrom(timing)
		if !known {
			fresh++
		}
	}
	if fresh > 0 {
		followMoves(files, history)
		guessByFolder(files)
	}
}

func (f File) differsFrom(t Timing) bool { return f.Blob != 0 && t.Blob != 0 && f.Blob != t.Blob }

// followMoves pairs new paths with vanished ones: by content, then by the
// longest ending of the path that only one of each has. Another job's files
// haven't vanished, so they count only if the content is the same.
func followMoves(files []File, history map[string]Timing) {
	vanished := make(map[string]Timing, len(history))
	for name, timing := range history {
		vanished[name] = timing
	}
	for _, f := range files {
		delete(vanished, f.Path)
	}
	pairBy(files, vanished, func(_ string, blob int64) int64 { return blob })
	maps.DeleteFunc(vanished, func(_ string, timing Timing) bool { return timing.Foreign })
	for parts := 4; parts > 0; parts-- {
		pairBy(files, vanished, func(name string, _ int64) string { return ending(name, parts) })
	}
}

// pairBy ignores the zero key, and any key that two files or two vanished paths share.
func pairBy[K comparable](files []File, vanished map[string]Timing, key func(name string, blob int64) K) {
	var none K
	from, to := map[K][]string{}, map[K][]*File{}
	for name, timing := range vanished {
		k := key(name, timing.Blob)
		from[k] = append(from[k], name)
	}
	for i := range files {
		if k := key(files[i].Path, files[i].Blob); files[i].New && k != none && len(from[k]) == 1 {
			to[k] = append(to[k], &files[i])
		}
	}
	for k, candidates := range to {
		if len(candidates) == 1 {
			f, old := candidates[0], from[k][0]
			f.Seconds, f.Hidden, f.New, f.MovedFrom = max(vanished[old].Seconds, shortest), vanished[old].Hidden, false, old
			f.Accounted, f.Changed = vanished[old].Accounted, f.differsFrom(vanished[old])
			delete(vanished, old)
		}
	}
}

func ending(name string, parts int) string {
	all := strings.Split(name, "/")
	return strings.Join(all[max(0, len(all)-parts):], "/")
}

// guessByFolder prices a new file at its folder's seconds per byte. A folder
// with few known files leans on its parent. With no history at all, a file of
// average size counts as one second.
func guessByFolder(files []File) {
	const parentWeight = 2 // in files of average size

	weight := relativeSize(files)
	type sum struct{ seconds, weight float64 }
	known := map[string]sum{}
	for _, f := range files {
		if f.New {
			continue
		}
		for dir := f.Path; dir != ""; {
			dir = parent(dir)
			known[dir] = sum{known[dir].seconds + f.Seconds, known[dir].weight + weight(f)}
		}
	}
	var rate func(dir string) float64
	rate = func(dir string) float64 {
		s := known[dir]
		switch {
		case dir != "":
			return (s.seconds + parentWeight*rate(parent(dir))) / (s.weight + parentWeight)
		case s.weight == 0:
			return 1
		default:
			return s.seconds / s.weight
		}
	}
	for i, f := range files {
		if f.New {
			files[i].Seconds = max(rate(parent(f.Path))*weight(f), shortest)
		}
	}
}

func parent(name string) string {
	dir, _ := path.Split(name)
	return strings.TrimSuffix(dir, "/")
}

func relativeSize(files []File) func(File) float64 {
	var bytes, count float64
	for _, f := range files {
		if f.Size > 0 {
			bytes, count = bytes+float64(f.Size), count+1
		}
	}
	return func(f File) float64 {
		if f.Size == 0 {
			return 1
		}
		return float64(f.Size) / (bytes / count)
	}
}

// Work sums the files' guesses.
func Work(files []File) (sum float64) {
	for _, f := range files {
		sum += f.Seconds
	}
	return sum
}

// KnownWork sums the guesses of the files that have history.
func KnownWork(files []File) (sum float64) {
	for _, f := range files {
		if !f.New {
			sum += f.Seconds
		}
	}
	return sum
}

// Paths lists the files' names.
func Paths(files []File) []string {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.Path
	}
	return names
}
