package cancel

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"
)

// rememberedRefs is for how many refs a service keeps a copy of the pushes. One copy takes up to 3 KB.
const rememberedRefs = 2000

// RemoteJobs passes on what the jobs that call `ptb serve` say of themselves. It works in the background.
type RemoteJobs struct {
	service *Service
	backlog *backlog
}

// RemoteJobs starts the workers for such jobs.
func (s *Service) RemoteJobs() *RemoteJobs { return &RemoteJobs{s, newBacklog()} }

// Close works off the backlog until the context ends. No other call may be in progress.
func (r *RemoteJobs) Close(ctx context.Context) { r.backlog.close(ctx) }

// Runs is Service.JobRuns for a remote job. It also acts on the answer.
func (r *RemoteJobs) Runs(job Job) { r.enqueue(job, r.service.JobRuns) }

// Ended is Service.JobEnded for a remote job. It also acts on the answer.
func (r *RemoteJobs) Ended(job Job, status string) {
	r.enqueue(job, func(ctx context.Context, job Job) (Answer, error) { return r.service.JobEnded(ctx, job, status) })
}

func (r *RemoteJobs) enqueue(job Job, report func(context.Context, Job) (Answer, error)) {
	job.Remote = true
	log := r.service.log.WithField("pipeline", job.Pipeline.ID).WithField("job", job.ID)
	added := r.backlog.add(func(ctx context.Context) {
		answer, err := report(ctx, job)
		if err != nil {
			log.WithError(err).Warn("the index has missed a job's report")
		}
		r.service.Act(ctx, answer)
	})
	if !added {
		log.Warn("the index has missed a job's report: the backlog is full")
	}
}

func newCopies() *lru.Cache[Ref, []byte] {
	copies, _ := lru.New[Ref, []byte](rememberedRefs) // only a size below 1 fails
	return copies
}

// applyRemote applies a remote job's event. Such a job could forge a Memory, so the service keeps the ref's copy for it.
func (s *Service) applyRemote(ctx context.Context, ref Ref, e event) (Answer, error) {
	e.Commits, e.Revision = nil, ""
	e.pushes, _ = s.copies.Get(ref)
	answer, err := s.apply(ctx, ref, e)
	if err == nil && !answer.work.Known && s.gitlab != nil {
		answer, err = s.admit(ctx, ref, e, answer)
	}
	if answer.work.Known {
		s.copies.Add(ref, answer.Memory.Pushes)
	}
	return answer, err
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
