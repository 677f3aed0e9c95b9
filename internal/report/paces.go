package report

import (
	"cmp"
	"math"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/history"
)

const (
	filesPerNode = 60 // a node's longest files tell its pace well enough
	fewestFiles  = 3  // with fewer, the files may be what has become slow
	fitRounds    = 40
	plainRounds  = 5 // before outliers start to count for less
)

// measurement is one time of one file on one node of one run.
type measurement struct {
	file, node int // indexes into the fit
	log        float64
	weight     float64 // short files are timed less exactly
	trust      float64 // the weight, lowered if the fit finds this an outlier
}

// paceFit explains each measurement as the file's own time multiplied by its node's pace. In logarithms that is a sum.
// One run can't tell a slow node from slow files, so the fit also has the same files' times on the nodes of earlier runs.
type paceFit struct {
	measurements []measurement
	files        []float64
	nodes        []float64 // the run's own come first
}

// pace is a node's seconds for one second of a typical node.
type pace struct {
	measured float64
	certain  float64 // nearer to 1, by as much as noise could explain
}

// paces gives each node's pace. It reports false if too few files have been timed before.
func paces(record history.RunRecord, batches []timedBatch, timed timedFiles) ([]pace, bool) {
	all := slices.Repeat([]pace{{1, 1}}, len(record.Left))
	if len(all) == 1 {
		return all, true
	}
	fit, known := newPaceFit(record, longestFiles(record, batches, timed))
	if !known {
		return nil, false
	}
	noise := fit.solve()
	weights, files := make([]float64, len(fit.nodes)), make([]int, len(fit.nodes))
	for _, m := range fit.measurements {
		weights[m.node], files[m.node] = weights[m.node]+m.trust, files[m.node]+1
	}
	var logs []float64
	for node := range all {
		if files[node] > 0 {
			logs = append(logs, fit.nodes[node])
		}
	}
	typical := lowMedian(logs) // of two nodes, the faster
	for node := range all {
		if files[node] == 0 {
			continue
		}
		apart, doubt := fit.nodes[node]-typical, 3*noise/math.Sqrt(weights[node])
		all[node].measured = math.Exp(apart)
		if math.Abs(apart) > doubt && files[node] >= fewestFiles {
			all[node].certain = math.Exp(apart - math.Copysign(doubt, apart))
		}
	}
	return all, true
}

// nodeFile is a file's time on a node, which counts from 0.
type nodeFile struct {
	timedFile
	node int
}

// longestFiles lists each node's longest files that ran whole and passed.
func longestFiles(record history.RunRecord, batches []timedBatch, timed timedFiles) (longest []nodeFile) {
	var files []nodeFile
	for node := range record.Left {
		files = files[:0]
		for _, b := range batches {
			if b.Node-1 != node {
				continue
			}
			for _, f := range b.files {
				if f.seconds > 0 && !f.failed && timed.parts[f.index] == 1 {
					files = append(files, nodeFile{f, node})
				}
			}
		}
		// Choosing by the guess, and not by the time, keeps out the bias of picking the files that happened to be slow.
		slices.SortFunc(files, func(a, b nodeFile) int {
			return cmp.Compare(record.Assignments[b.index].Guess, record.Assignments[a.index].Guess)
		})
		longest = append(longest, files[:min(len(files), filesPerNode)]...)
	}
	return longest
}

func newPaceFit(record history.RunRecord, files []nodeFile) (fit paceFit, known bool) {
	earlier, nodes := earlierTimes(record, files)
	fit.nodes = make([]float64, nodes)
	var all []float64
	for _, f := range files {
		all = append(all, f.seconds)
	}
	usual, compared, total := median(all), 0.0, 0.0
	for i, f := range files {
		weight := f.seconds / (f.seconds + usual)
		if total += weight; len(earlier[i]) == 0 {
			continue
		}
		compared += weight
		var logs []float64
		for _, m := range earlier[i] {
			logs = append(logs, m.log)
		}
		for _, m := range append(earlier[i], measurement{node: f.node, log: math.Log(f.seconds)}) {
			m.file, m.weight, m.trust = len(fit.files), weight, weight
			fit.measurements = append(fit.measurements, m)
		}
		fit.files = append(fit.files, median(logs))
	}
	return fit, compared > total/2
}

// earlierTimes finds the files' times in earlier runs, and counts the nodes of all runs together.
// If no earlier run has any, as after timings were imported, the guesses count as the times on one more node.
func earlierTimes(record history.RunRecord, files []nodeFile) (times [][]measurement, nodes int) {
	times, nodes = make([][]measurement, len(files)), len(record.Left)
	index := make(map[balance.FileKey]int, len(files))
	for i, f := range files {
		a := record.Assignments[f.index]
		index[balance.KeyOf(a.Path)] = i
		if len(record.EarlierTimes) == 0 && hasHistory(record) && a.Guess > 0 {
			times[i] = []measurement{{node: nodes, log: math.Log(a.Guess)}}
		}
	}
	nodes++
	jobs := map[int64]int{}
	for _, earlier := range wholeFiles(record.EarlierTimes, func(key balance.FileKey) bool { _, wanted := index[key]; return wanted }) {
		if _, seen := jobs[earlier.job]; !seen {
			jobs[earlier.job], nodes = nodes, nodes+1
		}
		times[index[earlier.file]] = append(times[index[earlier.file]], measurement{node: jobs[earlier.job], log: math.Log(earlier.seconds)})
	}
	return times, nodes
}

// solve fits the nodes and the files in turn, and returns the typical size of what is left unexplained.
func (f paceFit) solve() (noise float64) {
	adjust := func(values []float64, of func(measurement) int) {
		sums, weights := make([]float64, len(values)), make([]float64, len(values))
		for _, m := range f.measurements {
			sums[of(m)], weights[of(m)] = sums[of(m)]+m.trust*f.miss(m), weights[of(m)]+m.trust
		}
		for i, weight := range weights {
			if weight > 0 {
				values[i] += sums[i] / weight
			}
		}
	}
	misses := make([]float64, len(f.measurements))
	for round := 1; round <= fitRounds; round++ {
		adjust(f.nodes, func(m measurement) int { return m.node })
		adjust(f.files, func(m measurement) int { return m.file })
		if round%plainRounds != 0 {
			continue
		}
		for i, m := range f.measurements {
			misses[i] = math.Abs(f.miss(m))
		}
		noise = max(0.01, 1.5*median(misses))
		for i, m := range f.measurements {
			outlying := f.miss(m) / (2.5 * noise)
			f.measurements[i].trust = m.weight / (1 + outlying*outlying)
		}
	}
	return noise
}

func (f paceFit) miss(m measurement) float64 { return m.log - f.files[m.file] - f.nodes[m.node] }

// median is 0 for no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// lowMedian is the lower of the two middle values, where median is their mean.
func lowMedian(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}
