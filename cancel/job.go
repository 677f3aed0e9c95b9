package cancel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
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
	// Its ID and its Pipeline's ID, Project and ProjectPath must be GitLab's word, and the rest may be the job's own.
	// A remote job never adds its pipeline to the index by that word. If the ref lacks the pipeline, the service reads
	// it from GitLab's API, which can take seconds, and without a token it does nothing. So a job that lies can
	// change only what happens to its own pipeline.
	Remote bool
}

// ReadChoices reads a job's PTB_INTERRUPTIBLE and PTB_AUTO_CANCEL. A value that it can't read protects the job, and gets a warning.
func (s Settings) ReadChoices(interruptible, autoCancel string, balanced bool) (isInterruptible bool, mode Mode, warnings []string) {
	isInterruptible, err := strconv.ParseBool(cmp.Or(strings.ToLower(strings.TrimSpace(interruptible)), strconv.FormatBool(balanced)))
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("PTB_INTERRUPTIBLE is %q, and counts as false; use true or false", interruptible))
	}
	if mode, err = ParseMode(autoCancel); err != nil {
		warnings = append(warnings, fmt.Sprintf("PTB_AUTO_CANCEL counts as none: %v", err))
	} else if mode == Conservative && s.Token == "" {
		warnings = append(warnings, "PTB_AUTO_CANCEL is conservative, which needs an API token that ptb lacks here, so this pipeline won't be cancelled")
	}
	return isInterruptible, mode, warnings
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
		job.Pipeline.ServerURL = ""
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
	if job.Remote {
		return s.applyRemote(ctx, ref, e)
	}
	return s.apply(ctx, ref, e)
}
