package cancel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

const firstRelease, secondRelease = "0.1.0", "0.2.0"

// load replaces all that Redis and the running jobs hold by a dump, and sets the clock to a minute after the dump's time.
func (w *world) load(name string) (d dump) {
	ts.Check(w, json.Unmarshal(ts.Must(os.ReadFile(filepath.Join("testdata", name+".json")))(w), &d))
	w.flush()
	for key, fields := range d.Hashes {
		for field, value := range fields {
			ts.Check(w, w.server.Client.HSet(w.Context(), key, field, value).Err())
		}
	}
	for key, members := range d.Lists {
		ts.Check(w, w.server.Client.ZAdd(w.Context(), key, members...).Err())
	}
	w.memories.Clear()
	for id, memory := range d.Memories {
		w.memories.Store(id, memory)
	}
	w.began, w.elapsed = d.Time, time.Minute
	return d
}

// stored is a world in which a release has left its data in Redis, and GitLab has the same pipelines.
type stored struct {
	*world
	past
	dump    dump
	release string
}

func eachRelease(t *testing.T, test func(stored)) {
	t.Parallel()
	for _, release := range []string{firstRelease, secondRelease} {
		t.Run(release, func(t *testing.T) { test(openRelease(t, release)) })
	}
}

func openRelease(t *testing.T, release string) stored {
	w := newWorld(t, true, 0)
	played := w.playPast()
	return stored{w, played, w.load(release), release}
}

// settle has a job report, which upgrades its ref. It then lets the pause pass that follows the upgrade of a ref of 0.1.0.
func (s stored) settle(job Job) {
	s.runs(job)
	s.elapsed += time.Minute
}

// expectShown compares today's entries with those that a release showed.
func (w *world) expectShown(release string, shown shownRef) {
	w.Helper()
	got := ts.Must(w.Show(w.Context(), shown.Ref))(w)
	if len(got) != len(shown.Entries) || len(got) == 0 {
		w.Fatalf("%s has %d pipelines, and the release showed %d", shown.Ref, len(got), len(shown.Entries))
	}
	for i, want := range shown.Entries {
		if release == firstRelease { // its entries lack these two
			got[i].Created, got[i].Outcome = time.Time{}, ""
		}
		for _, e := range []*Entry{&got[i], &want} {
			e.Created = e.Created.UTC()
			slices.SortFunc(e.Jobs, func(a, b SeenJob) int { return cmp.Compare(a.ID, b.ID) })
		}
		if !reflect.DeepEqual(got[i], want) {
			w.Errorf("%s has\n%+v\nand the release showed\n%+v", shown.Ref, got[i], want)
		}
	}
}

func TestAStoredRefIsShownAsItsReleaseShowedIt(t *testing.T) {
	eachRelease(t, func(s stored) {
		for _, shown := range s.dump.Shown {
			s.expectShown(s.release, shown)
		}
		want := map[string]string{
			firstRelease:  "ptb cancelled it, because a newer pipeline replaced it",
			secondRelease: fmt.Sprintf("ptb cancelled it, because pipeline %d replaced it", s.optedOut.ID),
		}
		if got := s.entry(s.cancelled.pipeline).Outcome; got != want[s.release] {
			s.Errorf("the outcome is %q", got)
		}
		if n := ts.Must(s.Stats(s.Context()))(s).Counts[PipelinesCancelled]; n != 1 {
			s.Errorf("%d cancelled pipelines are counted", n)
		}
	})
}

func TestAnUpgradeChangesNoVerdict(t *testing.T) {
	eachRelease(t, func(s stored) {
		for _, shown := range s.dump.Shown {
			ref := ts.Must(s.located(s.Context(), shown.Ref))(s)
			ts.Check(s, s.tell(s.Context(), ref, event{Kind: kindPinned})) // it names no pipeline, so it only upgrades the ref
			s.expectShown(s.release, shown)
		}
		// As long as the ref's record names that commit, every event would upgrade it again.
		record := ts.Must(s.server.Client.HGet(s.Context(), Ref{Project: shop, Branch: "feature"}.key(), "h").Result())(s)
		if strings.Contains(record, short(s.latest.SHA)) {
			s.Errorf("the record is still %q", record)
		}
	})
}

func TestStoredPipelinesAreCancelledOrSpared(t *testing.T) {
	eachRelease(t, func(s stored) {
		s.settle(s.latest.job)
		s.runs(s.latest.job)
		s.expectCancels(whole(s.cancelled.pipeline), whole(s.redundant.pipeline))

		newest := s.pushAndStart()
		s.expectRedundant(newest.job, false)
		s.expectCancels(whole(s.cancelled.pipeline), whole(s.redundant.pipeline), whole(s.sameCommit.pipeline), whole(s.latest.pipeline))
		for _, spared := range []running{s.optedOut, s.pinned, s.retried} {
			s.expectRedundant(spared.job, false)
		}
	})
}

func TestStoredJobsShowWhatIsARetry(t *testing.T) {
	eachRelease(t, func(s stored) {
		s.useHost("")
		s.settle(s.latest.job)
		if !s.runs(s.redundant.job).Redundant {
			s.Error("a job that ran through the upgrade isn't stopped")
		}
		if !s.runs(s.job(s.redundant.pipeline, "test", true)).Exempt {
			s.Error("a job with a stored job's name isn't a retry")
		}
		if !s.runs(s.job(s.cancelled.pipeline, "another", true)).Exempt {
			s.Error("a job that starts in a cancelled pipeline isn't a retry")
		}
	})
}

// Version 0.1.0 went by the ids, and so had these two the wrong way round. Their jobs' next reports correct that.
func TestStoredPipelinesAreOrderedByTheirPushes(t *testing.T) {
	eachRelease(t, func(s stored) {
		s.useHost("")
		s.settle(s.laterPush.job)
		s.expectRedundant(s.laterPush.job, false)
		s.expectRedundant(s.earlierPush.job, true)
		s.expectRedundant(s.laterPush.job, false)
	})
}

func TestAStoredFinishedPipelineCanBecomeTheLatest(t *testing.T) {
	eachRelease(t, func(s stored) {
		s.useHost("")
		s.settle(s.oldest.job)
		s.lab.Change(func() {
			s.pending.Status, s.pending.Invalid = "failed", true
			s.pending.Created = s.now() // the only time in such a webhook, and it must be later than the stored status
		})
		s.hook(s.pending)
		if answer := s.runs(s.oldest.job); !answer.Redundant || answer.Latest != s.finished.ID {
			s.Errorf("got %+v", answer)
		}
	})
}

func TestAStoredRefBelongsToOneInstance(t *testing.T) {
	eachRelease(t, func(s stored) {
		ref := Ref{Project: shop, Branch: "feature"}
		want := map[string][]string{firstRelease: {dumpedInstance}, secondRelease: {dumpedInstance, otherInstance}}
		s.runs(s.latest.job)
		if got := ts.Must(s.Instances(s.Context(), ref))(s); !slices.Equal(got, want[s.release]) {
			s.Errorf("the instances are %q", got)
		}
		ref.Instance = "third.example.com"
		if got := ts.Must(s.Show(s.Context(), ref))(s); len(got) > 0 {
			s.Errorf("another instance sees %+v", got)
		}
	})
}

func TestASweepTakesUpStoredRefs(t *testing.T) {
	eachRelease(t, func(s stored) {
		s.later(time.Minute)
		s.later(2 * time.Minute)
		got := s.lab.Cancels()
		want := []string{whole(s.cancelled.pipeline), whole(s.redundant.pipeline), whole(s.earlierPush.pipeline), whole(s.oldest.pipeline)}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			s.Errorf("cancelled %q, want %q", got, want)
		}
	})
}

func TestTheSecondReleasesListOfRefsOpens(t *testing.T) {
	t.Parallel()
	s := openRelease(t, secondRelease)
	want := []Ref{{Project: shop, Branch: "unsure"}, {Project: shop, Branch: "swapped"}, {Project: shop, Branch: "feature"}}
	if got := ts.Must(s.Refs(t.Context(), shop))(t); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAJobsCopyFromTheSecondReleaseRestoresItsRef(t *testing.T) {
	t.Parallel()
	s := openRelease(t, secondRelease)
	s.flush()
	job := s.latest.job
	job.Memory = s.dump.Memories[job.ID]
	ts.Must(s.JobRuns(t.Context(), job))(t) // it doesn't act on the answer, so nothing is read from GitLab
	for p, want := range map[*pipeline]string{
		s.optedOut.pipeline: "its mode is none",
		s.pinned.pipeline:   "a job that is not interruptible has started",
		s.retried.pipeline:  "one of its jobs was retried",
		s.latest.pipeline:   "it is the latest",
	} {
		if got := s.entry(p).Spared; got != want {
			t.Errorf("pipeline %d is spared because %q, want %q", p.ID, got, want)
		}
	}
}

func TestARefThatBothReleasesWroteOpens(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	for _, shown := range w.load("0.1.0-after-0.2.0").Shown {
		w.expectShown(secondRelease, shown)
		ts.Check(t, w.tell(t.Context(), shown.Ref, event{Kind: kindPinned}))
		w.expectShown(secondRelease, shown)
	}
}
