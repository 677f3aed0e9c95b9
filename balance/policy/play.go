package policy

import (
	"math"
	"slices"
)

// Runner stands in for a node that starts a batch at a given time. It returns
// the seconds that the batch takes, and those that a report gives its files.
type Runner func(node int, now float64, batch []File) (took, reported float64)

// Play runs a queue on imaginary nodes with the given starting times, and returns what it taught.
func (p Policy) Play(files []File, q Queue, starts []float64, prior Experience, runner Runner) Experience {
	run := Progress{Nodes: make([]Node, len(starts)), Work: Work(files), Known: KnownWork(files), Prior: prior, Stride: q.Stride}
	run.Pending = run.Work
	queue := make([]File, len(files))
	for place, i := range q.Order {
		queue[place] = files[i]
	}
	type latestBatch struct {
		began, took, reported float64
		files                 int
	}
	free, last := slices.Clone(starts), make([]latestBatch, len(starts))
	first := slices.Min(free)
	for now := first; !math.IsInf(now, 1); now = slices.Min(free) {
		i := slices.Index(free, now)
		node := &run.Nodes[i]
		if node.Joined {
			node.Note(p.Warm, last[i].took, last[i].reported)
			node.Add(node.Running, last[i].took, prior.Explained(last[i].reported, last[i].files))
		}
		if len(queue) == 0 {
			free[i], node.Left = math.Inf(1), true
			continue
		}
		run.Elapsed = now - first
		for j := range run.Nodes {
			run.Nodes[j].Since = now - last[j].began
		}
		var batch []File
		claim := p.Claim(run, i, math.Inf(1))
		if share, dealt := claim.OwnShare(run, i, math.Inf(1)); dealt {
			batch, queue = share.Take(queue)
		}
		if len(batch) == 0 {
			batch, queue = claim.Take(queue)
		}
		node.Joined, node.Running = true, Work(batch)
		run.Pending = max(0, run.Pending-node.Running)
		took, reported := runner(i, now, batch)
		free[i], last[i] = now+took, latestBatch{now, took, reported, len(batch)}
		if p.Warm { // the worker leaves the boot out
			last[i].took = reported
		}
	}
	return run.Experience()
}
