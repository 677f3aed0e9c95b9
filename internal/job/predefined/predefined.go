// Package predefined works out a job's place and deadline from GitLab's predefined
// variables. The driver has those from the runner, and a worker from its environment.
package predefined

import (
	"fmt"
	"strings"
	"time"
)

// Place is a job's node in its group.
type Place struct {
	Group       string // the job's name without " i/N"
	Node, Nodes int    // 1 of 1 unless the job is one of parallel: N
	InMatrix    bool
}

// PlaceOf takes CI_JOB_NAME, CI_NODE_INDEX and CI_NODE_TOTAL. A matrix job has an index too, but its name doesn't end in it.
func PlaceOf(name string, index, total int) Place {
	if group, found := strings.CutSuffix(name, fmt.Sprintf(" %d/%d", index, total)); found && 1 <= index && index <= total {
		return Place{Group: group, Node: index, Nodes: total}
	}
	return Place{Group: name, Node: 1, Nodes: 1, InMatrix: index > 0 && total > 1}
}

// Limits are the times that a job has. A limit of zero is none.
type Limits struct {
	JobBegan, ScriptBegan time.Time
	Job                   time.Duration
	Script                string // RUNNER_SCRIPT_TIMEOUT
}

// Deadline is when the job's tests should have ended, or zero for never. It leaves a tenth of the time for after_script and uploads.
func (l Limits) Deadline() (at time.Time) {
	if l.Job > 0 {
		at = l.JobBegan.Add(l.Job / 10 * 9)
	}
	if limit, err := time.ParseDuration(l.Script); err == nil && limit > 0 {
		if own := l.ScriptBegan.Add(limit / 10 * 9); at.IsZero() || own.Before(at) {
			at = own
		}
	}
	return at
}
