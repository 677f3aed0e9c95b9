// Package sim plays a suite on imaginary nodes, with the driver's own policy.
package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Node is an imaginary node.
type Node struct {
	Start float64 // seconds after the pipeline's start
	Speed float64 // 1 is usual
	// Startup, unless it is 0, is the seconds that a start-up takes on this node, in place of the world's at the node's speed.
	Startup float64
}

// Fleet describes how nodes differ.
type Fleet struct {
	Spread  float64 // the standard deviation of the logarithm of their speeds
	Stagger float64 // the latest start, in seconds
}

// Draw picks nodes from the fleet.
func (f Fleet) Draw(rng *rand.Rand, count int) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = Node{Start: rng.Float64() * f.Stagger, Speed: math.Exp(rng.NormFloat64() * f.Spread)}
	}
	return nodes
}

// World is the truth, of which a policy sees only its guesses and what has finished.
type World struct {
	Actual  map[string]float64 // each file's seconds, as a report gives them
	Hidden  map[string]float64 // and those that it leaves out
	Nodes   []Node
	Startup float64
	Call    float64 // the seconds that a warm process waits for its next batch; 0 for usualCall
	Workers int     // how many of a batch's files run at a time, as in Jest; 0 counts as 1

	// These are for a run that cuts.
	Cases map[string][]Case // by path, in running order; they add up to Actual
	Load  float64           // the seconds that it takes to load a file again, for a piece
}

// Outcome is how a run went.
type Outcome struct {
	End           float64 // when the last node ended
	Busy          float64 // the sum of the nodes' running times
	Batches       int
	Cases, Pieces int // that ran, and that were put back, in a run that cuts
	Experience    policy.Experience

	played []playedBatch
}

type playedBatch struct {
	node        int
	files       []policy.File
	began, took float64
}

// usualCall is the seconds that a warm process waits for its next batch. Beside a start-up they don't count.
const usualCall = 0.02

func (w World) call() float64 { return cmp.Or(w.Call, usualCall) }

// startup is a node's start-up, in the seconds that it would take at speed 1.
func (w World) startup(node int) float64 {
	return cmp.Or(w.Nodes[node].Startup*w.Nodes[node].Speed, w.Startup)
}

// run plays one batch in a new process, and returns the seconds that it took and those that a report gives its files.
func (w World) run(o *Outcome, node int, now float64, batch []policy.File) (took, reported float64) {
	return w.runAfter(w.startup(node), o, node, now, batch)
}

func (w World) runAfter(wait float64, o *Outcome, node int, now float64, batch []policy.File) (took, reported float64) {
	speed, unreported := w.Nodes[node].Speed, wait
	for _, f := range batch {
		reported, unreported = reported+w.Actual[f.Path]/speed, unreported+w.Hidden[f.Path]
	}
	took = unreported/speed + reported
	if w.Workers > 1 {
		took = (unreported + w.overlapped(batch)) / speed
	}
	o.End, o.Busy, o.Batches = max(o.End, now+took), o.Busy+took, o.Batches+1
	o.played = append(o.played, playedBatch{node, batch, now, took})
	return took, reported
}

// overlapped is how long the files take if each goes to the worker that is free first.
func (w World) overlapped(batch []policy.File) float64 {
	free := make([]float64, w.Workers)
	for _, f := range batch {
		free[slices.Index(free, slices.Min(free))] += w.Actual[f.Path]
	}
	return slices.Max(free)
}

func (w World) static(shares [][]policy.File) (o Outcome) {
	for node, share := range shares {
		if len(share) > 0 {
			w.run(&o, node, w.Nodes[node].Start, share)
		}
	}
	return o
}

// inRunningOrder sorts a copy of the files by path, which is the order in which a batch runs them.
func inRunningOrder(files []policy.File) []policy.File {
	return slices.SortedFunc(slices.Values(files), func(a, b policy.File) int { return strings.Compare(a.Path, b.Path) })
}

// ByCount deals the files out in path order, as CI_NODE_INDEX arithmetic does.
func (w World) ByCount(files []policy.File) Outcome {
	shares := make([][]policy.File, len(w.Nodes))
	for i, f := range inRunningOrder(files) {
		shares[i%len(shares)] = append(shares[i%len(shares)], f)
	}
	return w.static(shares)
}

// Shares plays one batch on each node, whose files take the given seconds at speed 1.
func (w World) Shares(seconds []float64) (o Outcome) {
	for node, s := range seconds {
		if s > 0 {
			w.runAfter(w.startup(node)+s, &o, node, w.Nodes[node].Start, nil)
		}
	}
	return o
}

// Split plays split mode, with the start-up cost known.
func (w World) Split(files []policy.File) Outcome {
	return w.split(files, policy.Overhead{Startup: w.Startup})
}

func (w World) split(files []policy.File, overhead policy.Overhead) Outcome {
	shares := make([][]policy.File, len(w.Nodes))
	for i, node := range overhead.Split(files, len(shares)) {
		shares[node] = append(shares[node], files[i])
	}
	return w.static(shares)
}

// Queue plays queue mode, for files that have no cost beyond their guesses.
// Under a warm policy a node pays the start-up once, after its first claim.
func (w World) Queue(files []policy.File, p policy.Policy, prior policy.Experience) Outcome {
	var overhead policy.Overhead
	if prior.Startup > 0 {
		overhead = policy.Overhead{Startup: prior.Startup, UsualCount: float64(len(files)) / float64(len(w.Nodes))}
	}
	return w.queue(files, p, overhead, prior)
}

func (w World) queue(files []policy.File, p policy.Policy, overhead policy.Overhead, prior policy.Experience) Outcome {
	return w.play(files, p, p.Queue(files, len(w.Nodes), overhead, prior), prior)
}

func (w World) play(files []policy.File, p policy.Policy, q policy.Queue, prior policy.Experience) (o Outcome) {
	starts := make([]float64, len(w.Nodes))
	for i, n := range w.Nodes {
		starts[i] = n.Start
	}
	warm := make([]bool, len(starts))
	learned := p.Play(files, q, starts, prior, func(node int, now float64, batch []policy.File) (float64, float64) {
		if warm[node] {
			return w.runAfter(w.call(), &o, node, now, batch)
		}
		warm[node] = p.Warm
		return w.run(&o, node, now, batch)
	})
	o.Experience = learned
	return o
}

// Bound is the least that any schedule of whole files could take.
func (w World) Bound() float64 {
	var total, longest float64
	for path, seconds := range w.Actual {
		seconds += w.Hidden[path]
		total, longest = total+seconds, max(longest, seconds)
	}
	low, high := 0.0, 1e9
	for range 70 {
		mid, done := (low+high)/2, 0.0
		for _, n := range w.Nodes {
			done += max(0, (mid-n.Start)*n.Speed-w.Startup)
		}
		if done < total {
			low = mid
		} else {
			high = mid
		}
	}
	giant := math.Inf(1)
	for _, n := range w.Nodes {
		giant = min(giant, n.Start+(w.Startup+longest)/n.Speed)
	}
	return max(high, giant)
}
