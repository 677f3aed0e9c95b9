package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/report"
)

// Caller is a job as the transport identifies it: by the runner's response file, or by a checked token.
type Caller struct {
	Project, Pipeline, Job  int64
	ProjectPath, ProjectURL string
	// An ID token tells neither of these, so then the job's own word counts.
	JobName         string
	PipelineCreated time.Time
}

// Service is the coordinator for one caller. It reaches only that caller's pipeline, and its project's timings.
type Service struct {
	Caller
	Store  *balance.Store
	Policy policy.Policy // for a job that chooses none
	Log    logrus.FieldLogger
	// PublicURL is the address of `ptb serve`, if the admin has given one.
	PublicURL string
	// HideCauses keeps the database's own messages, which name its host and user, in the admin's log.
	HideCauses bool
	// Maintain is called when a join finds the daily upkeep due. It must not block.
	Maintain func()
}

// failure gives an error its code, and tells the admin of an outage.
func (s Service) failure(ctx context.Context, err error) error {
	e := withCode(err)
	if !e.Code.Outage() || ctx.Err() != nil {
		return e
	}
	s.Log.WithFields(logrus.Fields{"job": s.Job, "project": s.Project}).WithError(err).Warn("a job's call failed")
	switch {
	case s.HideCauses && e.Code == Unavailable:
		return Errorf(Unavailable, "%v; the log of `ptb serve` has the cause", balance.ErrUnavailable)
	case s.HideCauses && e.Code == Internal:
		return Errorf(Internal, "the database refused the call; the log of `ptb serve` has the cause")
	}
	return e
}

// Join implements Coordinator.
func (s Service) Join(ctx context.Context, r JoinRequest) (JoinAnswer, error) {
	name, created := cmp.Or(s.JobName, r.JobName), cmp.Or(s.PipelineCreated, r.PipelineCreated)
	switch {
	case r.Group == "" || r.Worker == "" || name == "":
		return JoinAnswer{}, Errorf(Invalid, "a join needs a group, a worker and a job's name")
	case r.Nodes > MaxNodes:
		return JoinAnswer{}, Errorf(Invalid, "a run has at most %d nodes, not %d", MaxNodes, r.Nodes)
	case created.IsZero() || s.PipelineCreated.IsZero() && time.Until(created) > 24*time.Hour: // it picks a partition, which may have to be made
		return JoinAnswer{}, Errorf(Invalid, "CI_PIPELINE_CREATED_AT is missing or in the future; don't override it")
	}
	namedForItsPlace := name == fmt.Sprintf("%s %d/%d", r.Group, r.Node, r.Nodes) || name == r.Group && r.Nodes == 1
	admission, err := s.Store.Enter(ctx, balance.Entry{
		JobName: name, Worker: r.Worker, OwnPlace: !namedForItsPlace, Accounted: r.Accounted, Dir: r.Dir, Digest: r.Digest,
		Cut: r.Cut, FailFast: r.FailFast, ReplayFailed: r.ReplayFailed, Commit: r.Commit, Ref: r.Ref,
		ProjectPath: s.ProjectPath, ProjectURL: s.ProjectURL, Setup: r.Setup, Beats: r.Beats,
		Attempt: balance.Attempt{
			Project: s.Project, Pipeline: s.Pipeline, PipelineCreated: created, Job: s.Job,
			Group: r.Group, Node: r.Node, Nodes: r.Nodes, Mode: r.Mode, TimingsKey: cmp.Or(r.TimingsKey, r.Group), Files: PolicyFiles(r.Files),
			Policy: s.policy(r.Policy, r.Warm),
		},
	})
	if err != nil {
		return JoinAnswer{}, s.failure(ctx, err)
	}
	if admission.MaintenanceDue {
		s.Maintain()
	}
	page := fmt.Sprintf("%s/run?id=%d&key=%s", s.PublicURL, admission.Link.Run, admission.Link.Signature)
	return JoinAnswer{NewFiles: admission.NewFiles, Replays: admission.Replays, Suspects: admission.Suspects, Page: page}, nil
}

func (s Service) policy(chosen *Policy, warm bool) policy.Policy {
	p := s.Policy
	if chosen != nil {
		p = policy.Policy(*chosen)
	}
	p.Warm = warm
	return p
}

// Next implements Coordinator.
func (s Service) Next(ctx context.Context, r NextRequest) (answer NextAnswer, err error) {
	step := balance.Step{
		Project: s.Project, Pipeline: s.Pipeline, Job: s.Job, Group: r.Group, Node: r.Node,
		After: r.After, Replays: r.Replays, Files: r.Files, Policy: s.policy(r.Policy, r.Warm), PutBack: r.PutBack, FailFast: r.FailFast, ReplayFailed: r.ReplayFailed,
	}
	switch {
	case r.Node < 1 || r.Node > MaxNodes:
		return answer, Errorf(Invalid, "there is no node %d", r.Node)
	case (r.After > 0) != (r.Result != nil):
		return answer, Errorf(Invalid, "a batch's result must come with the request for the next batch, and only then")
	case r.Result != nil && (r.Result.ExitCode < 0 || r.Result.ExitCode > 255):
		return answer, Errorf(Invalid, "%d is no exit code", r.Result.ExitCode)
	case r.Result != nil:
		step.Result = r.Result.forStore()
	}
	if r.SecondsLeft != nil {
		const years = 1e9 // seconds; more would overflow a Duration
		step.Deadline = time.Now().Add(time.Duration(min(max(*r.SecondsLeft, 0), years) * float64(time.Second)))
	}
	reply, err := s.Store.Advance(ctx, step)
	if err != nil {
		return answer, s.failure(ctx, err)
	}
	if reply.Warning != nil {
		answer.Warning = s.failure(ctx, reply.Warning).Error()
	}
	answer.Batch, answer.Wait = (*Batch)(reply.Batch), reply.Wait
	return answer, nil
}

// Pulse implements Coordinator.
func (s Service) Pulse(ctx context.Context, r PulseRequest) (PulseAnswer, error) {
	if r.Node < 1 || r.Node > MaxNodes {
		return PulseAnswer{}, Errorf(Invalid, "there is no node %d", r.Node)
	}
	prospect, err := s.Store.Pulse(ctx, balance.Pulse{
		Project: s.Project, Pipeline: s.Pipeline, Job: s.Job, Group: r.Group, Node: r.Node, Batch: r.Batch,
		Held: r.Held, MayCut: r.MayCut, Pieces: r.Pieces, FailFast: r.FailFast, Failures: r.Failures, FailedLate: r.FailedLate,
	})
	if err != nil {
		return PulseAnswer{}, s.failure(ctx, err)
	}
	return PulseAnswer(prospect), nil
}

// Heartbeat implements Coordinator.
func (s Service) Heartbeat(ctx context.Context, r HeartbeatRequest) (Empty, error) {
	if r.Node < 1 || r.Node > MaxNodes {
		return Empty{}, Errorf(Invalid, "there is no node %d", r.Node)
	}
	if err := s.Store.Beat(ctx, balance.Heartbeat{Project: s.Project, Pipeline: s.Pipeline, Job: s.Job, Group: r.Group, Node: r.Node, Ending: r.Ending}); err != nil {
		return Empty{}, s.failure(ctx, err)
	}
	return Empty{}, nil
}

func (r *Result) forStore() *balance.Result {
	result := &balance.Result{
		ExitCode: r.ExitCode, Seconds: r.Seconds, Boot: r.Boot, BadReport: r.BadReport, NoCases: r.NoCases, Untimed: r.Untimed, Last: r.Last,
		Retrying: r.Retrying, Partial: r.Partial, Stopped: r.Stopped, Failures: r.Failures, Cases: r.Cases, Remaining: r.Remaining,
		CaseSeconds: map[string]map[string]float64{},
		Files:       make(map[string]balance.FileResult, len(r.Files)), Blobs: make(map[string]int64, len(r.Files)),
	}
	for _, f := range r.Files {
		result.Blobs[f.Path] = f.Blob
		if f.Cases != nil {
			result.CaseSeconds[f.Path] = f.Cases
		}
		if f.Seconds != nil {
			result.Files[f.Path] = balance.FileResult{Seconds: *f.Seconds, Failed: f.Failed}
		}
	}
	return result
}

// Verify implements Coordinator.
func (s Service) Verify(ctx context.Context, _ Empty) (answer VerifyAnswer, err error) {
	standings, err := s.Store.Standings(ctx, s.Project, s.Pipeline)
	if err != nil {
		return answer, s.failure(ctx, err)
	}
	for _, standing := range standings {
		run := Standing{Group: standing.Group, Files: standing.Files, NoCases: standing.NoCases, Pieces: standing.Pieces}
		for _, node := range standing.Nodes {
			run.Nodes = append(run.Nodes, NodeStanding(node))
		}
		answer.Runs = append(answer.Runs, run)
	}
	return answer, nil
}

// Report implements Coordinator.
func (s Service) Report(ctx context.Context, r ReportRequest) (report.Report, error) {
	runs, err := s.Store.ProjectHistory(ctx, s.Project, s.Pipeline)
	if err != nil {
		return report.Report{}, s.failure(ctx, err)
	}
	return report.New(s.Pipeline, runs, r.Files), nil
}
