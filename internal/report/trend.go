package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/history"
)

// Run is a run in a list. Its JSON names are public.
type Run struct {
	ID       int64     `json:"id"`
	Pipeline int64     `json:"pipeline"`
	Ref      string    `json:"ref,omitempty"`
	Commit   string    `json:"commit,omitempty"`
	Started  time.Time `json:"started_at"`
	State    State     `json:"state"`
	Nodes    int       `json:"nodes"`
	Files    int       `json:"files"`
	Retries  int       `json:"retried_nodes"`
	Whole    bool      `json:"whole"` // its first attempts ran everything, so that its times can be compared with others'
	Seconds  float64   `json:"seconds"`
	Busy     float64   `json:"busy_seconds"`
	Idle     float64   `json:"idle_seconds"`
}

// NewRun puts a summary in the form for a list.
func NewRun(s history.RunSummary) Run {
	return Run{
		ID: s.ID, Pipeline: s.Pipeline, Ref: s.Ref, Commit: s.Commit, Started: s.Seeded.UTC(), State: StateOf(s),
		Nodes: s.Nodes, Files: s.Files, Retries: s.Retries, Whole: s.Whole, Seconds: s.Seconds, Busy: s.Busy, Idle: s.Idle,
	}
}

// IdleShare is the part of the nodes' time in which they waited for the others.
func (r Run) IdleShare() float64 { return r.Idle / max(r.Idle+r.Busy, 1e-9) }

// Trend sums up how a job's whole runs have gone.
type Trend struct {
	Runs []Run `json:"runs"` // a sample, oldest first

	// These are medians of the latest runs, since the count of nodes last changed. They are 0 if there is no whole run.
	Seconds   float64 `json:"seconds"`
	IdleShare float64 `json:"idle_share"`

	// Before is the median time of the oldest runs, which began at Since. It is 0 if there are too few runs to compare.
	Before float64   `json:"before_seconds,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Compared is the most runs that a trend takes from each end.
const Compared = 5

// NewTrend takes a job's runs, oldest first.
func NewTrend(sample []history.RunSummary) Trend {
	t := Trend{Runs: []Run{}}
	for _, s := range sample {
		if s.Whole {
			t.Runs = append(t.Runs, NewRun(s))
		}
	}
	old, recent := t.Ends(Compared)
	for i, r := range slices.Backward(recent) {
		if r.Nodes != recent[len(recent)-1].Nodes { // times from before a change of parallel: no longer hold
			recent = recent[i+1:]
			break
		}
	}
	t.Seconds, t.IdleShare = medianOf(recent, func(r Run) float64 { return r.Seconds }), medianOf(recent, Run.IdleShare)
	if len(old) > 0 {
		t.Before, t.Since = medianOf(old, func(r Run) float64 { return r.Seconds }), old[0].Started
	}
	return t
}

// Ends picks up to the given number of the oldest runs, and as many of the latest. With fewer than four runs it has no old ones.
func (t Trend) Ends(most int) (old, recent []Run) {
	if len(t.Runs) < 4 {
		return nil, t.Runs
	}
	each := min(most, len(t.Runs)/2)
	return t.Runs[:each], t.Runs[len(t.Runs)-each:]
}

func medianOf(runs []Run, value func(Run) float64) float64 {
	values := make([]float64, len(runs))
	for i, r := range runs {
		values[i] = value(r)
	}
	return median(values)
}

// Worse reports whether the job has got slower by more than runs usually differ.
func (t Trend) Worse() bool { return t.Before > 0 && t.Seconds > 1.1*t.Before }

// Change says in a few words whether the job is getting worse.
func (t Trend) Change() string {
	when := t.Since.Format("on 2 Jan")
	if t.Before > 0 && t.Runs[len(t.Runs)-1].Started.Sub(t.Since) < 24*time.Hour {
		when += t.Since.Format(" at 15:04 UTC")
	}
	switch {
	case t.Before == 0:
		return "too few runs to tell"
	case t.Worse():
		return fmt.Sprintf("%.0f%% slower than %s", 100*(t.Seconds/t.Before-1), when)
	case t.Seconds < 0.9*t.Before:
		return fmt.Sprintf("%.0f%% faster than %s", 100*(1-t.Seconds/t.Before), when)
	}
	return "steady since " + strings.TrimPrefix(when, "on ")
}

// Points is the trend in the form that a report has.
func (t Trend) Points() []Point {
	points := slices.Grow([]Point{}, len(t.Runs))
	for _, r := range t.Runs {
		points = append(points, Point{Pipeline: r.Pipeline, Nodes: r.Nodes, Files: r.Files, Seconds: r.Seconds, Busy: r.Busy})
	}
	return points
}
