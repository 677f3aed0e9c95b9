package cancel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// attempt cancels a pipeline that is due, or sets when to try again.
func (s *Service) attempt(ctx context.Context, ref Ref, d due) {
	log := s.logFor(ref).WithField("pipeline", d.Pipeline).WithField("replaced_by", d.ReplacedBy).WithField("mode", d.Mode.String())
	// It must end within its lease, or another host would start the same.
	calls, cancel := context.WithTimeout(ctx, 25*time.Second)
	var did string
	ready, next, err := s.confirm(calls, ref, d)
	if ready {
		did, err = s.cancel(calls, ref, d)
	}
	cancel()
	if did != "" {
		log.Info(did)
	}
	if err != nil {
		s.postponeAfter(ctx, ref, d, err, log)
	}
	s.Act(ctx, next)
}

func (s *Service) postponeAfter(ctx context.Context, ref Ref, d due, failure error, log logrus.FieldLogger) {
	ctx, cancel := outlast(ctx)
	defer cancel()
	var wait time.Duration
	switch {
	case errors.Is(failure, context.Canceled): // the stage has ended, and the next can take over at once
	case errors.Is(failure, errForeign): // a host with the right token can, and this service won't take the lease again
		log.Warn(failure)
	default:
		wait = pause(failure)
		log.WithError(failure).Warnf("cancelling failed; it is due again in %s", wait)
		s.Count(ctx, Failures)
	}
	_ = s.postpone(ctx, ref, d, wait) // should this fail, the lease runs out by itself
}

// postpone gives up the lease, and has the pipeline's own jobs or `ptb serve` try again after the given time.
func (s *Service) postpone(ctx context.Context, ref Ref, d due, by time.Duration) error {
	return errors.Join(s.tell(ctx, ref, event{Kind: kindLater, Pipeline: d.Pipeline, Seconds: int64(by.Seconds())}), s.watch(ctx, ref, by))
}

// confirm checks with GitLab that both pipelines are what the index believes, and that the older one isn't on the
// ref's head. If the head shows another order of the pushes, the returned answer may hold other work.
func (s *Service) confirm(ctx context.Context, ref Ref, d due) (ready bool, next Answer, err error) {
	if err := s.checkOwn(ctx, ref); err != nil {
		return false, next, err
	}
	newer, err := s.gitlab.pipeline(ctx, ref, d.ReplacedBy)
	if err != nil {
		return false, next, err
	}
	if newer.gone || newer.void {
		return s.correct(ctx, ref, d, newer.event())
	}
	older, err := s.gitlab.pipeline(ctx, ref, d.Pipeline)
	if err != nil {
		return false, next, err
	}
	if e := older.event(); e.Kind != kindActive {
		return false, next, s.tell(ctx, ref, e)
	}
	v, err := s.view(ctx, ref)
	if err != nil {
		return false, next, err
	}
	head, spared, err := s.gitlab.head(ctx, ref, s.rules)
	switch {
	case err != nil:
		return false, next, err
	case spared:
		return false, next, s.postpone(ctx, ref, d, time.Hour)
	case !older.mayTest(head):
		return true, next, nil
	}
	return s.correct(ctx, ref, d, event{Kind: kindHead, Head: short(head), Revision: v.Revision})
}

// correct tells the index why a pipeline isn't replaced as it believed, and gives up the lease. It returns what confirm does.
func (s *Service) correct(ctx context.Context, ref Ref, d due, e event) (ready bool, next Answer, err error) {
	e.Acting = true
	if next, err = s.apply(ctx, ref, e); err != nil {
		return false, next, err
	}
	wait := time.Second // another pipeline may have replaced it too
	if next.Latest == d.ReplacedBy {
		wait = pause(nil) // the index holds to its view, and would only ask the same again
	}
	return false, next, s.postpone(ctx, ref, d, wait)
}

// cancel looks at the pipeline's jobs, and cancels what its mode allows. It says what it did.
func (s *Service) cancel(ctx context.Context, ref Ref, d due) (string, error) {
	jobs, err := s.gitlab.jobs(ctx, ref.Project, d.Pipeline)
	if err != nil {
		return "", err
	}
	if hasRetry(jobs) {
		return "", s.tell(ctx, ref, event{Kind: kindRetried, Pipeline: d.Pipeline})
	}
	// The index may have learned more during those calls.
	entries, err := s.Show(ctx, ref)
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.ID == d.Pipeline })
	if err != nil || i < 0 {
		return "", err
	}
	if entries[i].Spared != "" {
		return "", s.postpone(ctx, ref, d, time.Second)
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
	record := func(ctx context.Context, a action) error {
		return s.record(ctx, ref, d.Pipeline, outcome{Action: a, ReplacedBy: d.ReplacedBy})
	}
	// A cancellation cascades to child pipelines, whose jobs are unknown.
	triggers, err := s.gitlab.triggers(ctx, ref.Project, d.Pipeline)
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
		return "", s.tell(ctx, ref, event{Kind: kindPinned, Pipeline: d.Pipeline})
	case len(started) > 0: // it may be about to say that it is interruptible
		return "", s.postpone(ctx, ref, d, 5*time.Second)
	case s.rules.DryRun:
		return "dry run: would cancel the pipeline", errors.Join(record(ctx, wouldCancelPipeline), s.postpone(ctx, ref, d, 24*time.Hour))
	}
	p, _, err := s.gitlab.Pipelines.CancelPipelineBuild(ref.Project, d.Pipeline, gitlab.WithContext(ctx))
	if err != nil {
		return "", err
	}
	ctx, stop := outlast(ctx)
	defer stop()
	if cancellable(p.Status) {
		// The answer is 200 whatever happened, and the status may lag. The next attempt looks before it cancels.
		return "asked GitLab to cancel the pipeline; it will be checked", errors.Join(record(ctx, askedToCancel), s.postpone(ctx, ref, d, pause(nil)))
	}
	s.Count(ctx, PipelinesCancelled)
	return "cancelled the pipeline", errors.Join(record(ctx, cancelledPipeline), s.tell(ctx, ref, event{Kind: kindCancelled, Pipeline: d.Pipeline}))
}

func (s *Service) cancelJobs(ctx context.Context, ref Ref, d due, jobs []*gitlab.Job) (did string, err error) {
	for i, job := range jobs {
		if s.rules.DryRun {
			did, err = fmt.Sprintf("dry run: would cancel %d of its jobs", len(jobs)), s.record(ctx, ref, d.Pipeline, outcome{Action: wouldCancelJobs, ReplacedBy: d.ReplacedBy})
			break
		}
		if _, _, err := s.gitlab.Jobs.CancelJob(ref.Project, job.ID, gitlab.WithContext(ctx)); err != nil {
			return did, err
		}
		did = fmt.Sprintf("cancelled %d of its jobs", i+1)
		recording, stop := outlast(ctx)
		s.Count(recording, JobsCancelled)
		err = errors.Join(err, s.record(recording, ref, d.Pipeline, outcome{Action: cancelledJobs, Jobs: 1, ReplacedBy: d.ReplacedBy}))
		stop()
	}
	return did, errors.Join(err, s.tell(ctx, ref, event{Kind: kindHandled, Pipeline: d.Pipeline, Seen: d.Seen}))
}

// outlast gives a moment to record what was done, even if the caller is a job that the cancellation has just ended.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
}
