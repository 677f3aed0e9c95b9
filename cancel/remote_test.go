package cancel

import (
	"fmt"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// remote is a job as `ptb serve` knows it from an ID token, which has the source branch even for a merge request.
func (w *world) remote(p *pipeline, mergeRequest int64) Job {
	job := w.job(p, "test", true)
	job.Remote, job.Pipeline.Ref, job.Pipeline.MergeRequest = true, "feature", mergeRequest
	job.Pipeline.ServerURL, job.Pipeline.BeforeSHA, job.Pipeline.Created = "", "", time.Time{}
	return job
}

func TestARemoteJobCountsAsInterruptible(t *testing.T) {
	t.Parallel()
	for _, mode := range []Mode{Conservative, Interruptible} {
		for iid, on := range []func(*pipeline){func(*pipeline) {}, mergeRequest(shop, shop, "1/merge"), mergeRequest(fork, shop, "2/head")} {
			w := newWorld(t, true, mode)
			old := w.push(on)
			job := w.remote(old, int64(iid))
			w.runs(job)
			if w.runs(w.remote(w.push(on), int64(iid))); mode == Conservative {
				w.expectCancels(whole(old))
			} else {
				w.expectCancels(fmt.Sprint("job ", job.ID))
			}
		}
	}
}

func TestARemoteJobCannotLieItsWayIntoAnotherRef(t *testing.T) {
	t.Parallel()
	for _, withToken := range []bool{false, true} {
		w := newWorld(t, withToken, Interruptible)
		for i, c := range []struct{ victim, liar func(*pipeline) }{
			{mergeRequest(shop, shop, "1/head"), mergeRequest(shop, shop, "9/head")},
			{mergeRequest(shop, shop, "2/head"), mergeRequest(shop, shop, "2/train")},
			{mergeRequest(fork, shop, "3/head"), mergeRequest(fork, shop, "8/head")},
		} {
			victim := w.start(w.push(c.victim), "test")
			w.runs(w.remote(w.push(c.liar), int64(i+1)))
			w.expectRedundant(victim, false)
		}

		// Nor can it claim that its push came after another.
		older, head := w.push(), w.push()
		victim, liar := w.start(head, "test"), w.remote(older, 0)
		liar.Pipeline.BeforeSHA, liar.Pipeline.Created, liar.Interruptible = head.SHA, time.Now().Add(time.Hour), false
		w.runs(liar)
		w.expectRedundant(victim, false)
		w.expectCancels()
	}
}

func TestWithoutATokenARemoteJobUpdatesOnlyAKnownPipeline(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	p := w.push()
	job := w.remote(p, 0)
	job.Mode = None
	if w.runs(job); w.entry(p).ID != 0 {
		t.Errorf("the index has %+v", w.entry(p))
	}
	w.hook(p)
	if ts.Must(w.JobEnded(t.Context(), job, "success"))(t); w.entry(p).Mode != None {
		t.Errorf("the index has %+v", w.entry(p))
	}
}

func TestAFinishedRemoteJobsOptOutSurvivesALossOfData(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, Interruptible)
	old := w.push()
	running, optOut := w.remote(old, 0), w.remote(old, 0)
	optOut.Name, optOut.Mode = "opt out", None
	w.lab.Change(func() { old.Jobs[0].Retried, old.Jobs[1].Name = false, optOut.Name })
	w.runs(running)
	w.runs(optOut)
	w.ends(old, optOut)

	w.flush()
	w.hook(w.push())
	w.runs(running)
	if w.later(2 * time.Minute); w.entry(old).Spared != "its mode is none" {
		t.Errorf("the index has %+v", w.entry(old))
	}
	w.expectCancels()
}
