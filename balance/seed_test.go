package balance

import (
	"slices"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// runOnRef lets one node run a new pipeline, in which the given files each have a case that ends so. It returns the node's batches.
func (g *group) runOnRef(ref string, failFast bool, outcomes map[string]run.Outcome) (batches [][]string) {
	g.Helper()
	g.attempt.Pipeline = lastID.Add(1)
	g.attempt.Accounted, g.attempt.FailFast, g.attempt.Ref = true, failFast, ref
	n := g.join(1)
	for {
		b := ts.Must(n.Next(g.Context()))(g)
		if b == nil {
			g.expectEachFileOnce(batches...)
			return batches
		}
		r := g.result(b)
		for i, path := range b.Files {
			if outcome, named := outcomes[path]; named {
				r.Files[i].Cases = []run.CaseResult{{Name: "adds", Outcome: outcome}}
			}
			if outcomes[path] == run.Failed {
				r.ExitCode = 1
			}
		}
		n.Finish(r)
		batches = append(batches, b.Files)
	}
}

func TestFailingFastStartsWithWhatFailedAndWhatChanged(t *testing.T) {
	t.Parallel()
	g := newGroup(t, ts.Plain.Database(t), run.Queue, 2, 60)
	g.attempt.Warm = true
	files := g.attempt.Files
	for i := range files {
		files[i].Blob = int64(i + 1)
	}
	// All of these are quick files, which usually go last.
	failed, flaky, failedElsewhere, changed, changedAndSlower := files[10].Path, files[11].Path, files[12].Path, &files[24], &files[9]
	expectAlone := func(what string, batches [][]string, first ...string) {
		t.Helper()
		if got := slices.Concat(batches[:len(first)]...); !slices.Equal(got, first) || len(batches[len(first)]) < 2 {
			t.Errorf("%s: the first batches are %v, and only %v should go early, each alone", what, batches[:len(first)+1], first)
		}
	}
	expectAlone("with no last run", g.runOnRef("topic", true, map[string]run.Outcome{failed: run.Failed, flaky: run.Flaky}))
	expectAlone("on another ref", g.runOnRef("main", true, map[string]run.Outcome{failedElsewhere: run.Failed}))

	changed.Blob, changedAndSlower.Blob = 1000, 1001
	expectAlone("after a failure and changes", g.runOnRef("topic", true, nil), failed, changed.Path, changedAndSlower.Path)
	expectAlone("once those have passed", g.runOnRef("topic", true, map[string]run.Outcome{failed: run.Failed}))

	changed.Blob++
	expectAlone("without --fail-fast", g.runOnRef("topic", false, map[string]run.Outcome{failed: run.Failed}))
	g.attempt.Warm = false
	expectAlone("with a process for each batch", g.runOnRef("topic", true, nil))
}
