// Package report shows people where a pipeline's time went: in a terminal, as JSON, and as a page.
package report

import (
	"cmp"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

// Report is a pipeline. Its JSON names are public. All times are seconds.
type Report struct {
	Pipeline int64   `json:"pipeline"`
	Groups   []Group `json:"groups"`
}

// Group is one run. Its totals are of the nodes' first attempts.
type Group struct {
	Project       int64        `json:"project"`
	Name          string       `json:"name"`
	Mode          balance.Mode `json:"mode"`
	Nodes         int          `json:"nodes"`
	Files         int          `json:"files"`
	NewFiles      int          `json:"new_files"`
	Pending       int          `json:"pending_files"`
	Cut           bool         `json:"cut,omitempty"` // its nodes could put cases back
	Pieces        int          `json:"pieces,omitempty"`
	PendingPieces int          `json:"pending_pieces,omitempty"`
	Finished      bool         `json:"finished"` // every node has left

	Seconds  float64   `json:"seconds"`
	Busy     float64   `json:"busy_seconds"`
	Idle     float64   `json:"idle_seconds"` // between each node's end and the last node's, and while nodes waited for pieces
	Startup  float64   `json:"startup_seconds"`
	Warm     bool      `json:"warm,omitempty"` // each node paid the start-up once
	Attempts []Attempt `json:"attempts"`

	ByCount float64     `json:"by_count_seconds,omitempty"` // estimated, once the run has finished
	Uncut   float64     `json:"uncut_seconds,omitempty"`    // the same, for whole files in a run that had pieces
	Floor   []sim.Giant `json:"floor"`
	Advice  []string    `json:"advice"`
	Trend   []Point     `json:"trend"`
}

// Attempt is one job. A node that hasn't had a batch has one with no job.
type Attempt struct {
	Node     int     `json:"node"`
	Job      int64   `json:"job,omitempty"`
	Retry    bool    `json:"retry"`
	Left     bool    `json:"left,omitempty"` // it had no batch, and has left the run
	Files    int     `json:"files"`          // these two leave out what was carried over
	Pieces   int     `json:"pieces,omitempty"`
	Expected float64 `json:"expected_seconds"`
	Seconds  float64 `json:"seconds"`
	Idle     float64 `json:"idle_seconds"`
	Batches  []Batch `json:"batches"`
}

// State is how a batch stands.
type State string

// The states.
const (
	Passed  State = "passed"
	Failed  State = "failed"
	Running State = "running"
	Lost    State = "lost" // its job ended, or was replaced, without a word
)

// Batch is a bar of the timeline.
type Batch struct {
	Number   int     `json:"number"`
	Files    int     `json:"files"`
	Start    float64 `json:"start_seconds"`    // from the run's first batch, or a retry's own
	Expected float64 `json:"expected_seconds"` // without what it put back
	Seconds  float64 `json:"seconds"`          // so far, if it is running; as expected, if it is lost
	State    State   `json:"state"`
	ExitCode *int    `json:"exit_code,omitempty"`

	Piece  *Piece  `json:"piece,omitempty"`          // if it is one; it then has no files
	Waited float64 `json:"waited_seconds,omitempty"` // that its node was idle before a piece
	// CarriedOver says that it didn't run, since an earlier attempt had passed it.
	CarriedOver bool `json:"carried_over,omitempty"`
}

// Piece is cases of a file that a node put back.
type Piece struct {
	File  string `json:"file"`
	Cases int    `json:"cases"` // that ran in this batch
}

// batchName names a batch, whichever attempt ran it.
type batchName struct{ node, number int }

// Point is an earlier run of the group, or this one.
type Point struct {
	Pipeline int64   `json:"pipeline"`
	Nodes    int     `json:"nodes"`
	Files    int     `json:"files"`
	Seconds  float64 `json:"seconds"`
	Busy     float64 `json:"busy_seconds"`
}

// New works out a pipeline's report.
func New(pipeline int64, runs []balance.RunRecord) Report {
	r := Report{Pipeline: pipeline}
	for _, run := range runs {
		g := Group{
			Project: run.Project, Name: run.Group, Mode: run.Mode, Nodes: len(run.Left), Files: len(run.Assignments), NewFiles: run.NewFiles,
			Finished: !slices.Contains(run.Left, false), Startup: run.Startup, Warm: run.Warm,
			Cut: run.Cut, Pieces: len(run.Pieces), Attempts: attempts(run), Advice: []string{}, Trend: []Point{},
		}
		for _, a := range run.Assignments {
			if a.Node == 0 {
				g.Pending++
			}
		}
		for _, p := range run.Pieces {
			if p.Node == 0 {
				g.PendingPieces++
			}
		}
		for _, p := range run.Trend {
			g.Trend = append(g.Trend, Point(p))
		}
		g.total()
		g.advise(run)
		r.Groups = append(r.Groups, g)
	}
	return r
}

func attempts(run balance.RunRecord) (all []Attempt) {
	first := run.Read
	for _, b := range run.Batches {
		if b.Started.Before(first) {
			first = b.Started
		}
	}
	putBack := map[batchName]float64{}
	for _, p := range run.Pieces {
		putBack[batchName{p.FromNode, p.FromBatch}] += p.Guess
	}
	var zero time.Time
	for i, b := range run.Batches {
		if i == 0 || b.Job != run.Batches[i-1].Job || b.Node != run.Batches[i-1].Node {
			retry := i > 0 && b.Node == run.Batches[i-1].Node
			if zero = first; retry {
				zero = b.Started // it may be days later
			}
			all = append(all, Attempt{Node: b.Node, Job: b.Job, Retry: retry})
		}
		latest := !run.Left[b.Node-1] && (i+1 == len(run.Batches) || run.Batches[i+1].Node != b.Node)
		bar := Batch{Number: b.Number, Files: b.Files, Start: b.Started.Sub(zero).Seconds(), ExitCode: b.ExitCode, CarriedOver: b.CarriedOver(), Piece: pieceOf(run, b)}
		b.Expected = max(0, b.Expected-putBack[batchName{b.Node, b.Number}])
		bar.Expected = b.Expected
		bar.Seconds, bar.State = outcome(b, latest, run.Read)
		all[len(all)-1].add(bar)
	}
	for i, left := range run.Left {
		if !slices.ContainsFunc(all, func(a Attempt) bool { return a.Node == i+1 }) {
			all = append(all, Attempt{Node: i + 1, Left: left, Batches: []Batch{}})
		}
	}
	slices.SortStableFunc(all, func(a, b Attempt) int { return cmp.Compare(a.Node, b.Node) })
	return all
}

func pieceOf(run balance.RunRecord, b balance.BatchRecord) *Piece {
	if b.Files > 0 {
		return nil
	}
	for _, s := range run.SelectionsOf(b.Node, b.Number) {
		return &Piece{File: s.File, Cases: len(s.Only)}
	}
	return nil
}

func (a *Attempt) add(b Batch) {
	if b.Piece != nil && !a.Retry && len(a.Batches) > 0 {
		b.Waited = max(0, b.Start-a.End())
	}
	a.Batches, a.Expected, a.Seconds, a.Idle = append(a.Batches, b), a.Expected+b.Expected, a.Seconds+b.Seconds, a.Idle+b.Waited
	switch {
	case b.CarriedOver:
	case b.Piece != nil:
		a.Pieces++
	default:
		a.Files += b.Files
	}
}

// outcome takes a node's latest batch to be running until it is far overdue: a killed job reports nothing.
func outcome(b balance.BatchRecord, latest bool, now time.Time) (float64, State) {
	switch age := now.Sub(b.Started).Seconds(); {
	case b.Took != nil && *b.ExitCode == 0:
		return *b.Took, Passed
	case b.Took != nil:
		return *b.Took, Failed
	case latest && age < max(3600, 5*b.Expected):
		return age, Running
	}
	return b.Expected, Lost
}

// End is when the attempt's last batch ended, on the timeline.
func (a Attempt) End() float64 {
	if len(a.Batches) == 0 {
		return 0
	}
	last := a.Batches[len(a.Batches)-1]
	return last.Start + last.Seconds
}

// IdleAtEnd is the part of the idle time that follows the last batch.
func (a Attempt) IdleAtEnd() float64 {
	idle := a.Idle
	for _, b := range a.Batches {
		idle -= b.Waited
	}
	return max(0, idle)
}

// Ran leaves out the batches that were carried over.
func (a Attempt) Ran() []Batch {
	return slices.DeleteFunc(slices.Clone(a.Batches), func(b Batch) bool { return b.CarriedOver })
}

func (g *Group) total() {
	for _, a := range g.Attempts {
		if !a.Retry {
			g.Seconds, g.Busy = max(g.Seconds, a.End()), g.Busy+a.Seconds
		}
	}
	for i, a := range g.Attempts {
		if !a.Retry && len(a.Batches) > 0 && a.Batches[len(a.Batches)-1].State != Running {
			g.Attempts[i].Idle += g.Seconds - a.End()
		}
		g.Idle += g.Attempts[i].Idle
	}
}

// Span is the length of the timeline.
func (g Group) Span() float64 {
	span := 1e-3
	for _, a := range g.Attempts {
		span = max(span, a.End())
	}
	return span
}
