package stages

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"

	"gitlab.com/ptb-ci/ptb/cancel"
	"gitlab.com/ptb-ci/ptb/executor"
)

// StoppedExitCode ends a job that ptb stopped because a newer pipeline replaced its own.
const StoppedExitCode = 86

const (
	// redisWait is the longest that Redis may hold a job up, over all its stages.
	redisWait = 800 * time.Millisecond
	// gitLabWait is how long prepare and cleanup wait for GitLab. What is left over is done beside the script.
	gitLabWait = 2 * time.Second
	pollEvery  = 250 * time.Millisecond
)

// index is a job's dealings with the cancellation index. Nothing that goes wrong in them fails the job.
type index struct {
	*Driver
	service *cancel.Service
	self    cancel.Job
	memory  indexMemory
}

// indexMemory lasts from stage to stage.
type indexMemory struct {
	Waited time.Duration
	Warned bool // that Redis is in trouble
	Exempt bool // from cancellation, because a job was retried. The job repeats that, in case Redis forgets.
	Told   bool // that its pipeline is redundant
}

// openIndex returns nil if the job's pipeline is never cancelled.
func (d *Driver) openIndex() *index {
	j := d.job
	x := &index{Driver: d, self: cancel.Job{ID: j.ID, Name: j.Name, Retry: j.Retried, Pipeline: cancel.Pipeline{
		ID: j.Pipeline, SHA: j.SHA, Created: j.PipelineCreated, Source: j.Source, Ref: j.Ref, Tag: j.Tag, Protected: j.Protected,
		Project: j.Project, ProjectPath: j.ProjectPath, DefaultBranch: j.DefaultBranch, MergeRequestProject: j.MergeRequestProject,
	}}}
	if !d.config.Cancel.Covers(x.self.Pipeline) {
		return nil
	}
	x.self.Interruptible, _ = d.interruptible()
	x.self.Mode, _ = cancel.ParseMode(variable(j, "PTB_AUTO_CANCEL"))
	x.self.TimeLeft = max(0, time.Until(j.Started.Add(j.Timeout))) + time.Minute
	if text, err := os.ReadFile(d.statePath("index")); err == nil {
		_ = json.Unmarshal(text, &x.memory)
	}
	var err error
	if x.service, err = cancel.New(d.config.Cancel, d.admin); err != nil {
		d.admin.WithError(err).Warn("cancellation is off")
		return nil
	}
	return x
}

func (d *Driver) interruptible() (bool, error) {
	if given := variable(d.job, "PTB_INTERRUPTIBLE"); given != "" {
		return strconv.ParseBool(given)
	}
	return d.plan.balanced, nil
}

func (x *index) close() {
	if text, err := json.Marshal(x.memory); err == nil {
		_ = os.WriteFile(x.statePath("index"), text, 0o600) // without it the job may wait and warn again
	}
	_ = x.service.Close()
}

func (x *index) runs(ctx context.Context) (cancel.Answer, error) {
	x.self.Retry = x.self.Retry || x.memory.Exempt
	answer, err := x.service.JobRuns(ctx, x.self)
	x.memory.Exempt = x.memory.Exempt || answer.Exempt
	return answer, err
}

// wait makes a call that holds the job up, for no longer than what is left of redisWait.
func (x *index) wait(ctx context.Context, call func(context.Context) (cancel.Answer, error)) cancel.Answer {
	if x.memory.Waited >= redisWait {
		return cancel.Answer{}
	}
	began := time.Now()
	limited, stop := context.WithTimeout(ctx, min(redisWait-x.memory.Waited, redisWait*3/4))
	defer stop()
	answer, err := call(limited)
	x.memory.Waited += time.Since(began)
	if err != nil && ctx.Err() == nil {
		x.warn(err)
	}
	return answer
}

func (x *index) warn(err error) {
	if !x.memory.Warned {
		x.memory.Warned = true
		x.log.Warn("redundant pipelines may not be cancelled: %v", err)
	}
}

func (x *index) act(ctx context.Context, answer cancel.Answer) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer time.AfterFunc(gitLabWait, stop).Stop()
	x.service.Act(ctx, answer)
}

// announce tells the index, in the prepare stage, that the job runs.
func (x *index) announce(ctx context.Context) {
	if _, err := x.interruptible(); err != nil {
		x.log.Warn("PTB_INTERRUPTIBLE is %q, and counts as false; use true or false", variable(x.job, "PTB_INTERRUPTIBLE"))
	}
	if mode, err := cancel.ParseMode(variable(x.job, "PTB_AUTO_CANCEL")); err != nil {
		x.log.Warn("PTB_AUTO_CANCEL counts as none: %v", err)
	} else if mode == cancel.Conservative && x.config.Cancel.Token == "" {
		x.log.Warn("PTB_AUTO_CANCEL is conservative, which needs an API token that this runner lacks, so this pipeline won't be cancelled")
	}
	x.act(ctx, x.wait(ctx, x.runs))
}

// ended tells the index, in the cleanup stage, how the job ended. A job can forge that status, so the index only records it.
func (x *index) ended(ctx context.Context) {
	x.act(ctx, x.wait(ctx, func(ctx context.Context) (cancel.Answer, error) {
		return x.service.JobEnded(ctx, x.self, variable(x.job, "CI_JOB_STATUS"))
	}))
}

// watch polls the index beside a stage. The context that it returns ends if the
// job must stop; with checkFirst, it has ended already if that is known.
func (x *index) watch(ctx context.Context, checkFirst bool) (_ context.Context, finish func()) {
	if !x.self.Interruptible && x.config.Cancel.Token == "" {
		return ctx, func() {}
	}
	stage, stopStage := context.WithCancelCause(ctx)
	var answer cancel.Answer
	if checkFirst {
		answer = x.wait(ctx, x.runs)
		x.stopIfRedundant(ctx, answer, stopStage)
	}
	polling, stopPolling := context.WithCancel(stage)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			x.service.Act(polling, answer)
			select {
			case <-polling.Done():
				return
			case <-time.After(pollEvery):
			}
			var err error
			if answer, err = x.poll(polling); err != nil && polling.Err() == nil {
				x.warn(err)
			}
			x.stopIfRedundant(ctx, answer, stopStage)
		}
	}()
	return stage, func() {
		stopPolling()
		select {
		case <-done:
		case <-time.After(50 * time.Millisecond):
			_ = x.service.Close() // a read from Redis ends only with its connection
			<-done
		}
		stopStage(nil)
	}
}

func (x *index) poll(ctx context.Context) (cancel.Answer, error) {
	ctx, stop := context.WithTimeout(ctx, 5*time.Second)
	defer stop()
	return x.runs(ctx)
}

// stopIfRedundant stops a redundant job, unless GitLab is to do it.
func (x *index) stopIfRedundant(ctx context.Context, answer cancel.Answer, stop context.CancelCauseFunc) {
	if !answer.Redundant || !x.self.Interruptible || x.memory.Told {
		return
	}
	replaced := fmt.Sprintf("pipeline %d has replaced this one (%d) on %s", answer.Latest, x.job.Pipeline, x.job.Ref)
	admin := x.admin.WithField("pipeline", x.job.Pipeline).WithField("replaced_by", answer.Latest)
	switch c := x.config.Cancel; {
	case c.Token != "":
		x.memory.Told = true
		x.log.Say("%s, so it may be cancelled", replaced)
	case c.DryRun:
		x.memory.Told = true
		x.log.Say("dry run: %s, and this job would stop", replaced)
		admin.Info("dry run: would stop the job")
	default:
		reason := fmt.Errorf("stopped with exit code %d: %s. Retry the job to run it anyway", StoppedExitCode, replaced)
		stop(&executor.JobFailure{Code: StoppedExitCode, Reason: reason})
		admin.Info("stopped the job")
		ctx, done := context.WithTimeout(ctx, 50*time.Millisecond)
		defer done()
		x.service.Count(ctx, cancel.JobsStopped)
	}
}
