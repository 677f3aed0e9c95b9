package report

import (
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

// part is what one batch ran of a file.
type part struct {
	batch batchName
	path  string
}

// world estimates each file's time in this run. That of a cut file is the sum of its parts.
// A part has its measured time if that is on record. The others of a batch share the rest of its time, by their guesses.
func (g *Group) world(run balance.RunRecord) (w sim.World, files []policy.File) {
	var parts []part
	guesses, measured := map[part]float64{}, map[part]float64{}
	for _, a := range run.Assignments {
		p := part{batchName{a.Node, a.Batch}, a.Path}
		parts, guesses[p], files = append(parts, p), a.Guess, append(files, policy.File{Path: a.Path, Seconds: a.Guess})
	}
	for _, piece := range run.Pieces {
		p := part{batchName{piece.Node, piece.Batch}, piece.Path}
		if _, listed := guesses[p]; !listed { // the pending pieces of a file count as one part
			parts = append(parts, p)
		}
		guesses[p] += piece.Guess
	}
	for _, piece := range run.Pieces { // a node may put back more than the file's guess, if that was too low
		from := part{batchName{piece.FromNode, piece.FromBatch}, piece.Path}
		guesses[from] = max(guesses[from]-piece.Guess, guesses[from]/10)
	}
	for _, t := range run.PartTimes {
		measured[part{batchName{t.Node, t.Batch}, t.Path}] = t.Seconds
	}

	took, guessed := g.batchTimes(), map[batchName]float64{}
	for _, p := range parts {
		if seconds, known := measured[p]; !known {
			guessed[p.batch] += guesses[p]
		} else if whole, ended := took[p.batch]; ended {
			took[p.batch] = max(0, whole-seconds)
		}
	}
	w = sim.World{Actual: map[string]float64{}, Startup: g.Startup}
	for _, p := range parts {
		seconds, known := measured[p]
		switch rest, ended := took[p.batch]; {
		case known:
		case ended && guessed[p.batch] > 0:
			seconds = rest * guesses[p] / guessed[p.batch]
		default:
			seconds = guesses[p]
		}
		w.Actual[p.path] += seconds
	}
	return w, files
}

// batchTimes is what each ended batch took beyond its start-up. Of several attempts the longest
// counts, since another may have been cut short, or have run only what had failed.
func (g *Group) batchTimes() map[batchName]float64 {
	took := map[batchName]float64{}
	for _, a := range g.Attempts {
		for i, b := range a.Ran() {
			startup := g.Startup
			if g.Warm && i > 0 {
				startup = 0
			}
			if name := (batchName{a.Node, b.Number}); b.State == Passed || b.State == Failed {
				took[name] = max(took[name], b.Seconds-startup, b.Seconds/10)
			}
		}
	}
	return took
}

func work(w sim.World) (seconds float64) {
	for _, s := range w.Actual {
		seconds += s
	}
	return seconds
}

// floor names what no number of nodes could shorten. In a run that cuts, that is a file's longest case,
// unless the file stayed whole though it took over a node's share, as it does under --keep-whole.
func (g *Group) floor(run balance.RunRecord, w sim.World) []sim.Giant {
	share, longest := work(w)/float64(g.Nodes), map[string]sim.Case{}
	for _, c := range run.LongestCases {
		wasCut := slices.ContainsFunc(run.Pieces, func(p balance.PieceRecord) bool { return p.Path == c.Path })
		if wasCut || w.Actual[c.Path] <= share {
			longest[c.Path] = sim.Case{Name: c.Name, Seconds: c.Seconds}
		}
	}
	for _, p := range run.Pieces { // its cases have no times yet, and as a whole it isn't the floor
		if _, known := longest[p.Path]; !known {
			longest[p.Path] = sim.Case{}
		}
	}
	return slices.DeleteFunc(sim.Floor(w.Actual, longest, g.Nodes), func(giant sim.Giant) bool { return run.Cut && giant.Seconds == 0 })
}
