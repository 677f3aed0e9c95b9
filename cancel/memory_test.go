package cancel

import (
	"testing"
	"time"
)

func TestARunningJobRestoresWhatProtectsAPipeline(t *testing.T) {
	t.Parallel()
	for reason, protect := range map[string]func(*Job){
		"its mode is none": func(j *Job) { j.Mode = None },
		"a job that is not interruptible has started": func(j *Job) { j.Interruptible = false },
		"one of its jobs was retried":                 func(j *Job) { j.Retry = true },
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t, true, 0)
			old := w.push()
			finished := w.job(old, "first", true)
			protect(&finished)
			w.runs(finished)
			w.ends(old, finished)
			// Only a job of the newer pipeline is running when Redis loses its data.
			running := w.start(w.push(), "test")
			w.flush()
			w.runs(running)
			w.elapsed = time.Minute
			if w.start(old, "starts after the loss"); w.entry(old).Spared != reason {
				t.Errorf("got %+v", w.entry(old))
			}
			w.expectCancels()
		})
	}
}

func TestARunningJobRestoresTheOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	first := w.push()
	onHead, replaced := w.start(first, "test"), w.start(w.push(), "test")
	w.hook(w.push(onCommitOf(first)))
	w.runs(onHead)
	w.flush()
	w.runs(replaced) // its copy lacks the force-push
	w.runs(onHead)
	w.elapsed = time.Minute
	w.expectRedundant(onHead, false)
	w.expectRedundant(replaced, true)
}

func TestNothingIsStoppedUntilRunningJobsHaveReported(t *testing.T) {
	t.Parallel()
	for name, firstToReport := range map[string]func(w *world, old *pipeline, outOfDate Job) Job{
		"a job whose copy is out of date": func(_ *world, _ *pipeline, outOfDate Job) Job { return outOfDate },
		"a job that starts after the loss": func(w *world, old *pipeline, _ Job) Job {
			old.Created = w.now().Add(-time.Minute)
			return w.job(old, "late", true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, false, 0)
			old := w.push()
			outOfDate, optOut := w.start(old, "test"), w.job(old, "opt out", true)
			optOut.Mode = None
			w.runs(optOut)
			w.flush()
			job := firstToReport(w, old, outOfDate)
			w.runs(job)
			w.start(w.push(), "test")
			if answer := w.runs(job); answer.Redundant || answer.Undecided == 0 {
				t.Errorf("got %+v", answer)
			}
			w.runs(optOut)
			w.elapsed = time.Minute
			w.expectRedundant(job, false)
		})
	}
}

func TestAPipelineKnownOnlyByWebhookWaitsForItsFirstJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		then      func(*world, *pipeline)
		cancelled bool
	}{
		"no job starts":   {func(*world, *pipeline) {}, false},
		"a job opts out":  {func(w *world, p *pipeline) { job := w.job(p, "test", true); job.Mode = None; w.runs(job) }, false},
		"a job doesn't":   {func(w *world, p *pipeline) { w.start(p, "test") }, true},
		"the admin's say": {func(w *world, _ *pipeline) { w.rules.BeforeFirstJob = true }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, true, 0)
			old := w.push()
			w.hook(old)
			w.hook(w.push())
			c.then(w, old)
			if w.later(time.Hour); c.cancelled {
				w.expectCancels(whole(old))
			} else {
				w.expectCancels()
			}
		})
	}
}

func TestADryRunSaysWhatItWouldHaveDone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	w.rules.DryRun = true
	old := w.push()
	w.start(old, "test")
	w.hook(w.push())
	w.set(old, "success")
	w.hook(old)
	w.hook(w.push())
	got := w.entry(old)
	if got.Outcome != "ptb is in a dry run and would have cancelled it, because pipeline 3 replaced it" || got.Created.Unix() != old.Created.Unix() {
		t.Errorf("got %+v", got)
	}
}

// The index ignores the copy of a job that has its current revision, so a new hash must not repeat the revision of a lost one.
func TestARevisionIsNotRepeatedAfterALoss(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	job, seen := w.job(w.push(), "test", true), map[string]bool{}
	for range 200 {
		w.flush()
		revision := w.runs(job).Memory.Revision
		if seen[revision] {
			t.Fatalf("revision %s came twice", revision)
		}
		seen[revision] = true
	}
}
