package cancel

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sirupsen/logrus"
)

// Settings are all that a Service needs.
type Settings struct {
	Rules
	Redis            Redis
	GitLabURL, Token string // without a token, jobs stop themselves
}

// Service is the index, with GitLab's API behind it.
type Service struct {
	rules  Rules
	redis  redis.UniversalClient
	gitlab *gitLab // nil without a token
	log    logrus.FieldLogger
	skew   time.Duration // tests move the index's clock
}

// New prepares a service. It doesn't connect.
func New(settings Settings, log logrus.FieldLogger) (s *Service, err error) {
	s = &Service{rules: settings.Rules, log: log}
	s.rules.Mode = cmp.Or(settings.Mode, Interruptible)
	if settings.Token != "" {
		s.rules.Mode = cmp.Or(settings.Mode, Conservative)
		if s.gitlab, err = newGitLab(settings.GitLabURL, settings.Token); err != nil {
			return nil, err
		}
	}
	s.redis, err = settings.Redis.client()
	return s, err
}

// Close drops the connections to Redis.
func (s *Service) Close() error { return s.redis.Close() }

// Job is a job that runs through ptb.
type Job struct {
	Pipeline      Pipeline
	ID            int64
	Name          string
	Interruptible bool
	Retry         bool
	Mode          Mode          // that its pipeline chose
	TimeLeft      time.Duration // after which it counts as gone, even if its end is never reported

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

// JobRuns reports that a job is running. A job repeats it to learn whether it has become redundant.
func (s *Service) JobRuns(ctx context.Context, job Job) (Answer, error) {
	return s.jobEvent(ctx, job, "r")
}

// JobEnded reports a job's final status, such as "success".
func (s *Service) JobEnded(ctx context.Context, job Job, status string) (Answer, error) {
	switch status {
	case "success", "canceled", "timedout":
		return s.jobEvent(ctx, job, status[:1])
	}
	return s.jobEvent(ctx, job, "f")
}

func (s *Service) jobEvent(ctx context.Context, job Job, status string) (Answer, error) {
	if !s.rules.Covers(job.Pipeline) {
		return Answer{}, nil
	}
	ref, _ := job.Pipeline.ref()
	e := about(job.Pipeline, kindJob)
	e.job, e.status, e.number, e.acting = job, status, int64(job.TimeLeft.Seconds()), true
	if job.Remote {
		e.sha = ""
		if s.gitlab != nil {
			f, err := s.gitlab.pipeline(ctx, ref, job.Pipeline.ID)
			if err != nil || f.void {
				return Answer{}, err
			}
			e.sha, e.created = f.event().sha, f.Created
		}
	}
	return s.apply(ctx, ref, e)
}

// Act does the calls to GitLab that an answer made its receiver responsible
// for. What fails is logged, and comes due again.
func (s *Service) Act(ctx context.Context, a Answer) {
	for _, d := range a.due {
		s.attempt(ctx, a.ref, a.Latest, d)
	}
	if a.rebuild {
		if _, err := s.refresh(ctx, a.ref); err != nil && !errors.Is(err, context.Canceled) {
			s.logFor(a.ref).WithError(err).Warn("rebuilding the ref from GitLab's API failed; a later event will try again")
		}
	}
}

func (s *Service) logFor(ref Ref) *logrus.Entry {
	return s.log.WithFields(logrus.Fields{"project": ref.Project, "ref": ref.String()})
}
