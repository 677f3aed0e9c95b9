package report

import (
	"math"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
)

func ended(node, number int, job int64, files int, start, expected, took float64, code int) balance.BatchRecord {
	return balance.BatchRecord{
		Node: node, Number: number, Job: job, Files: files, Started: noon.Add(time.Duration(start) * time.Second), Expected: expected, Took: &took, ExitCode: &code,
	}
}

// cutRun has a file of 300 s that was guessed at 200 s. Node 1 kept half of it, and node 2 waited 20 s for the other half.
func cutRun() balance.RunRecord {
	return balance.RunRecord{
		Group: "pytest", Mode: balance.Queue, Warm: true, Cut: true, Startup: 10, Left: []bool{true, true}, Read: noon.Add(time.Hour),
		Assignments: []balance.Assignment{{Path: "a", Guess: 50, Node: 1, Batch: 1}, {Path: "b", Guess: 10, Node: 2, Batch: 1}, {Path: "long", Guess: 200, Node: 1, Batch: 1}},
		Batches:     []balance.BatchRecord{ended(1, 1, 1, 2, 0, 250, 200, 0), ended(2, 1, 2, 1, 0, 10, 20, 0), ended(2, 2, 2, 0, 40, 120, 150, 0)},
		CutRecord: balance.CutRecord{
			Pieces:       []balance.PieceRecord{{Path: "long", Cases: []string{"x", "y"}, Guess: 120, FromNode: 1, FromBatch: 1, Node: 2, Batch: 2}},
			PartTimes:    []balance.PartTime{{Path: "long", Node: 1, Batch: 1, Seconds: 150}, {Path: "long", Node: 2, Batch: 2, Seconds: 150}},
			LongestCases: []balance.LongestCase{{Path: "long", Name: "x", Seconds: 100}},
		},
	}
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func TestACutFileCountsAsTheSumOfItsParts(t *testing.T) {
	r := New(1, []balance.RunRecord{cutRun()})
	g := r.Groups[0]
	// By count, one node boots and runs a (40 s) and long (300 s). A queue of whole files would give long a node of its own.
	if g.Seconds != 200 || math.Abs(g.ByCount-350) > 1e-6 || math.Abs(g.Uncut-310) > 0.1 {
		t.Errorf("it took %g s, and would take %g s by count and %g s with whole files", g.Seconds, g.ByCount, g.Uncut)
	}
	if first, second := g.Attempts[0], g.Attempts[1]; first.Expected != 130 || second.Idle != 30 || second.IdleAtEnd() != 10 || g.Idle != 30 {
		t.Errorf("got %+v", g.Attempts)
	}
	says(t, r.Text(), "1 + 1 piece", "█·····▓", `The floor is set by "x" in long (1 min 40 s).`, "Nodes put back 1 piece", "3 nodes would take")
	var page strings.Builder
	if err := r.HTML(&page); err != nil {
		t.Fatal(err)
	}
	says(t, page.String(), "batch 2, passed: 2 cases of long", `<i class="idle" style="left:10.00%;width:10.00%">`)
}

func TestAPendingPieceLeavesTheRunWithoutEstimates(t *testing.T) {
	run := cutRun()
	run.Batches, run.PartTimes, run.LongestCases, run.Pieces[0].Node, run.Pieces[0].Batch = run.Batches[:2], nil, nil, 0, 0
	r := New(1, []balance.RunRecord{run})
	if g := r.Groups[0]; g.ByCount != 0 || len(g.Advice) > 0 || g.Floor[0].Path != "a" {
		t.Errorf("got %+v", g)
	}
	says(t, r.Text(), "1 piece that no node has claimed")
}

func TestCuttingIsAdvisedWhereAFileIsOverAShare(t *testing.T) {
	run := splitRun(1, 601, 11, 11)
	run.Mode, run.Warm = balance.Queue, true
	says(t, New(1, []balance.RunRecord{run}).Text(), "With --cut")
}

func TestARetryOfWhatFailedChangesNoEstimate(t *testing.T) {
	run := cutRun()
	run.PartTimes, run.Batches[2].ExitCode = nil, new(1)
	before := New(1, []balance.RunRecord{run}).Groups[0]
	run.Batches = append(run.Batches, ended(2, 1, 3, 1, 900, 0, 0, 0), ended(2, 2, 3, 0, 900, 120, 15, 0))
	r := New(1, []balance.RunRecord{run})
	g := r.Groups[0]
	if g.ByCount != before.ByCount || g.Uncut != before.Uncut || g.Busy != before.Busy {
		t.Errorf("got %+v, and before the retry %+v", g, before)
	}
	if retry := g.Attempts[2]; retry.Files != 0 || retry.Pieces != 1 || !retry.Batches[0].CarriedOver || len(retry.Ran()) != 1 {
		t.Errorf("got %+v", retry)
	}
	says(t, r.Text(), "Job 3, a retry of node 2, left out 1 of its batches")
}
