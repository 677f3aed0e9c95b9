// Package sim plays a suite on imaginary nodes, with the driver's own policy.
package sim

import (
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
	Actual  map[string]float64 // each file's seconds
	Nodes   []Node
	Startup float64
}

// Outcome is how a run went.
type Outcome struct {
	End        float64 // when the last node ended
	Busy       float64 // the sum of the nodes' running times
	Batches    int
	Experience policy.Experience
}

// run plays one batch, and returns the seconds that it and its files took.
func (w World) run(o *Outcome, node int, now float64, batch []policy.File) (took, files float64) {
	for _, f := range batch {
		files += w.Actual[f.Path] / w.Nodes[node].Speed
	}
	took = w.Startup/w.Nodes[node].Speed + files
	o.End, o.Busy, o.Batches = max(o.End, now+took), o.Busy+took, o.Batches+1
	return took, files
}

func (w World) static(shares [][]policy.File) (o Outcome) {
	for node, share := range shares {
		if len(share) > 0 {
			w.run(&o, node, w.Nodes[node].Start, share)
		}
	}
	return o
}

// ByCount deals the files out in path order, as CI_NODE_INDEX arithmetic does.
func (w World) ByCount(files []policy.File) Outcome {
	shares := make([][]policy.File, len(w.Nodes))
	byPath := func(a, b policy.File) int { return strings.Compare(a.Path, b.Path) }
	for i, f := range slices.SortedFunc(slices.Values(files), byPath) {
		shares[i%len(shares)] = append(shares[i%len(shares)], f)
	}
	return w.static(shares)
}

// Split plays split mode.
func (w World) Split(files []policy.File) Outcome {
	shares := make([][]policy.File, len(w.Nodes))
	for i, node := range policy.Split(files, len(shares)) {
		shares[node] = append(shares[node], files[i])
	}
	return w.static(shares)
}

// Queue plays queue mode.
func (w World) Queue(files []policy.File, p policy.Policy, prior policy.Experience) (o Outcome) {
	run := policy.Progress{Nodes: make([]policy.Node, len(w.Nodes)), Work: policy.Work(files), Prior: prior}
	run.Pending = run.Work
	queue := make([]policy.File, 0, len(files))
	for _, i := range p.Order(files, len(w.Nodes)) {
		queue = append(queue, files[i])
		if !files[i].New {
			run.Known += files[i].Seconds
		}
	}
	free, began, reported := make([]float64, len(w.Nodes)), make([]float64, len(w.Nodes)), make([]float64, len(w.Nodes))
	for i, n := range w.Nodes {
		free[i] = n.Start
	}
	first := slices.Min(free)
	for now := first; !math.IsInf(now, 1); now = slices.Min(free) {
		i := slices.Index(free, now)
		node := &run.Nodes[i]
		if node.Joined {
			node.Add(node.Running, now-began[i], reported[i])
		}
		if len(queue) == 0 {
			free[i], node.Left = math.Inf(1), true
			continue
		}
		run.Elapsed = now - first
		for j := range run.Nodes {
			run.Nodes[j].Since = now - began[j]
		}
		var batch []policy.File
		batch, queue = p.Claim(run, i, math.Inf(1)).Take(queue)
		node.Joined, node.Running = true, policy.Work(batch)
		run.Pending = max(0, run.Pending-node.Running)
		took, files := w.run(&o, i, now, batch)
		began[i], free[i], reported[i] = now, now+took, files
	}
	o.Experience = run.Experience()
	return o
}

// Bound is the least that any schedule of whole files could take.
func (w World) Bound() float64 {
	var total, longest float64
	for _, seconds := range w.Actual {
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
