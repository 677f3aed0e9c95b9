package cancel

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"time"
)

// Job is a job that runs through ptb.
type Job struct {
	Pipeline      Pipeline
	ID            int64
	Name          string
	Interruptible bool
	Retry         bool
	Mode          Mode          // that its pipeline chose
	TimeLeft      time.Duration // after which it counts as gone, even if its end is never reported
	Memory        Memory        // from the last answer that the job got

	// Remote marks a job that calls `ptb serve` from a runner without the driver. Only GitLab's API can stop it.
	//
	// Fill in from GitLab's word: ID, and the Pipeline's ID, Project, ProjectPath, Source, Tag and Ref. For a merge
	// request, Ref may be either GitLab's own ref or the source branch. Fill in from the best source at hand, which may
	// be the job's own word: Name (with its " i/N"), Interruptible, Retry, Mode and TimeLeft, and the Pipeline's
	// Protected, DefaultBranch, MergeRequest and MergeRequestProject. All other fields are ignored.
	//
	// A remote job never adds its pipeline to the index by its own word. If the index lacks the pipeline, JobRuns and
	// JobEnded read it from GitLab's API, which can take seconds, and without a token they do nothing. So a job that
	// lies can change only what happens to its own pipeline.
	Remote bool
}

// JobRuns reports that a job is running. A job repeats it, or calls Listen, to learn whether it has become redundant.
func (s *Service) JobRuns(ctx context.Context, job Job) (Answer, error) {
	return s.report(ctx, job, "r")
}

// JobEnded reports a job's final status, such as "success".
func (s *Service) JobEnded(ctx context.Context, job Job, status string) (Answer, error) {
	switch status {
	case "success", "canceled", "timedout":
		return s.report(ctx, job, status[:1])
	}
	return s.report(ctx, job, "f")
}

// JobStopped records that a job has stopped itself because another pipeline replaced its own, or in a dry run that it would have.
func (s *Service) JobStopped(ctx context.Context, job Job, replacedBy int64) error {
	ref, _ := job.Pipeline.ref()
	ref, err := s.located(ctx, ref)
	if err != nil {
		return err
	}
	o := outcome{Action: wouldStopJobs, Jobs: 1, ReplacedBy: replacedBy}
	if !s.rules.DryRun {
		o.Action = stoppedJobs
		s.Count(ctx, JobsStopped)
	}
	return s.record(ctx, ref, job.Pipeline.ID, o)
}

func (s *Service) report(ctx context.Context, job Job, status string) (Answer, error) {
	if !s.rules.Covers(job.Pipeline) {
		return Answer{}, nil
	}
	if job.Remote {
		job.Pipeline.ServerURL, job.Pipeline.SHA, job.Memory = "", "", Memory{}
	}
	ref, _ := job.Pipeline.ref()
	ref, err := s.located(ctx, ref)
	if err != nil {
		return Answer{}, err
	}
	name := sha256.Sum256([]byte(job.Name))
	e := about(job.Pipeline, kindJob)
	e.Job = &jobReport{
		ID: job.ID, Name: base64.RawURLEncoding.EncodeToString(name[:6]), Status: status,
		Interruptible: job.Interruptible, Retry: job.Retry, Mode: job.Mode,
	}
	e.Seconds, e.Acting, e.Revision, e.pushes = int64(job.TimeLeft.Seconds()), true, job.Memory.Revision, job.Memory.Pushes
	answer, err := s.apply(ctx, ref, e)
	if err != nil || !job.Remote || answer.work.Known || s.gitlab == nil {
		return answer, err
	}
	return s.admit(ctx, ref, e, answer)
}

// admit repeats a remote job's event with GitLab's own account of its pipeline, if the pipeline really is of that
// ref. The first answer may have come with leases, which the returned one takes over.
func (s *Service) admit(ctx context.Context, ref Ref, e event, first Answer) (Answer, error) {
	state, err := s.gitlab.pipeline(ctx, ref, e.Pipeline)
	if err != nil || state.gone {
		return first, err
	}
	e.Commits = state.event().Commits
	answer, err := s.apply(ctx, ref, e)
	if err != nil {
		return first, err
	}
	answer.work.Due = append(answer.work.Due, first.work.Due...)
	answer.work.Rebuild = answer.work.Rebuild || first.work.Rebuild
	// No job listens for this pipeline, so `ptb serve` must take up a cancellation that is left unfinished.
	return answer, s.watch(ctx, ref, watchEvery)
}
