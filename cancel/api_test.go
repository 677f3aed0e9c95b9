package cancel

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestCancelledOnceHoweverManyNotice(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	old := w.push()
	w.start(old, "test")
	newer := w.push()
	var hosts sync.WaitGroup
	for i := range 20 {
		job := w.job(newer, fmt.Sprint(i), true)
		hosts.Go(func() { w.runs(job) })
	}
	hosts.Wait()
	w.later(time.Hour)
	w.expectCancels(whole(old))

	if got := w.entry(old).Outcome; got != fmt.Sprintf("ptb cancelled it, because pipeline %d replaced it", newer.ID) {
		t.Errorf("the outcome is %q", got)
	}

	w.lab.Change(func() { old.Status, old.Updated = "running", time.Now().Add(time.Minute) })
	if !w.runs(w.job(old, "started after the cancellation", true)).Exempt {
		t.Error("that job is a retry")
	}
}

func TestConservativeSpares(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*world, *pipeline){
		"an uninterruptible job here": func(w *world, p *pipeline) { w.runs(w.job(p, "deploy", false)) },
		"a job on another runner, on the third page": func(w *world, p *pipeline) {
			for i := range 250 {
				p.Jobs = append(p.Jobs, &testgitlab.Job{ID: int64(1000 + i), Name: fmt.Sprint(i), Status: "created"})
			}
			w.job(p, "deploy", false)
		},
		"a child pipeline": func(_ *world, p *pipeline) {
			p.Triggers = []*testgitlab.Job{{Status: "success", Started: &p.Created, Finished: &p.Created}}
		},
		"its own mode": func(w *world, p *pipeline) { job := w.job(p, "other", true); job.Mode = None; w.runs(job) },
		"a retry elsewhere": func(_ *world, p *pipeline) {
			p.Jobs = append(p.Jobs, &testgitlab.Job{Name: "x", Retried: true}, &testgitlab.Job{Name: "x", Status: "pending"})
		},
		"having finished": func(_ *world, p *pipeline) { p.Status = "success" },
		"a dry run":       func(w *world, _ *pipeline) { w.rules.DryRun = true },
		"a flushed Redis": func(w *world, _ *pipeline) { w.flush() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, true, Conservative)
			old := w.push()
			w.start(old, "test")
			prepare(w, old)
			w.hook(w.push())
			w.later(time.Minute)
			w.expectCancels()
		})
	}
}

func TestInterruptibleCancelsOnlySuchJobs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, Interruptible)
	old := w.push()
	first := w.start(old, "test 1/2")
	w.runs(w.job(old, "deploy", false))
	w.hook(w.push())
	w.runs(first)
	second := w.start(old, "test 2/2")
	w.expectCancels(fmt.Sprint("job ", first.ID), fmt.Sprint("job ", second.ID))
	if got := w.entry(old).Outcome; !strings.HasPrefix(got, "ptb cancelled 2 of its jobs, because pipeline ") {
		t.Errorf("the outcome is %q", got)
	}
}

func TestAFailedCancellationIsTriedAgainAfterItsPause(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	old := w.push()
	w.start(old, "test")
	newer := w.push()
	w.lab.FailCancels(http.StatusBadGateway, http.StatusTooManyRequests)
	w.hook(newer)
	w.later(20 * time.Second) // meets the 429
	w.later(40 * time.Second)
	w.hook(newer)
	w.expectCancels()
	w.later(25 * time.Second)
	w.expectCancels(whole(old))
}

func TestAnAnswerOf200IsChecked(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	old := w.push(func(p *pipeline) { p.Stubborn = true })
	w.start(old, "test")
	w.hook(w.push())
	w.lab.Change(func() { old.Stubborn = false })
	w.later(20 * time.Second)
	w.later(time.Hour)
	w.expectCancels(whole(old), whole(old))
}

func TestASkippedInvalidOrDeletedPipelineIsNeverLatest(t *testing.T) {
	t.Parallel()
	for _, withToken := range []bool{false, true} {
		w := newWorld(t, withToken, Interruptible)
		old := w.push()
		job := w.start(old, "test")
		w.hook(w.push(func(p *pipeline) { p.Status = "skipped" }))
		w.hook(w.push(func(p *pipeline) { p.Status, p.Invalid = "failed", true }))
		if withToken {
			deleted := w.push()
			w.lab.Delete(deleted)
			w.hook(deleted)
			w.hook(deleted)
		}
		if answer := w.runs(job); answer.Redundant || answer.Latest != old.ID {
			t.Errorf("got %+v", answer)
		}
		w.expectCancels()
	}
}

func TestSweepNoticesADeletedPipeline(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, None)
	older, latest := w.push(), w.push()
	w.hook(latest)
	w.lab.Delete(latest)
	if w.later(2 * time.Minute); w.entry(older).Spared != "it is the latest" {
		t.Errorf("got %+v", w.entry(older))
	}
}

func TestRebuildAfterRedisLosesItsData(t *testing.T) {
	t.Parallel()
	for _, bySweep := range []bool{false, true} {
		w := newWorld(t, true, 0)
		w.rules.BeforeFirstJob = true
		w.later(0)
		old := w.push()
		for range 120 {
			w.push(func(p *pipeline) { p.Status = "success" })
		}
		latest := w.push()
		w.push(func(p *pipeline) { p.Tag = true })
		w.push(func(p *pipeline) { p.Status, p.Invalid = "failed", true })
		oldInFork := w.push(mergeRequest(fork, shop, "3/head"))
		w.push(mergeRequest(fork, shop, "3/head"))
		w.push(mergeRequest(fork, fork, "3/head"))
		w.push(mergeRequest(fork, shop, "4/head"))
		w.push(mergeRequest(shop, shop, "3/train"))
		w.flush()
		if bySweep {
			w.later(0)
			w.expectCancels(whole(old), whole(oldInFork))
		} else {
			w.start(latest, "test")
			w.expectCancels(whole(old))
		}
	}
}

func TestTheTokenFollowsNoRedirect(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	moved := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer moved.Close()
	w := newWorld(t, true, 0)
	if projects := ts.Must(w.CheckToken(t.Context()))(t); len(projects) != 2 {
		t.Errorf("the token covers %q", projects)
	}
	w.gitlab = ts.Must(newGitLab(moved.URL, testgitlab.Token))(t)
	if _, err := w.CheckToken(t.Context()); err == nil || reached.Load() {
		t.Errorf("the redirect was followed: %v", err)
	}
}
