package junit

import (
	"cmp"
	"maps"
)

// Timing is what a report says of one file.
type Timing struct {
	Seconds float64
	Failed  bool
}

func (t Timing) plus(other Timing) Timing {
	return Timing{t.Seconds + other.Seconds, t.Failed || other.Failed}
}

// Framework is what wrote a report.
type Framework string

// The frameworks whose reports say so. Any other's is "".
const (
	Go         Framework = "Go"
	Jest       Framework = "Jest"
	Mocha      Framework = "Mocha"
	Playwright Framework = "Playwright"
	Vitest     Framework = "Vitest"
)

// Report is the outcome of reading.
type Report struct {
	Files map[string]Timing
	// Cases leaves out the placeholders that stand for a skipped module or a class without tests.
	Cases int
	// Skipped and Failed are among those. A failed case has no file if the report doesn't show it.
	Skipped int
	Failed  []Case
	// Untimed are the list's items whose file the report names, though it may not say which of its cases are theirs.
	Untimed map[string]bool
	// Outside are the job's files that ran, though they aren't in the batch.
	Outside map[string]bool
	// Foreign is a sample of a name that looks like a file's, and matched none.
	Foreign   string
	Framework Framework
}

func newReport() Report {
	return Report{Files: map[string]Timing{}, Untimed: map[string]bool{}, Outside: map[string]bool{}}
}

// Names reports whether the report has the file, or the item of a list.
func (r Report) Names(file string) bool {
	_, timed := r.Files[file]
	return timed || r.Untimed[file]
}

// Add sums another report into r.
func (r *Report) Add(other Report) {
	if r.Files == nil {
		*r = newReport()
	}
	for file, timing := range other.Files {
		r.Files[file] = r.Files[file].plus(timing)
	}
	r.Skipped, r.Failed = r.Skipped+other.Skipped, append(r.Failed, other.Failed...)
	maps.Copy(r.Untimed, other.Untimed)
	maps.Copy(r.Outside, other.Outside)
	r.Cases, r.Foreign, r.Framework = r.Cases+other.Cases, cmp.Or(r.Foreign, other.Foreign), cmp.Or(r.Framework, other.Framework)
}
