package policy

import (
	"math"
	"slices"
)

// RunsRemembered is how many of a group's latest runs Credit should be given.
const RunsRemembered = 6

// PastBatch is a batch of an earlier run whose unreported time is known.
type PastBatch struct {
	Count            int
	Files            []string // may be left out unless NeedsFiles says otherwise
	Took, Unreported float64
}

// Overhead is the time that reports leave out of every batch: a start-up, and a
// cost for each file. Only batches of different sizes tell the two apart, so the
// cost of a file may be off by Doubt either way, and the start-up then by as
// much for each file of a usual batch, the other way.
type Overhead struct {
	Startup, PerFile float64
	Doubt            float64
	UsualCount       float64 // of files in a batch; 0 if nothing was measured
}

// Inform returns what a run should start from. An extra batch must be worth the
// longest start-up that is possible.
func (o Overhead) Inform(e Experience) Experience {
	if o.UsualCount > 0 {
		e.Startup, e.PerFile = o.Startup+o.Doubt*o.UsualCount, o.PerFile
	}
	return e
}

// NeedsFiles reports whether Credit has to know which files were in the batches.
func NeedsFiles(files []File, past []PastBatch) bool {
	if past = sequential(past); len(past) == 0 {
		return false
	}
	return slices.ContainsFunc(files, func(f File) bool { return f.Hidden > 0 }) || slices.Max(fitLine(past).excess(past)) > 0
}

// Credit adds the time that reports leave out to the files' guesses: the cost that
// all files have, and each file's own, which it leaves in Hidden once no other
// file could be the cause. Turn is any number that differs from run to run.
func Credit(files []File, past []PastBatch, turn uint64) (o Overhead) {
	var suspects map[string]*suspect
	if past = sequential(past); len(past) > 0 {
		hidden := map[string]float64{}
		for _, f := range files {
			if f.Hidden > 0 {
				hidden[f.Path] = f.Hidden
			}
		}
		usual := usualLine(past, hidden)
		excess := usual.excess(past)
		o, suspects = usual.overhead(past, excess), attribute(past, excess, hidden, turn)
	}
	for i := range files {
		f := &files[i]
		own := f.Hidden
		if s := suspects[f.Path]; s != nil {
			own, f.Hidden = s.seconds, 0
			if s.certain {
				f.Hidden = own
			}
		}
		if f.New { // no report names it, so its guess and its hidden time are the same time
			own, f.Hidden = max(0, own-f.Seconds), 0
		}
		f.Seconds += o.PerFile + own
	}
	return o
}

// overlap is the fraction by which reports must pass their batch's time to show that files ran at the same time.
const overlap = 0.01

// sequential drops the batches whose reports add up to more than they took. If
// those are common the tests run in parallel, and no batch shows its overhead.
func sequential(past []PastBatch) []PastBatch {
	kept := slices.DeleteFunc(slices.Clone(past), func(b PastBatch) bool { return b.Unreported < -overlap*b.Took })
	if 4*len(kept) < 3*len(past) {
		return nil
	}
	return kept
}

// line is a batch's usual unreported time, by its count of files.
type line struct {
	startup, perFile float64
	misfit           float64
	noise            float64 // the batches' standard deviation from it, as a fraction
}

func (l line) at(count float64) float64 { return l.startup + l.perFile*count }

// usualLine sets aside the hidden times that are known, if the batches bear them
// out. Otherwise hidden times that a plan has spread evenly would pass for start-up.
func usualLine(past []PastBatch, hidden map[string]float64) line {
	plain := fitLine(past)
	if len(hidden) == 0 {
		return plain
	}
	net, margin := slices.Clone(past), 0.0
	for i, b := range past {
		margin += leastNoise * b.Unreported / 10
		for _, path := range b.Files {
			net[i].Unreported -= hidden[path]
		}
	}
	if l := fitLine(net); l.misfit <= plain.misfit+margin {
		return l
	}
	return plain
}

const (
	// The line leaves this part of the batches below it. It runs low because a
	// file's hidden time can only add to a batch.
	belowLine = 0.25
	// Normal noise puts those batches this many standard deviations below it, on average.
	depthBelowLine = 0.6
	leastNoise     = 0.01
	// A batch that is this many standard deviations above the line has a file with hidden time.
	surelyAbove = 3
)

// fitLine is a quantile regression in which neither cost can be negative. The
// misfit is convex in the cost of a file, so a ternary search finds its least.
func fitLine(past []PastBatch) line {
	rest := make([]float64, len(past))
	with := func(perFile float64) line {
		for i, b := range past {
			rest[i] = b.Unreported - perFile*float64(b.Count)
		}
		slices.Sort(rest)
		l := line{startup: max(0, rest[int(belowLine*float64(len(rest)-1))]), perFile: perFile}
		for _, r := range rest {
			l.misfit += max(belowLine*(r-l.startup), (1-belowLine)*(l.startup-r))
		}
		return l
	}
	var low, high float64
	for _, b := range past {
		high = max(high, b.Unreported/float64(b.Count))
	}
	for range 40 {
		if third := (high - low) / 3; with(low+third).misfit <= with(high-third).misfit {
			high -= third
		} else {
			low += third
		}
	}
	l, depth := with(low), 0.0
	for _, b := range past {
		if usual := l.at(float64(b.Count)); usual > max(0, b.Unreported) {
			depth += 1 - max(0, b.Unreported)/usual
		}
	}
	l.noise = max(leastNoise, depth/(belowLine*float64(len(past)))/depthBelowLine)
	return l
}

// excess is how far each batch is above the line, or 0 where noise explains that or it is too little to matter.
func (l line) excess(past []PastBatch) []float64 {
	excess := make([]float64, len(past))
	for i, b := range past {
		usual := l.at(float64(b.Count))
		if above := b.Unreported - usual; above > surelyAbove*l.noise*usual+b.Took/1000 {
			excess[i] = above
		}
	}
	return excess
}

// overhead takes the middle of the slopes that the batches on the line allow: two standard errors each way.
func (l line) overhead(past []PastBatch, excess []float64) Overhead {
	var batches, sum, squares float64
	for i, b := range past {
		if count := float64(b.Count); excess[i] == 0 {
			batches, sum, squares = batches+1, sum+count, squares+count*count
		}
	}
	count := float64(past[0].Count)
	if batches > 0 {
		count = sum / batches
	}
	usual := l.at(count)
	margin := 2 * l.noise * usual / math.Sqrt(max(squares-sum*count, 1e-12))
	low, high := max(0, l.perFile-margin), min(usual/count, l.perFile+margin)
	return Overhead{Startup: usual - count*(low+high)/2, PerFile: (low + high) / 2, Doubt: (high - low) / 2, UsualCount: count}
}
