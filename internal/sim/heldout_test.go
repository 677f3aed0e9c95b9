package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// The suites in this file played no part in choosing the policy or its constants.
// To keep their figures honest, don't tune on them.

// gains holds, for each pipeline, the part of another way's time that queue mode saves.
type gains struct{ overSplit, overCount []float64 }

// play runs a suite's revisions as successive pipelines. The first only teaches.
func (g *gains) play(rng *rand.Rand, revisions []map[string]float64, fleet Fleet, nodes int, startup float64) {
	queued, static := newJob(true), newJob(false)
	for i, actual := range revisions {
		var files []policy.File
		for _, path := range slices.Sorted(maps.Keys(actual)) {
			files = append(files, policy.File{Path: path})
		}
		w := World{Actual: actual, Nodes: fleet.Draw(rng, nodes), Startup: startup}
		q, _ := queued.pipeline(w, files)
		if s, _ := static.pipeline(w, files); i > 0 {
			g.overSplit, g.overCount = append(g.overSplit, 1-q.End/s.End), append(g.overCount, 1-q.End/w.ByCount(files).End)
		}
	}
}

func (g gains) String() string {
	describe := func(saved []float64) string {
		slices.Sort(saved)
		tenth := func(n int) float64 { return 100 * saved[len(saved)*n/10] }
		return fmt.Sprintf("%.1f%% (%.1f%% to %.1f%%)", tenth(5), tenth(1), tenth(9))
	}
	return fmt.Sprintf("%d pipelines: %s sooner than split mode, %s than by count", len(g.overSplit), describe(g.overSplit), describe(g.overCount))
}

// sbi sums a real suite's cases by file.
func sbi(t testing.TB) (revisions []map[string]float64) {
	dir := fixtures.Path(t, "suites/cases/sbi")
	for _, entry := range ts.Must(os.ReadDir(dir))(t) {
		seconds := map[string]float64{}
		for line := range strings.Lines(string(ts.Must(os.ReadFile(dir + "/" + entry.Name()))(t))) {
			fields := strings.Split(line, "\t")
			seconds[fields[1]] += ts.Must(strconv.ParseFloat(fields[0], 64))(t)
		}
		revisions = append(revisions, seconds)
	}
	return revisions
}

// BenchmarkTypicalGain prints medians, with the tenth and the ninetieth percentile.
func BenchmarkTypicalGain(b *testing.B) {
	startups := []float64{2, 10, 25}
	var all gains
	for _, fleet := range fleets {
		var g gains
		for seed := range uint64(100) {
			rng := rand.New(rand.NewPCG(7, seed))
			s := shape{files: int(logUniform(rng, 100, 2000)), skew: 0.5 + 1.3*rng.Float64(), drift: logUniform(rng, 0.05, 0.4), renewed: logUniform(rng, 0.005, 0.1), seed: 1000 + seed}
			nodes := 2 + rng.IntN(15)
			s.median = logUniform(rng, 60, 600) * float64(nodes) / float64(s.files)
			g.play(rng, s.revisions(), fleet.Fleet, nodes, startups[rng.IntN(3)])
		}
		fmt.Printf("generated, %s fleet, %s\n", fleet.name, g)
		all.overSplit, all.overCount = append(all.overSplit, g.overSplit...), append(all.overCount, g.overCount...)
	}
	fmt.Printf("generated, all fleets, %s\n", all)

	var g gains
	rng, revisions := rand.New(rand.NewPCG(8, 8)), sbi(b)
	for _, fleet := range fleets {
		for _, startup := range startups {
			for _, nodes := range []int{2, 3, 4, 6} {
				for range 10 {
					g.play(rng, revisions, fleet.Fleet, nodes, startup)
				}
			}
		}
	}
	fmt.Printf("sbi, %s\n", g)
}
