package report

import (
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
)

// timedBatch is a batch that has ended, with what was measured of its files.
type timedBatch struct {
	balance.BatchRecord
	files    []timedFile
	reported float64 // the sum of their seconds
	// explained says that the measurements cover the batch. A report may leave out a file without tests, but after a failure it may also leave out files that didn't run.
	explained bool
}

type timedFile struct {
	path           string
	node           int
	guess, seconds float64 // the seconds are 0 if it wasn't timed
	failed         bool
}

// rest is the time that the measurements leave out.
func (b timedBatch) rest() float64 { return max(0, *b.Took-b.reported) }

// timedBatches has one attempt at each batch that has ended: the first whose measurements cover it, or else the last.
func timedBatches(run balance.RunRecord) (batches []timedBatch) {
	type attemptAt struct {
		batchName
		job int64
	}
	times, files := map[attemptAt]balance.FileTimes{}, map[batchName][]timedFile{}
	for _, t := range run.Times {
		times[attemptAt{batchName{t.Node, t.Batch}, t.Job}] = t
	}
	for _, a := range run.Assignments {
		files[batchName{a.Node, a.Batch}] = append(files[batchName{a.Node, a.Batch}], timedFile{path: a.Path, node: a.Node, guess: a.Guess})
	}
	for _, p := range run.Pieces {
		files[batchName{p.Node, p.Batch}] = []timedFile{{path: p.Path, node: p.Node}}
	}
	places := map[batchName]int{}
	for _, b := range run.Batches {
		name := batchName{b.Node, b.Number}
		switch place, seen := places[name]; {
		case b.Took == nil:
		case !seen:
			places[name], batches = len(batches), append(batches, measure(b, files[name], times[attemptAt{name, b.Job}]))
		case !batches[place].explained:
			batches[place] = measure(b, files[name], times[attemptAt{name, b.Job}])
		}
	}
	return batches
}

func measure(b balance.BatchRecord, files []timedFile, t balance.FileTimes) timedBatch {
	seconds := make(map[balance.FileKey]float64, len(t.Files))
	for i, file := range t.Files {
		seconds[file] = float64(t.Seconds[i])
	}
	timed, named := timedBatch{BatchRecord: b, files: slices.Clone(files)}, 0
	for i, f := range files {
		key := balance.KeyOf(f.path)
		if took, found := seconds[key]; found {
			timed.files[i].seconds, timed.files[i].failed = took, slices.Contains(t.Failed, key)
			timed.reported, named = timed.reported+took, named+1
		}
	}
	timed.explained = named == len(files) || named > 0 && *b.ExitCode == 0
	return timed
}

// wholeFile is the time of a file that ran once in a run, in one batch, and passed.
type wholeFile struct {
	run, job int64
	file     balance.FileKey
	seconds  float64
}

// wholeFiles picks those of the wanted files from the times of several runs.
func wholeFiles(times []balance.FileTimes, wanted func(balance.FileKey) bool) (files []wholeFile) {
	type fileInRun struct {
		run  int64
		file balance.FileKey
	}
	count := map[fileInRun]int{}
	for _, t := range times {
		for i, file := range t.Files {
			if wanted(file) {
				count[fileInRun{t.Run, file}]++
				if t.Seconds[i] > 0 && !slices.Contains(t.Failed, file) {
					files = append(files, wholeFile{t.Run, t.Job, file, float64(t.Seconds[i])})
				}
			}
		}
	}
	return slices.DeleteFunc(files, func(f wholeFile) bool { return count[fileInRun{f.run, f.file}] > 1 })
}
