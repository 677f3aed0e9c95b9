package summary

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// Remarks collects what a node's slots have to say besides the results of their tests, so that each thing is said once.
// The zero value is ready to use.
type Remarks struct {
	mu       sync.Mutex
	seen     map[string]bool
	sections int
	faults   []error
	notes    []string
	ignored  []string
	putBack  map[string][]string // cases, by file
}

// First reports whether this is the first call with the given key.
func (r *Remarks) First(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.first(key)
}

func (r *Remarks) first(key string) bool {
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	seen := r.seen[key]
	r.seen[key] = true
	return !seen
}

// NextSection numbers a section of the log, from 1.
func (r *Remarks) NextSection() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sections++
	return r.sections
}

// Fault keeps a reason for the job to be red that isn't a failed case.
func (r *Remarks) Fault(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.first("fault: " + err.Error()) {
		r.faults = append(r.faults, err)
	}
}

// Faults joins all of them.
func (r *Remarks) Faults() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.faults...)
}

// Note keeps a message for the end of the log, where people look.
func (r *Remarks) Note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if note := fmt.Sprintf(format, args...); r.first("note: " + note) {
		r.notes = append(r.notes, note)
	}
}

// Ignored notes a listed file that the framework's configuration leaves out.
func (r *Remarks) Ignored(file string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ignored = append(r.ignored, file)
}

// PutBack notes a piece that the node has given away.
func (r *Remarks) PutBack(p run.Piece) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.putBack == nil {
		r.putBack = map[string][]string{}
	}
	r.putBack[p.File] = append(r.putBack[p.File], p.Cases...)
}

// Say writes all but the faults.
func (r *Remarks) Say(log joblog.Log, framework string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.ignored) > 0 {
		log.Say("%s leaves out %s, as it does in a plain run: %s", framework, human.Count(len(r.ignored), "listed file"), human.Some(r.ignored))
	}
	for _, file := range slices.Sorted(maps.Keys(r.putBack)) {
		distinct := slices.Compact(slices.Sorted(slices.Values(r.putBack[file]))) // a piece may have come back, and been cut again
		log.Say("put back %s of %s, for other nodes to share", human.Count(len(distinct), "case"), file)
	}
	for _, note := range r.notes {
		log.Say("%s", note)
	}
}
