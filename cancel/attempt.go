package cancel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// attempt cancels a pipeline that is due, or sets when to try again.
func (s *Service) attempt(ctx context.Context, ref Ref, latest int64, d due) {
	log := s.logFor(ref).WithField("pipeline", d.pipeline).WithField("replaced_by", latest).WithField("mode", d.mode.String())
	// It must end within its lease, or another host would start the same.
	calls, cancel := context.WithTimeout(ctx, 25*time.Second)
	did, err := s.cancel(calls, ref, latest, d)
	cancel()
	if did != "" {
		log.Info(did)
	}
	if err == nil {
		return
	}
	wait := pause(err)
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 200*time.Millisecond)
	defer cancel()
	if errors.Is(err, context.Canceled) {
		wait = 0 // the stage has ended, and the next can take over at once
	} else {
		log.WithError(err).Warnf("cancelling failed; it is due again in %s", wait)
		s.Count(ctx, Failures)
	}
	// Should these fail, the lease runs out by itself.
	_ = s.tell(ctx, ref, kindLater, d.pipeline, int64(wait.Seconds()))
	_ = s.watch(ctx, ref, wait)
}

// cancel checks with GitLab all that the index believes, and then cancels. It says what it did.
func (s *Service) cancel(ctx context.Context, ref Ref, latest int64, d due) (string, error) {
	for _, id := range []int64{latest, d.pipeline} {
		f, err := s.gitlab.pipeline(ctx, ref, id)
		if err != nil {
			return "", err
		}
		if f.void || id == d.pipeline && !cancellable(f.status) {
			if _, err := s.apply(ctx, ref, f.event()); err != nil || id == d.pipeline {
				return "", err
			}
			return "", s.tell(ctx, ref, kindLater, d.pipeline, 0)
		}
	}
	if spared, err := s.spared(ctx, ref); err != nil {
		return "", err
	} else if spared {
		return "", s.tell(ctx, ref, kindLater, d.pipeline, 3600)
	}
	jobs, err := s.gitlab.jobs(ctx, ref.Project, d.pipeline)
	if err != nil {
		return "", err
	}
	if hasRetry(jobs) {
		return "", s.tell(ctx, ref, kindRetried, d.pipeline, 0)
	}
	// The index may have learned more during those calls.
	entries, err := s.Show(ctx, ref)
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.ID == d.pipeline })
	if err != nil || i < 0 || entries[i].Spared != "" {
		return "", err
	}
	interruptible := func(job *gitlab.Job) bool {
		return slices.ContainsFunc(entries[i].Jobs, func(seen SeenJob) bool { return seen.ID == job.ID && seen.Interruptible })
	}
	if entries[i].Mode == Conservative {
		return s.cancelPipeline(ctx, ref, d, slices.DeleteFunc(jobs, interruptible))
	}
	return s.cancelJobs(ctx, ref, d, slices.DeleteFunc(jobs, func(job *gitlab.Job) bool { return !interruptible(job) || !cancellable(job.Status) }))
}

func hasRetry(jobs []*gitlab.Job) bool {
	names := map[string]bool{}
	for _, job := range jobs {
		names[job.Name] = true
	}
	return len(names) < len(jobs)
}

// cancelPipeline takes the jobs that aren't known to be interruptible.
func (s *Service) cancelPipeline(ctx context.Context, ref Ref, d due, others []*gitlab.Job) (string, error) {
	// A cancellation cascades to child pipelines, whose jobs are unknown.
	triggers, err := s.gitlab.triggers(ctx, ref.Project, d.pipeline)
	if err != nil {
		return "", err
	}
	for _, t := range triggers {
		others = append(others, &gitlab.Job{Status: t.Status, StartedAt: t.StartedAt, FinishedAt: t.FinishedAt})
	}
	started := slices.DeleteFunc(others, func(job *gitlab.Job) bool { return job.StartedAt == nil && job.Status != "running" })
	switch {
	case slices.ContainsFunc(started, func(job *gitlab.Job) bool {
		return job.FinishedAt != nil || time.Since(value(job.StartedAt)) > time.Minute
	}):
		return "", s.tell(ctx, ref, kindPinned, d.pipeline, 0)
	case len(started) > 0: // it may be about to say that it is interruptible
		return "", errors.Join(s.tell(ctx, ref, kindLater, d.pipeline, 5), s.watch(ctx, ref, 5*time.Second))
	case s.rules.DryRun:
		return "dry run: would cancel the pipeline", s.tell(ctx, ref, kindLater, d.pipeline, 24*3600)
	}
	p, _, err := s.gitlab.Pipelines.CancelPipelineBuild(ref.Project, d.pipeline, gitlab.WithContext(ctx))
	if err != nil {
		return "", err
	}
	if cancellable(p.Status) {
		// The answer is 200 whatever happened, and the status may lag. The next attempt looks before it cancels.
		return "asked GitLab to cancel the pipeline; it will be checked", errors.Join(
			s.tell(ctx, ref, kindLater, d.pipeline, int64(pause(nil).Seconds())), s.watch(ctx, ref, pause(nil)))
	}
	s.Count(ctx, PipelinesCancelled)
	return "cancelled the pipeline", s.tell(ctx, ref, kindCancelled, d.pipeline, 0)
}

func (s *Service) cancelJobs(ctx context.Context, ref Ref, d due, jobs []*gitlab.Job) (did string, err error) {
	for i, job := range jobs {
		if s.rules.DryRun {
			did = fmt.Sprintf("dry run: would cancel %d of its jobs", len(jobs))
			break
		}
		if _, _, err := s.gitlab.Jobs.CancelJob(ref.Project, job.ID, gitlab.WithContext(ctx)); err != nil {
			return did, err
		}
		s.Count(ctx, JobsCancelled)
		did = fmt.Sprintf("cancelled %d of its jobs", i+1)
	}
	return did, s.tell(ctx, ref, kindHandled, d.pipeline, d.seen)
}
