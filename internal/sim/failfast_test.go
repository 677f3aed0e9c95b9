package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// endOfFile is when a file of a warm run had run to its end.
func (w World) endOfFile(o Outcome, path string) float64 {
	for _, b := range o.played {
		end := b.began + b.took
		for _, f := range slices.Backward(inRunningOrder(b.files)) {
			if f.Path == path {
				return end
			}
			end -= w.Actual[f.Path] / w.Nodes[b.node].Speed
		}
	}
	return math.Inf(1)
}

// breakage is a kind of red pipeline, in which one file fails. The files are drawn at random.
type breakage struct {
	name            string
	failed, changed int // how many files failed last time, and have changed
	culprit         int // its place among those, or past them if nothing points to it
}

var breakages = []breakage{
	{"one of 2 that failed last time, beside 5 changed", 2, 5, 0},
	{"one of 5 changed", 0, 5, 0},
	{"one of 100 changed", 0, 100, 0},
	{"another file, beside 5 changed", 0, 5, 5},
}

// firstFailures has a figure for each pipeline.
type firstFailures struct {
	usual, early []float64 // the seconds until the failing file has ended, in the usual order and with likely failures first
	finish       []float64 // what the whole run takes in the second order, over the first
}

func playBreakage(t testing.TB, b breakage, sizes []size, rounds int) (all firstFailures) {
	p, rng := policy.Policy{Warm: true}, rand.New(rand.NewPCG(5, 5))
	for _, s := range sizes {
		suite := revisions(t, s.suite, 0)
		for _, fleet := range fleets {
			for round := range rounds {
				r := suite[round%len(suite)]
				w := World{Actual: r.actual, Nodes: fleet.Draw(rng, s.nodes), Startup: 10}
				files, drawn := slices.Clone(r.ours), rng.Perm(len(r.ours))
				for place, i := range drawn[:b.failed+b.changed] {
					files[i].Failed, files[i].Changed = place < b.failed, place >= b.failed
				}
				q, culprit := p.Queue(files, s.nodes, policy.Overhead{}, policy.Experience{}), files[drawn[b.culprit]].Path
				usual := w.play(files, p, q, policy.Experience{})
				early := w.play(files, p, p.LikelyFailuresFirst(files, q, s.nodes, policy.Experience{}), policy.Experience{})
				all.usual, all.early = append(all.usual, w.endOfFile(usual, culprit)), append(all.early, w.endOfFile(early, culprit))
				all.finish = append(all.finish, early.End/usual.End)
			}
		}
	}
	return all
}

func percentile(all []float64, percent int) float64 {
	return slices.Sorted(slices.Values(all))[(len(all)-1)*percent/100]
}

func TestLikelyFailuresComeEarlyAtLittleCost(t *testing.T) {
	for _, b := range breakages[:3] {
		got := playBreakage(t, b, published, 5)
		if usual, early := percentile(got.usual, 50), percentile(got.early, 50); early > usual/4 {
			t.Errorf("%s: the failure comes after %.0f s, against %.0f s in the usual order", b.name, early, usual)
		}
		if finish := geometricMean(got.finish); finish >= 1.01 {
			t.Errorf("%s: the run takes %.3f times as long", b.name, finish)
		}
	}
}

func BenchmarkFirstFailure(b *testing.B) {
	for _, kind := range breakages {
		got := playBreakage(b, kind, published, 40)
		fmt.Printf("%s, %d pipelines: usual order %.0f s (90th percentile %.0f s), early %.0f s (%.0f s); the finish %+.2f%% (tenth percentile %+.2f%%, ninetieth %+.2f%%, from %+.0f%% to %+.0f%%)\n", kind.name, len(got.usual),
			percentile(got.usual, 50), percentile(got.usual, 90), percentile(got.early, 50), percentile(got.early, 90),
			100*(geometricMean(got.finish)-1), 100*(percentile(got.finish, 10)-1), 100*(percentile(got.finish, 90)-1), 100*(slices.Min(got.finish)-1), 100*(slices.Max(got.finish)-1))
	}
}
