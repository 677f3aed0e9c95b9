package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// warmRun has a node for each list of files, with one batch each, after a boot of a second.
func warmRun(shares ...[]ran) *record {
	r := newRecord(run.Queue, len(shares))
	r.Accounted, r.Warm = true, true
	for i, files := range shares {
		r.batch(i+1, 0, 1, files...)
	}
	return r
}

func TestASlowNodeIsNotTakenForSlowFiles(t *testing.T) {
	// Node 2 is half as fast, so it ran half as many. By count it would have had 30 files of 2 s.
	g := warmRun(alike("a", 40, 1, 1), alike("b", 20, 1, 2)).group()
	if math.Abs(g.ByCount-61) > 0.2 || len(g.SlowNodes) != 1 || g.SlowNodes[0].Node != 2 || !near(g.SlowNodes[0].Pace, 2) {
		t.Errorf("got %+v", g.Analysis)
	}
	says(t, strings.Join(g.Findings(), " "), "node 2 took 2.0 times as long")
}

func TestAFileThatHasBecomeSlowIsNotTakenForASlowNode(t *testing.T) {
	for name, second := range map[string][]ran{"alone": {{"slow", 20, 40}}, "among others": append(alike("b", 10, 1, 1), ran{"slow", 10, 30})} {
		if g := warmRun(alike("a", 40, 1, 1), second).group(); len(g.SlowNodes) > 0 {
			t.Errorf("%s: got %+v", name, g.SlowNodes)
		}
	}
}

func TestTheFloorIsByMeasuredTimes(t *testing.T) {
	r := newRecord(run.Split, 2)
	r.batch(1, 0, 0.2, append(alike("a", 9, 0.2, 0.2), ran{"uri_spec.rb", 1.6, 0.5})...)
	r.batch(2, 0, 0.2, append(alike("b", 9, 0.2, 0.2), ran{"template_spec.rb", 0.3, 1.25})...)
	says(t, r.report().Text(), "The floor is set by template_spec.rb (1.2 s).")
}

func TestOneNodeIsNotComparedWithASplitByCount(t *testing.T) {
	r := splitRun(1)
	r.NewFiles = 30
	neverSays(t, r.report().Text(), "by count", "0.00 s", " 0 s", "idle for")
	if g := r.group(); labels(g.Options) != "2 nodes; 4 nodes" || g.Options[0].Seconds < 150 || g.Options[0].Seconds > 152 {
		t.Errorf("got %+v", g.Options)
	}
}

func TestAdvice(t *testing.T) {
	giant := func(r *record) *record {
		r.batch(1, 0, 1, ran{"giant.rb", 600, 600})
		for node := 2; node <= len(r.Left); node++ {
			r.batch(node, 0, 1, ran{fmt.Sprint(node, ".rb"), 10, 10})
		}
		return r
	}
	warmGiant := func(cases int) *record {
		r := giant(newRecord(run.Queue, 3))
		r.Accounted, r.Warm = true, true
		for i := range cases {
			r.Cases = append(r.Cases, history.CaseTime{Path: "giant.rb", Name: fmt.Sprint(i), Seconds: 600 / float64(cases)})
		}
		return r
	}
	for want, r := range map[string]*record{
		"In queue mode (ptb queue -- COMMAND) it would take": splitRun(1, 1, 1, 3),
		"6 nodes would take about 33% less time":             splitRun(1, 1, 1, 1),
		"2 nodes would end within 5%":                        giant(newRecord(run.Split, 6)),
		"longest files, and it would take about 3 min":       warmGiant(60),
		"With --cut, the nodes could share its cases":        warmGiant(0),
	} {
		says(t, strings.Join(r.group().Advice, "\n"), want)
	}
	neverSays(t, strings.Join(warmGiant(1).group().Advice, "\n"), "--cut")
}

func TestAWarmNodePaysItsStartupOnce(t *testing.T) {
	r := newRecord(run.Queue, 2)
	r.Accounted, r.Warm = true, true
	for node := 1; node <= 2; node++ {
		r.batch(node, 0, 30, alike(fmt.Sprint(node, "a"), 10, 10, 10)...)
		r.batch(node, 130, 0, alike(fmt.Sprint(node, "b"), 10, 10, 10)...)
	}
	if g := r.group(); g.Seconds != 230 || !near(g.ByCount, 230) {
		t.Errorf("the run took %g s, and would take %g s by count", g.Seconds, g.ByCount)
	}
}

func TestACutFileCountsAsTheSumOfItsParts(t *testing.T) {
	r := cutRun().report()
	// By count, one node boots and runs a (40 s) and long (300 s). A queue of whole files would give long a node of its own.
	if g := r.Groups[0]; !near(g.ByCount, 350) || !near(g.Uncut, 310) {
		t.Errorf("got %+v", g.Analysis)
	}
	says(t, r.Text(), `The floor is set by "x" in long (1 min 40 s).`, "Nodes put back 1 piece. With whole files it would have taken about 5 min 10 s.")
}

func TestAFileThatWasKeptWholeIsTheFloor(t *testing.T) {
	r := warmRun([]ran{{"whole", 100, 100}}, alike("a", 10, 1, 1))
	r.Cut, r.Cases = true, []history.CaseTime{{Path: "whole", Name: "x", Seconds: 50}, {Path: "whole", Name: "y", Seconds: 50}}
	says(t, r.report().Text(), "The floor is set by whole (1 min 40 s).")
	neverSays(t, r.report().Text(), "misses its real time")
}

func TestARetryOfWhatFailedChangesNoEstimate(t *testing.T) {
	r := cutRun()
	r.Batches[2].ExitCode = new(1)
	before := r.group()
	r.Nodes[1].Job = 3
	carried := r.batch(2, 900, 0)
	carried.Files, carried.CarriedOver = 1, true
	r.batch(2, 900, 0, ran{"long", 120, 15}).Piece = true
	g := r.group()
	if g.ByCount == 0 || g.ByCount != before.ByCount || g.Uncut != before.Uncut || g.Busy != before.Busy {
		t.Errorf("got %+v, and before the retry %+v", g, before)
	}
	if retry := g.Attempts[2]; retry.Files != 0 || retry.Pieces != 1 || !retry.Batches[0].CarriedOver || len(retry.Ran()) != 1 {
		t.Errorf("got %+v", retry)
	}
	says(t, r.report().Text(), "Job 3, a retry of node 2, left out 1 of its batches")
}

func TestAPendingPieceLeavesTheRunWithoutEstimates(t *testing.T) {
	r := cutRun()
	r.Batches, r.Pieces[0].Node, r.Pieces[0].Batch = r.Batches[:2], 0, 0
	if g := r.group(); len(g.Options)+len(g.Advice)+len(g.Floor) > 0 {
		t.Errorf("got %+v", g)
	}
	says(t, r.report().Text(), "1 piece that no node has claimed")
}

func TestReasonsToEstimateNothing(t *testing.T) {
	for reason, spoil := range map[string]func(*record){
		"Not all files were timed":  func(r *record) { r.Times = nil },
		"Most files had no history": func(r *record) { r.NewFiles = 31 },
		"several files at a time":   func(r *record) { r.Batches[0].Took = new(100.0) },
		"A batch failed before all": func(r *record) { r.Batches[0].ExitCode, r.Times[0].Files = new(1), r.Times[0].Files[:9] },
		"Node 2 started only after": func(r *record) { r.Batches[1].Started = r.Read },
	} {
		r := splitRun(1, 1)
		spoil(r)
		g := r.group()
		if says(t, strings.Join(g.Findings(), "\n"), reason); len(g.Options)+len(g.Advice) > 0 || g.ByCount > 0 {
			t.Errorf("%s, but there is %+v", reason, g.Analysis)
		}
	}
}

func TestARunThatThePolicyWouldNotHaveMadeIsComparedOnlyWithACount(t *testing.T) {
	g := warmRun(alike("a", 50, 1, 1), alike("b", 10, 1, 1)).group()
	if says(t, g.NoEstimates, "misses its real time"); len(g.Options) != 1 || !near(g.ByCount, 31) {
		t.Errorf("got %+v", g.Analysis)
	}
}

func TestFewerNodesAreLeftOutIfItMattersWhichMachinesRemain(t *testing.T) {
	g := warmRun(alike("a", 40, 1, 1), alike("b", 20, 1, 2), alike("c", 40, 1, 1), alike("d", 40, 1, 1)).group()
	says(t, g.NoEstimates, "which machine gets what", "2 nodes")
	if slices.ContainsFunc(g.Options, func(o Option) bool { return o.Nodes == 2 }) || !strings.Contains(labels(g.Options), "8 nodes") {
		t.Errorf("got %+v", g.Options)
	}
}
