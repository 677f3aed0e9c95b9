package driver

import (
	"fmt"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/report"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// Node 1 puts back three cases. Node 2 claims them, puts one back again, fails that one, and is retried with --replay failed.
func TestReportAndBatchesShowPieces(t *testing.T) {
	s := testsite.New(t)
	store, warm := ts.Must(balance.Open(s.DB.URL, time.Minute))(t), policy.Policy{Warm: true}
	enter := func(node int, job int64) int {
		return ts.Must(store.Enter(t.Context(), balance.Entry{Accounted: true, Cut: true, Attempt: balance.Attempt{
			Project: 1, Pipeline: 7, PipelineCreated: time.Now(), Group: "pytest", TimingsKey: "pytest", Job: job, Node: node, Nodes: 2,
			Mode: balance.Queue, Policy: warm, Files: []policy.File{{Path: "long one.py"}},
		}}))(t).Replays
	}
	advance := func(node int, job int64, replays, after int, result *balance.Result) {
		ts.Must(store.Advance(t.Context(), balance.Step{
			Project: 1, Pipeline: 7, Group: "pytest", Job: job, Node: node, After: after, Result: result, Replays: replays, Policy: warm, ReplayFailed: true,
		}))(t)
	}
	putBack := func(node int, seconds float64, cases ...string) {
		ts.Must(store.Pulse(t.Context(), balance.Pulse{
			Project: 1, Pipeline: 7, Group: "pytest", Job: int64(node), Node: node, Batch: 1,
			Pieces: []balance.Piece{{Serial: 1, File: "long one.py", Cases: cases, Seconds: seconds}},
		}))(t)
	}
	took := func(seconds float64, code int, name string) *balance.Result {
		return &balance.Result{
			ExitCode: code, Seconds: seconds, Partial: true, Files: map[string]balance.FileResult{"long one.py": {Seconds: seconds, Failed: code != 0}},
			CaseSeconds: map[string]map[string]float64{"long one.py": {name: seconds}},
		}
	}
	advance(1, 1, enter(1, 1), 0, nil)
	putBack(1, 60, "x", "y", "z")
	advance(2, 2, enter(2, 2), 0, nil)
	putBack(2, 20, "y")
	advance(2, 2, 0, 1, took(40, 0, "x"))
	advance(2, 2, 0, 2, took(20, 1, "y"))
	advance(1, 1, 0, 1, took(50, 0, "w"))
	replays := enter(2, 3)
	advance(2, 3, replays, 0, nil)
	advance(2, 3, replays, 1, nil)
	advance(2, 3, replays, 2, took(20, 0, "y"))

	g := testsite.Decode[report.Report](t, s.PTB("report", "--pipeline", "7", "--json")).Groups[0]
	if got, want := fmt.Sprintf("%t %d %v", g.Finished, g.Pieces, g.Floor), "true 2 [{long one.py w 50}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if retry := g.Attempts[2]; !retry.Batches[0].CarriedOver || retry.Batches[1].CarriedOver || retry.Pieces != 1 || g.Attempts[1].Batches[0].Piece.Cases != 2 {
		t.Errorf("got %+v", g.Attempts)
	}
	batches := func(node string, flags ...string) string {
		return s.PTB(append([]string{"batches", "--pipeline", "7", "--node", node}, flags...)...)
	}
	if got := batches("2"); got != "'long one.py'\n'long one.py'\n" {
		t.Errorf("got %q", got)
	}
	for node, want := range map[string]string{"1": "[{[{long one.py [] [] [x y z]}]}]", "2": "[{[{long one.py [x z] [] []}]} {[{long one.py [y] [] []}]}]"} {
		if got := fmt.Sprint(testsite.Decode[[]struct{ Cut []balance.Selection }](t, batches(node, "--cases"))); got != want {
			t.Errorf("node %s: got %s, want %s", node, got, want)
		}
	}
	s.Says(string(ts.Must(s.Command("batches", "--pipeline", "7", "--node", "2").CombinedOutput())(t)), "batch 1 ran only 2 cases of long one.py")
}
