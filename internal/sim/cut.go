package sim

import (
	"cmp"
	"math"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// Case is a test case, with the seconds that it takes.
type Case struct {
	Name    string
	Seconds float64
}

// CaseTimes are the seconds of cases by path and name, as a group has learned them.
type CaseTimes map[string]map[string]float64

// KeptTimes returns the times that a group would keep after a run of these cases, which are those of its long files.
func KeptTimes(cases map[string][]Case, nodes int) CaseTimes {
	run, kept := policy.Progress{Nodes: make([]policy.Node, nodes)}, CaseTimes{}
	for _, file := range cases {
		run.Work += total(file)
	}
	for path, file := range cases {
		if run.KeepsCases(0, total(file)) {
			kept[path] = make(map[string]float64, len(file))
			for _, c := range file {
				kept[path][c.Name] = c.Seconds
			}
		}
	}
	return kept
}

func total(cases []Case) (seconds float64) {
	for _, c := range cases {
		seconds += c.Seconds
	}
	return seconds
}

const (
	// A worker thinks of cutting every second. To stay quick, a simulated one ticks at most this many times in a node's share.
	tickEvery, mostTicks = 1, 300
	// It sends a heartbeat at a tick once this part of its time so far has passed since its last heartbeat, or so many seconds.
	beatPart, slowestBeat = 0.05, 5
	// Between two cases a worker thinks of cutting at most this often.
	thinkEvery = 0.05
)

// cutRun is the coordinator of a run that cuts files. It does what package balance does with its tables.
type cutRun struct {
	World
	policy   policy.Policy
	known    CaseTimes
	tick     float64 // the seconds between a node's ticks
	progress policy.Progress
	queue    []policy.File
	pieces   []piece // that are pending
	nodes    []cutNode
	outcome  Outcome
	units    []float64 // reused each time that a node thinks of cutting
}

type piece struct {
	path    string
	cases   []Case
	seconds float64 // the guess of the node that put it back
}

// Cut plays a warm queue with --cut. A file that isn't in w.Cases stays whole.
func (w World) Cut(files []policy.File, known CaseTimes, p policy.Policy) Outcome {
	p.Warm = true
	q := p.Queue(files, len(w.Nodes), policy.Overhead{}, policy.Experience{})
	r := &cutRun{World: w, policy: p, known: known, nodes: make([]cutNode, len(w.Nodes))}
	r.progress = policy.Progress{
		Nodes: make([]policy.Node, len(w.Nodes)), Work: policy.Work(files), Pending: policy.Work(files), Known: policy.KnownWork(files),
		Stride: q.Stride, Accounted: true,
	}
	var work float64
	for _, i := range q.Order {
		r.queue, work = append(r.queue, files[i]), work+w.Actual[files[i].Path]
	}
	r.tick = max(tickEvery, work/float64(len(w.Nodes))/mostTicks)
	for i, n := range w.Nodes {
		r.nodes[i] = cutNode{run: r, index: i, speed: n.Speed, next: n.Start, nextTick: math.Inf(1)}
	}
	for {
		first := &r.nodes[0]
		for i := range r.nodes {
			if r.nodes[i].due() < first.due() {
				first = &r.nodes[i]
			}
		}
		if math.IsInf(first.due(), 1) {
			return r.outcome
		}
		first.act()
	}
}

// claim hands a node the longest piece, or else files. It returns nothing if neither is pending.
func (r *cutRun) claim(node int) (batch []*part) {
	claim := r.policy.Claim(r.progress, node, math.Inf(1))
	var files []policy.File
	if share, dealt := claim.OwnShare(r.progress, node, math.Inf(1)); dealt {
		files, r.queue = share.Take(r.queue)
	}
	if len(files) == 0 && len(r.pieces) > 0 {
		p := slices.MaxFunc(r.pieces, func(a, b piece) int { return cmp.Compare(a.seconds, b.seconds) })
		i := slices.IndexFunc(r.pieces, func(other piece) bool { return other.seconds == p.seconds })
		r.pieces, r.progress.Nodes[node].Joined = slices.Delete(r.pieces, i, i+1), true
		return []*part{{path: p.path, cases: p.cases, guess: p.seconds, isPiece: true, cut: true}}
	}
	if len(files) == 0 {
		files, r.queue = claim.Take(r.queue)
	}
	if len(files) == 0 {
		return nil
	}
	blind := r.progress.Known == 0 && !slices.ContainsFunc(r.progress.Nodes, func(n policy.Node) bool { return n.Batches > 0 })
	for _, f := range inRunningOrder(files) {
		cases := r.Cases[f.Path]
		if len(cases) == 0 {
			cases = []Case{{Seconds: r.Actual[f.Path]}}
		}
		batch = append(batch, &part{path: f.Path, cases: cases, guess: f.Seconds * claim.Pace, blind: blind})
	}
	n := &r.progress.Nodes[node]
	n.Joined, n.Running = true, policy.Work(files)
	r.progress.Pending = max(0, r.progress.Pending-n.Running)
	return batch
}

// finish notes a batch's end. One that ran only a part of a file says nothing of the node's pace.
func (r *cutRun) finish(node int, now, took float64, partial bool) {
	n := &r.progress.Nodes[node]
	if n.Note(true, took, took); !partial {
		n.Add(n.Running, took, took)
	}
	n.Running = 0
	r.outcome.End, r.outcome.Batches = max(r.outcome.End, now), r.outcome.Batches+1
}

func (r *cutRun) outlook(node int, now float64) run.Outlook {
	var others float64
	for _, p := range r.pieces {
		others += p.seconds
	}
	for i := range r.nodes {
		if i != node {
			others += max(0, r.nodes[i].heldUntil-now)
		}
	}
	return r.progress.Outlook(node, others)
}

// shouldWait reports whether a node with nothing to do stays, since another could still put something back.
func (r *cutRun) shouldWait() bool {
	return slices.ContainsFunc(r.nodes, func(n cutNode) bool { return n.mayCut })
}
