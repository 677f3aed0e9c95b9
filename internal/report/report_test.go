package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
)

var noon = time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)

// splitRun has a node for each share. Files were guessed at 10 s, and took what the share says.
func splitRun(filesEach int, shares ...float64) balance.RunRecord {
	run := balance.RunRecord{Group: "rspec", Mode: balance.Split, Startup: 1, Read: noon.Add(time.Hour)}
	for i, took := range shares {
		run.Left = append(run.Left, true)
		run.Batches = append(run.Batches, balance.BatchRecord{
			Node: i + 1, Number: 1, Job: int64(i + 1), Files: filesEach, Started: noon, Expected: 10 * float64(filesEach), Took: &took, ExitCode: new(0),
		})
		for f := range filesEach {
			run.Assignments = append(run.Assignments, balance.Assignment{Path: fmt.Sprintf("%03d/%03d", f, i), Guess: 10, Node: i + 1, Batch: 1})
		}
	}
	return run
}

func TestTotalsAndAdvice(t *testing.T) {
	for advice, run := range map[string]balance.RunRecord{
		"In queue mode":      splitRun(30, 301, 301, 301, 901),
		"6 nodes would take": splitRun(30, 301, 301, 301, 301),
	} {
		g := New(1, []balance.RunRecord{run}).Groups[0]
		last := *run.Batches[3].Took
		if g.Seconds != last || math.Abs(g.Idle-3*(last-301)) > 1e-9 || math.Abs(g.ByCount-last) > 1e-6 || !strings.Contains(strings.Join(g.Advice, " "), advice) {
			t.Errorf("want %q of %+v", advice, g)
		}
	}
}

func TestAGiantMakesNodesSpare(t *testing.T) {
	run := splitRun(1, 601, 11, 11, 11, 11, 11)
	run.Assignments[0].Guess = 600
	g := New(1, []balance.RunRecord{run}).Groups[0]
	if len(g.Floor) != 1 || g.Floor[0].Seconds != 600 || len(g.Advice) != 1 || !strings.HasPrefix(g.Advice[0], "2 nodes would end") {
		t.Errorf("got %v and %q", g.Floor, g.Advice)
	}
}

func TestABatchWithNoEndIsRunningUntilFarOverdue(t *testing.T) {
	run := splitRun(1, 0)
	run.Left[0], run.Batches[0].Took, run.Batches[0].ExitCode = false, nil, nil
	for age, want := range map[time.Duration]State{time.Minute: Running, 24 * time.Hour: Lost} {
		run.Read = noon.Add(age)
		if got := New(1, []balance.RunRecord{run}).Groups[0].Attempts[0].Batches[0].State; got != want {
			t.Errorf("after %s: %s", age, got)
		}
	}
}

func TestAWarmNodePaysItsStartupOnce(t *testing.T) {
	run := splitRun(10, 130, 130)
	run.Mode, run.Warm, run.Startup = balance.Queue, true, 30
	for i, first := range slices.Clone(run.Batches) {
		second := first
		second.Number, second.Started, second.Took = 2, noon.Add(130*time.Second), new(100.0)
		run.Batches = slices.Insert(run.Batches, 2*i+1, second)
	}
	for _, a := range slices.Clone(run.Assignments) {
		a.Path, a.Batch = "later/"+a.Path, 2
		run.Assignments = append(run.Assignments, a)
	}
	if g := New(1, []balance.RunRecord{run}).Groups[0]; g.Seconds != 230 || math.Abs(g.ByCount-230) > 1e-6 {
		t.Errorf("the run took %g s, and would take %g s by count", g.Seconds, g.ByCount)
	}
}
