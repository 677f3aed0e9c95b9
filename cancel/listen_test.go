package cancel

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// listener is a running job with a service of its own, as under the driver.
type listener struct {
	w       *world
	last    atomic.Pointer[Answer]
	reports atomic.Int64
	heard   chan struct{} // has a value if an answer has come since it was last read
}

// listen returns once the job has reported. Unless a change says otherwise, the job makes no slow check, so it hears only what wakes it.
// Its clock stays at the world's present time.
func (w *world) listen(r Redis, job Job, changes ...func(*Service)) *listener {
	settings := Settings{Rules: w.rules, Redis: r, GitLabURL: w.lab.URL, OneJob: true}
	if w.gitlab != nil {
		settings.Token = testgitlab.Token
	}
	service := ts.Must(New(settings, quiet()))(w)
	now := w.now()
	service.clock = func() time.Time { return now }
	service.checkEvery = time.Hour
	for _, change := range changes {
		change(service)
	}
	l := &listener{w: w, heard: make(chan struct{}, 1)}
	ctx, stop := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		service.Listen(ctx, job, Answer{}, func(answer Answer, err error) {
			if err != nil {
				return
			}
			l.reports.Add(1)
			l.last.Store(&answer)
			select {
			case l.heard <- struct{}{}:
			default:
			}
		})
	})
	w.Cleanup(func() { stop(); running.Wait(); _ = service.Close() })
	l.await("it has reported", func(Answer) bool { return true })
	return l
}

// await returns once the job's latest answer is as wanted.
func (l *listener) await(what string, holds func(Answer) bool) {
	l.w.Helper()
	giveUp := time.After(giveUpAfter)
	for last := l.last.Load(); last == nil || !holds(*last); last = l.last.Load() {
		select {
		case <-l.heard:
		case <-giveUp:
			l.w.Fatal("a job never heard that " + what)
		}
	}
}

func isRedundant(a Answer) bool { return a.Redundant }

// isReplaced doesn't wait out the pause that follows a loss of data.
func isReplaced(a Answer) bool { return a.Redundant || a.Undecided > 0 }

func (w *world) direct() Redis { return Redis{URL: w.server.URL()} }

func TestAJobReportsOnlyWhenItHasSomethingToLearn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	old := w.push()
	job := w.listen(w.direct(), w.job(old, "test", true))
	w.ends(old, w.start(old, "sibling"))
	w.hook(old)
	w.start(w.push(func(p *pipeline) { p.Ref = "other" }), "test")
	w.eventually("the job waits", func() bool { return w.server.Waiting() == 1 })
	w.start(w.push(), "test")
	job.await("it is redundant", isRedundant)
	w.eventually("the job waits again", func() bool { return w.server.Waiting() == 1 })
	if n := job.reports.Load(); n != 2 {
		t.Errorf("it reported %d times", n)
	}
}

func TestAPushBetweenAReportAndTheWaitIsHeard(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	w.checkEvery = time.Hour
	job := w.job(w.push(), "test", true)
	first := w.runs(job)
	w.start(w.push(), "test")
	ts.Check(t, w.server.Client.Persist(t.Context(), first.ref.changesKey()).Err()) // the stream expires by Redis's own clock
	ctx, stop := context.WithTimeout(t.Context(), giveUpAfter)
	defer stop()
	var heard Answer
	w.Listen(ctx, job, first, func(answer Answer, _ error) { heard = answer; stop() })
	if !heard.Redundant {
		t.Errorf("it heard %+v", heard)
	}
}

func TestAUserWithoutChannelsOrStreamsStillWorks(t *testing.T) {
	t.Parallel()
	for name, denied := range map[string]string{"channels": "-@pubsub", "streams": "-@stream"} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, ts.NewRedis(t, "user ptb on >sesame ~ptb:* resetchannels +@all -@dangerous "+denied), false, 0)
			r, canWake := Redis{URL: "redis://ptb:sesame@" + w.server.Address}, name == "channels"
			w.use(Settings{Rules: w.rules, Redis: r})
			if err := w.CheckWaking(t.Context()); (err == nil) != canWake {
				t.Errorf("the check of waking gives %v", err)
			}
			job := w.listen(r, w.job(w.push(), "test", true), func(s *Service) {
				if !canWake {
					s.checkEvery = 50 * time.Millisecond
				}
			})
			w.start(w.push(), "test")
			job.await("it is replaced", isReplaced)
		})
	}
}

func TestAListeningJobRepeatsACancellationWhenItIsDue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	old := w.push()
	job := w.listen(w.direct(), w.job(old, "test", true), func(s *Service) { s.clock = nil })
	var failures atomic.Int64
	w.lab.Change(func() {
		w.lab.Fail = func(r *http.Request) int {
			if strings.HasSuffix(r.URL.Path, "/cancel") && failures.Add(1) == 1 {
				return http.StatusBadGateway
			}
			return 0
		}
	})
	newer := w.push()
	w.elapsed = -14 * time.Second // so for the job, whose clock runs, the pause of 15 seconds ends after one
	w.start(newer, "test")
	job.await("its pipeline is cancelled", func(Answer) bool { return len(w.lab.Cancels()) == 1 })
	if w.expectCancels(whole(old)); failures.Load() != 2 {
		t.Errorf("GitLab was asked %d times", failures.Load())
	}
}

func TestAListeningJobKeepsUpWithWhatProtectsItsPipeline(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	old := w.push()
	job := w.listen(w.direct(), w.job(old, "test", true))
	optOut := w.job(old, "opt out", true)
	optOut.Mode = None
	revision := w.runs(optOut).Memory.Revision
	w.ends(old, optOut)
	job.await("a job has opted out", func(a Answer) bool { return a.Memory.Revision == revision })
	w.flush()
	newer := w.push()
	w.start(newer, "test")
	job.await("there is a newer pipeline", func(a Answer) bool { return a.Latest == newer.ID })
	if w.elapsed = time.Minute; w.entry(old).Spared != "its mode is none" {
		t.Errorf("got %+v", w.entry(old))
	}
}
