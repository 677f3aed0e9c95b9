package cancel

import (
	_ "embed"
	"slices"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

//go:embed testdata/first-release.lua
var releasedScript string

// released sends an event as the first release does without a token. It returns that script's latest pipeline, and whether the event's own is redundant.
func (w *world) released(job Job, k kind) (latest int64, redundant bool) {
	w.Helper()
	ref, _ := job.Pipeline.ref()
	answer := ts.Must(w.server.Client.Eval(w.Context(), releasedScript, []string{ref.key()},
		string(k), job.Pipeline.ID, int(Interruptible), false, true, int(w.skew.Seconds()),
		short(job.Pipeline.SHA), job.Pipeline.Created.Unix(), 3600, "AAAAAAAA", job.ID, "r", "i", int(job.Mode), false).Int64Slice())(w)
	return answer[0], answer[1] == 1
}

func TestASlowCheckFindsAPushThatTheReleaseRecorded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	job := w.listen(w.direct(), w.job(w.push(), "test", true), func(s *Service) { s.checkEvery = 50 * time.Millisecond })
	newer := w.job(w.push(), "test", true)
	w.released(newer, kindJob)
	job.await("it is redundant", isRedundant)

	// The release's later word that this pipeline is invalid counts too.
	w.released(newer, kindVoid)
	job.await("it is the latest again", func(a Answer) bool { return !a.Redundant })
}

func TestTheReleaseWorksOnWhatThisVersionStores(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	oldest := w.job(w.push(), "test", true)
	w.released(oldest, kindJob)
	optOut := w.job(w.push(), "test", true)
	optOut.Mode = None
	w.released(optOut, kindJob)
	newest := w.start(w.push(), "test")
	other := newWorldOn(t, w.server, false, 0)
	other.lastID = 100
	other.start(other.push(), "test")

	for job, want := range map[*Job]bool{&oldest: true, &optOut: false} {
		if latest, redundant := w.released(*job, kindJob); latest != newest.Pipeline.ID || redundant != want {
			t.Errorf("pipeline %d: the release takes %d for the latest, and redundant is %t", job.Pipeline.ID, latest, redundant)
		}
	}
	var reasons []string
	for _, e := range ts.Must(w.Show(t.Context(), Ref{Project: shop, Branch: "feature"}))(t) {
		reasons = append(reasons, e.Spared)
	}
	if !slices.Equal(reasons, []string{"it is the latest", "its mode is none", ""}) {
		t.Errorf("the reasons are %q", reasons)
	}

	// The release prunes the hash, and leaves the fields that it doesn't know.
	w.skew = 8 * 24 * time.Hour
	survivor := w.job(w.push(), "test", true)
	w.released(survivor, kindJob)
	w.start(w.push(), "test")
	if _, redundant := w.released(survivor, kindJob); !redundant || w.entry(&pipeline{ID: survivor.Pipeline.ID}).Spared != "" {
		t.Errorf("after pruning, the index has %+v", w.entry(&pipeline{ID: survivor.Pipeline.ID}))
	}
}
