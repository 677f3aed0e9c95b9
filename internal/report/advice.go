package report

import (
	"fmt"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

const (
	mostNodes = 200 // that parallel: allows
	// Cutting is worth naming if the longest file takes this many times a node's share.
	worthCutting = 1.1
)

// longest is the seconds of what sets the floor.
func (g *Group) longest() float64 {
	if len(g.Floor) == 0 {
		return 0
	}
	return g.Floor[0].Seconds
}

func evenNodes(w sim.World, nodes int) sim.World {
	w.Nodes = make([]sim.Node, nodes)
	for i := range w.Nodes {
		w.Nodes[i].Speed = 1
	}
	return w
}

func (g *Group) advise(run balance.RunRecord) {
	w, files := g.world(run)
	if g.Floor = g.floor(run, w); !g.Finished || g.Pending+g.PendingPieces > 0 {
		return
	}
	// The other ways get the same late starts as this run had.
	w = evenNodes(w, g.Nodes)
	for _, a := range g.Attempts {
		if !a.Retry && len(a.Batches) > 0 {
			w.Nodes[a.Node-1].Start = a.Batches[0].Start
		}
	}
	g.ByCount = w.ByCount(files).End
	queue := func(w sim.World) float64 {
		return w.Queue(files, policy.Policy{Warm: g.Warm}, policy.Experience{Startup: g.Startup}).End
	}
	if g.Pieces > 0 {
		g.Uncut = queue(w)
	}
	if g.NewFiles > g.Files/2 {
		g.Advice = append(g.Advice, "Most files had no history. The next pipeline will be balanced by what this one taught.")
		return
	}
	share := work(w) / float64(g.Nodes)
	if g.Cut { // the times of its cases aren't on record, but cutting comes close to an even finish
		g.adviseOnNodes(func(nodes int) float64 { return g.Startup + max(work(w)/float64(nodes), g.longest()) })
		return
	}
	if g.Warm && g.longest() > worthCutting*share {
		g.Advice = append(g.Advice, fmt.Sprintf("A node's share is only %s. With --cut, the nodes would share the cases of longer files.", human.Seconds(share)))
	}
	split := func(w sim.World) float64 { return w.Split(files).End }
	// A slow node passes for slow files here, which flatters a split. So that must beat the simulated queue too.
	same, other, otherName, toBeat := queue, split, "split mode", min(g.Seconds, queue(w))
	if g.Mode == balance.Split {
		same, other, otherName, toBeat = split, queue, "queue mode (ptb queue -- COMMAND)", g.Seconds
	}
	if t := other(w); t < 0.9*toBeat {
		g.Advice = append(g.Advice, fmt.Sprintf("In %s it would take about %s.", otherName, human.Seconds(t)))
	}
	g.adviseOnNodes(func(nodes int) float64 { return same(evenNodes(w, nodes)) })
}

func (g *Group) adviseOnNodes(takes func(nodes int) float64) {
	now, fewest := takes(g.Nodes), g.Nodes
	for step := max(1, g.Nodes/20); fewest > step && takes(fewest-step) <= 1.05*now; {
		fewest -= step
	}
	if float64(fewest) <= 0.85*float64(g.Nodes) {
		g.Advice = append(g.Advice, fmt.Sprintf("%s would end within 5%% of the same time.", human.Count(fewest, "node")))
		return
	}
	// More nodes are worth naming only if they add little runner time.
	more := min(mostNodes, g.Nodes+(g.Nodes+1)/2)
	if t := takes(more); more > g.Nodes && t*float64(more) < 1.1*now*float64(g.Nodes) {
		g.Advice = append(g.Advice, fmt.Sprintf("%d nodes would take about %.0f%% less time, for under 10%% more runner minutes.", more, 100*(1-t/now)))
	}
}
