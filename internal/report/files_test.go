package report

import (
	"fmt"
	"slices"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

func expectFiles(t *testing.T, r *record, want ...string) {
	t.Helper()
	var got []string
	for _, f := range Files(r.RunRecord) {
		took := "untimed"
		if f.Seconds != nil {
			took = fmt.Sprint(*f.Seconds)
		}
		got = append(got, fmt.Sprintf("%s in %d/%d: %g, %s, %s", f.Path, f.Node, f.Batch, f.Expected, took, f.State))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFilesStateIsOfItsLatestAttemptAndItsTimeOfItsFirst(t *testing.T) {
	r := newRecord(run.Queue, 1)
	r.batch(1, 0, 1, ran{"a", 2, 3}, ran{"b", 4, 5}, ran{"c", 6, 7}).ExitCode = new(1)
	r.Times[0].Files, r.Times[0].Failed = r.Times[0].Files[:2], []balance.FileKey{balance.KeyOf("b")}
	r.Assignments = append(r.Assignments, history.Assignment{Path: "d", Guess: 8})
	expectFiles(t, r, "a in 1/1: 2, 3, passed", "b in 1/1: 4, 5, failed", "c in 1/1: 6, untimed, ran", "d in 0/0: 8, untimed, pending")

	r.Nodes[0].Job = 2
	r.batch(1, 100, 1, ran{"a", 2, 30}, ran{"b", 4, 50}, ran{"c", 6, 70})
	expectFiles(t, r, "a in 1/1: 2, 3, passed", "b in 1/1: 4, 5, passed", "c in 1/1: 6, 70, passed", "d in 0/0: 8, untimed, pending")
}

func TestEachPartOfACutFileIsListed(t *testing.T) {
	expectFiles(t, cutRun(), "a in 1/1: 40, 40, passed", "b in 2/1: 10, 10, passed", "long in 1/1: 80, 150, passed", "long in 2/2: 120, 150, passed")
}

func TestGuessesFromSizesAreNotShownAsSeconds(t *testing.T) {
	r := newRecord(run.Queue, 1)
	r.batch(1, 0, 1, ran{"a", 2, 3})
	r.NewFiles = 1
	expectFiles(t, r, "a in 1/1: 0, 3, passed")
}

func TestALongListKeepsTheFailedAndTheSlowest(t *testing.T) {
	files := make([]FileRun, MaxListed+2)
	for i := range files {
		files[i] = FileRun{Path: fmt.Sprintf("%06d", i), Node: 1, Batch: 1, Seconds: new(float64(i)), State: Passed}
	}
	files[0].State = Failed
	if got := listed(files); len(got) != MaxListed || got[0].Path != "000000" || got[1].Path != "000003" {
		t.Errorf("got %d files, starting with %+v", len(got), got[:2])
	}
}
