package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// A shape makes up a suite unlike the real ones.
type shape struct {
	files   int
	median  float64 // seconds
	skew    float64 // the standard deviation of the logarithm of the files' times, half of it by folder
	drift   float64 // the same, of a file's time between revisions
	renewed float64 // the fraction of files that each revision replaces
	slow    float64 // if not 0, each revision's new files in one folder take this many times as long
	seed    uint64
}

var shapes = map[string]shape{
	"alike":   {files: 400, median: 8, skew: 0.2, drift: 0.1, renewed: 0.02},
	"few":     {files: 60, median: 40, skew: 0.8, drift: 0.15, renewed: 0.05},
	"many":    {files: 4000, median: 1.5, skew: 1.6, drift: 0.2, renewed: 0.02},
	"skewed":  {files: 600, median: 0.7, skew: 2, drift: 0.2, renewed: 0.05},
	"noisy":   {files: 500, median: 5, skew: 1.2, drift: 0.5, renewed: 0.03},
	"steady":  {files: 800, median: 2, skew: 1.3, drift: 0.03, renewed: 0},
	"growing": {files: 500, median: 4, skew: 1.3, drift: 0.15, renewed: 0.25},

	"new":       {files: 1000, median: 0.6, skew: 1, drift: 0.15, renewed: 0.7, slow: 20, seed: 1},
	"newer":     {files: 600, median: 1, skew: 1.2, drift: 0.15, renewed: 0.9, slow: 15, seed: 2},
	"newest":    {files: 400, median: 2, skew: 0.8, drift: 0.15, renewed: 0.97, slow: 30, seed: 3},
	"new-small": {files: 200, median: 3, skew: 0.6, drift: 0.1, renewed: 0.8, slow: 10, seed: 4},
}

func (s shape) revisions() (all []map[string]float64) {
	const folders = 20
	rng := rand.New(rand.NewPCG(3, 3+s.seed))
	vary := func(by float64) float64 { return math.Exp(by * rng.NormFloat64()) }
	var medians [folders]float64
	for i := range medians {
		medians[i] = s.median * vary(s.skew/math.Sqrt2)
	}
	paths, usual := make([]string, s.files), make([]float64, s.files)
	for revision := range 6 {
		seconds := map[string]float64{}
		for i := range paths {
			if revision == 0 || rng.Float64() < s.renewed {
				folder := rng.IntN(folders)
				paths[i], usual[i] = fmt.Sprintf("%d/%d-%d", folder, revision, i), medians[folder]*vary(s.skew/math.Sqrt2)
				if folder == revision {
					usual[i] *= max(1, s.slow)
				}
			}
			seconds[paths[i]] = usual[i] * vary(s.drift/math.Sqrt2)
		}
		all = append(all, seconds)
	}
	return all
}
