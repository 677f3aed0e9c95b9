package report

import (
	"fmt"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

const mostNodes = 200 // that parallel: allows

// world estimates each file's time in this run, by scaling the guesses of its batch to what the batch took.
func (g *Group) world(run balance.RunRecord) (w sim.World, files []policy.File) {
	type batch struct{ node, number int }
	guessed, took := map[batch]float64{}, map[batch]float64{}
	for _, a := range run.Assignments {
		guessed[batch{a.Node, a.Batch}] += a.Guess
	}
	w = sim.World{Actual: map[string]float64{}, Startup: g.Startup}
	for _, a := range g.Attempts {
		for _, b := range a.Batches {
			startup := g.Startup
			if g.Warm && b.Number > 1 {
				startup = 0
			}
			if b.State == Passed || b.State == Failed {
				took[batch{a.Node, b.Number}] = max(b.Seconds-startup, b.Seconds/10)
			}
		}
	}
	for _, a := range run.Assignments {
		b, seconds := batch{a.Node, a.Batch}, a.Guess
		if t, ended := took[b]; ended {
			seconds *= t / guessed[b]
		}
		w.Actual[a.Path], files = seconds, append(files, policy.File{Path: a.Path, Seconds: a.Guess})
	}
	return w, files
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
	if g.Floor = sim.Floor(w.Actual, g.Nodes); !g.Finished || g.Pending > 0 {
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
	if g.NewFiles > g.Files/2 {
		g.Advice = append(g.Advice, "Most files had no history. The next pipeline will be balanced by what this one taught.")
		return
	}
	queue := func(w sim.World) float64 {
		return w.Queue(files, policy.Policy{Warm: g.Warm}, policy.Experience{Startup: g.Startup}).End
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
