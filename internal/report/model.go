package report

import (
	"cmp"
	"math"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

// mostDoubt is how far an estimate may be from either end of what the measurements allow.
const mostDoubt = 0.07

// model is a run's files and nodes as they were measured, ready to be played in other ways.
type model struct {
	// worlds has one world, or two if the batches can't tell a start-up from a cost that each file has: one for each extreme.
	worlds []sim.World
	files  []policy.File // with the guesses that the run had
	spread float64
	setup  float64 // the seconds that a typical job takes before it joins
}

// way is a way to share a run's files.
type way struct {
	nodes     int
	byCount   bool
	mode      balance.Mode
	warm, cut bool
}

func newModel(run balance.RunRecord, batches []timedBatch, paces []float64) model {
	m := model{spread: run.Spread}
	for _, startup := range startups(run, batches) {
		m.worlds = append(m.worlds, newWorld(run, batches, paces, startup))
	}
	for _, a := range run.Assignments {
		f := policy.File{Path: a.Path, Seconds: a.Guess}
		if !hasHistory(run) { // the next run will have learned these
			f.Seconds = max(m.worlds[0].Actual[a.Path], 1e-3)
		}
		m.files = append(m.files, f)
	}
	var setups []float64
	for _, n := range run.Nodes {
		setups = append(setups, n.Setup)
	}
	m.setup = median(setups)
	return m
}

// startups lists the least and the most that a typical start-up may have taken, or one value if that is known well.
func startups(run balance.RunRecord, batches []timedBatch) []float64 {
	var past []policy.PastBatch
	var boots, took []float64
	for _, b := range batches {
		if b.explained {
			past, took = append(past, policy.PastBatch{Count: len(b.files), Took: *b.Took, Unreported: b.rest()}), append(took, *b.Took)
		}
		if b.explained && b.Number == 1 {
			boots = append(boots, b.rest())
		}
	}
	if run.Warm {
		return []float64{median(boots)}
	}
	o := policy.Credit(nil, past, 0)
	if doubt := o.Doubt * o.UsualCount; doubt > median(took)/200 {
		return []float64{max(0, o.Startup-doubt), o.Startup + doubt}
	}
	return []float64{o.Startup}
}

// newWorld has each file's time on a typical node. What a batch took beyond its start-up and its files' measured times is shared among its files.
func newWorld(run balance.RunRecord, batches []timedBatch, paces []float64, startup float64) sim.World {
	w := sim.World{Actual: make(map[string]float64, len(run.Assignments)), Startup: startup, Nodes: make([]sim.Node, len(paces))}
	first, rests := began(run), make([][]float64, len(paces))
	for _, n := range run.Nodes {
		w.Nodes[n.Node-1].Start = max(0, cmp.Or(n.Entered, &first).Sub(first).Seconds())
	}
	var calls []float64
	for i, b := range batches {
		if b.Number == 1 {
			w.Nodes[b.Node-1].Start = b.Started.Sub(first).Seconds()
		} else if before := batches[i-1]; b.Files > 0 {
			calls = append(calls, b.Started.Sub(before.Started).Seconds()-*before.Took)
		}
		if b.Number == 1 || !run.Warm {
			rests[b.Node-1] = append(rests[b.Node-1], b.rest())
		}
	}
	w.Call = max(median(calls), 1e-3)
	for node, pace := range paces {
		own := startup * pace
		switch {
		case len(rests[node]) == 0:
		case run.Warm:
			own = rests[node][0]
		default: // a node that is slow at tests may or may not be as slow to start
			own = startup * min(max(slices.Min(rests[node])/max(leastRest(rests), 1e-6), min(1, pace)), max(1, pace))
		}
		w.Nodes[node].Speed, w.Nodes[node].Startup = 1/pace, max(own, 1e-6)
	}
	for _, b := range batches {
		node, rest := w.Nodes[b.Node-1], b.rest()
		if b.Number == 1 || !run.Warm {
			rest = max(0, rest-node.Startup)
		}
		for _, f := range b.files {
			w.Actual[f.path] += (f.seconds + rest/float64(len(b.files))) * node.Speed
		}
	}
	addCases(&w, run, batches)
	return w
}

// leastRest is the least that a batch took beyond its files, on a typical node.
func leastRest(byNode [][]float64) float64 {
	var least []float64
	for _, rests := range byNode {
		if len(rests) > 0 {
			least = append(least, slices.Min(rests))
		}
	}
	return median(least)
}

// addCases gives a world the cases of its long files. It takes the repeated loading out of the time of a file that was cut.
func addCases(w *sim.World, run balance.RunRecord, batches []timedBatch) {
	cases, inCases := map[string][]sim.Case{}, map[string]float64{}
	for _, c := range run.Cases {
		if w.Actual[c.Path] > 0 {
			cases[c.Path], inCases[c.Path] = append(cases[c.Path], sim.Case{Name: c.Name, Seconds: c.Seconds}), inCases[c.Path]+c.Seconds
		}
	}
	took, parts := map[string]float64{}, map[string]float64{}
	for _, b := range batches {
		for _, f := range b.files {
			if cases[f.path] != nil {
				took[f.path], parts[f.path] = took[f.path]+f.seconds, parts[f.path]+1
			}
		}
	}
	var loads []float64
	for path := range cases {
		load := max(0, 1-inCases[path]/max(took[path], 1e-9)) * w.Actual[path] / parts[path]
		w.Actual[path], loads = w.Actual[path]-load*(parts[path]-1), append(loads, load)
	}
	w.Cases, w.Load = sim.Scaled(cases, w.Actual), median(loads)
}

// play estimates a way's cost. It reports false if that depends too much on what the measurements leave open.
func (m model) play(how way) (cost sim.Cost, sure bool) {
	least, most := math.Inf(1), 0.0
	for _, w := range m.worlds {
		w.Nodes = resized(w.Nodes, how.nodes)
		var o sim.Outcome
		switch {
		case how.byCount:
			o = w.ByCount(m.files)
		case how.mode == balance.Split:
			o = w.Split(m.files)
		case how.cut:
			o = w.Cut(m.files, sim.KeptTimes(w.Cases, how.nodes), policy.Policy{})
		default:
			o = w.Queue(m.files, policy.Policy{Warm: how.warm}, policy.Experience{Startup: w.Startup, Spread: m.spread})
		}
		least, most = min(least, o.End), max(most, o.End)
		cost.RunnerMinutes += (o.Busy + m.setup*float64(how.nodes)) / 60 / float64(len(m.worlds))
	}
	cost.Seconds = (least + most) / 2
	return cost, most <= (1+mostDoubt)*cost.Seconds
}

// resized makes another number of nodes that are as varied as the given ones, and as fast on average.
func resized(nodes []sim.Node, count int) []sim.Node {
	if count == len(nodes) {
		return nodes
	}
	bySpeed := slices.SortedFunc(slices.Values(nodes), func(a, b sim.Node) int { return cmp.Compare(a.Speed, b.Speed) })
	byStart := slices.SortedFunc(slices.Values(nodes), func(a, b sim.Node) int { return cmp.Compare(a.Start, b.Start) })
	picked := make([]sim.Node, count)
	for i := range picked {
		place := (2*i + 1) * len(nodes) / (2 * count)
		picked[i] = bySpeed[place]
		picked[i].Start = byStart[place].Start - byStart[len(nodes)/(2*count)].Start
	}
	factor := meanSpeed(nodes) / meanSpeed(picked)
	for i := range picked {
		picked[i].Speed *= factor
	}
	return picked
}

func meanSpeed(nodes []sim.Node) (mean float64) {
	for _, n := range nodes {
		mean += n.Speed / float64(len(nodes))
	}
	return mean
}
