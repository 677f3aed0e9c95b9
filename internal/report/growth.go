package report

import (
	"cmp"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/history"
)

const (
	shownFiles = 15
	// A file has grown if it takes this many times as long as it did, and that adds this part of a node's share.
	grownBy, grownShare = 1.25, 0.005
)

// FileTrend is what a file takes now, and what it took before.
type FileTrend struct {
	Path    string  `json:"path"`
	Seconds float64 `json:"seconds"`
	Before  float64 `json:"before_seconds,omitempty"` // 0 if it isn't known
}

// FileTrends are a job's slowest files, and those that have grown most.
type FileTrends struct {
	Slowest []FileTrend `json:"slowest_files"`
	Grown   []FileTrend `json:"grown_files"`
}

// NewFileTrends compares the files of a run in the times of a few recent runs and of a few old ones. A file counts as grown only
// if most recent times are above most old ones, and there are two of each at least, since one slow time may be a slow node's.
func NewFileTrends(latest history.RunRecord, recent, old []history.FileTimes) FileTrends {
	now, before := timesByFile(recent), timesByFile(old)
	var files, grown []FileTrend
	var share float64
	for _, a := range latest.Assignments {
		key := balance.KeyOf(a.Path)
		if len(now[key]) == 0 {
			continue
		}
		f := FileTrend{Path: a.Path, Seconds: median(now[key]), Before: median(before[key])}
		files, share = append(files, f), share+f.Seconds/float64(len(latest.Left))
		if n, b := now[key], before[key]; len(n) > 1 && len(b) > 1 && n[(len(n)-1)/2] >= grownBy*b[len(b)/2] {
			grown = append(grown, f)
		}
	}
	grown = slices.DeleteFunc(grown, func(f FileTrend) bool { return f.Seconds-f.Before < grownShare*share })
	return FileTrends{
		Slowest: top(files, func(f FileTrend) float64 { return f.Seconds }),
		Grown:   top(grown, func(f FileTrend) float64 { return f.Seconds - f.Before }),
	}
}

// timesByFile has each file's time in each run, in rising order. That is the sum of its parts, each as first measured.
func timesByFile(times []history.FileTimes) map[balance.FileKey][]float64 {
	byFile := map[balance.FileKey][]float64{}
	for len(times) > 0 {
		end := slices.IndexFunc(times, func(t history.FileTimes) bool { return t.Run != times[0].Run })
		if end < 0 {
			end = len(times)
		}
		sums, seen := map[balance.FileKey]float64{}, map[batchName]bool{}
		for _, t := range times[:end] {
			if name := (batchName{t.Node, t.Batch}); !seen[name] {
				seen[name] = true
				for i, file := range t.Files {
					sums[file] += float64(t.Seconds[i])
				}
			}
		}
		for file, seconds := range sums {
			place, _ := slices.BinarySearch(byFile[file], seconds)
			byFile[file] = slices.Insert(byFile[file], place, seconds)
		}
		times = times[end:]
	}
	return byFile
}

func top(files []FileTrend, by func(FileTrend) float64) []FileTrend {
	slices.SortFunc(files, func(a, b FileTrend) int { return cmp.Or(cmp.Compare(by(b), by(a)), cmp.Compare(a.Path, b.Path)) })
	return append([]FileTrend{}, files[:min(len(files), shownFiles)]...)
}
