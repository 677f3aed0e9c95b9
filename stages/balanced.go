package stages

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/predefined"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

func (d *Driver) runScript(ctx context.Context, text, stage string, stdout, stderr *os.File) error {
	return d.env.Run(ctx, executor.Script{Text: strings.NewReader(text), Stage: stage, Stdout: stdout, Stderr: stderr})
}

// exitCode separates a script's own exit code from a failure to run it to its end.
func exitCode(err error) (int, error) {
	if failure, ok := errors.AsType[*executor.JobFailure](err); ok && failure.Reason == nil {
		return failure.Code, nil
	}
	return 0, err
}

// mainScript is the main script of a job that uses ptb.
type mainScript struct {
	*Driver
	text, stage string
	summary     *worker.Summary // of the driver's own worker
}

// runMain is green only if the node has done its whole part.
func (d *Driver) runMain(ctx context.Context, text, stage string) error {
	script := mainScript{Driver: d, text: text, stage: stage, summary: &worker.Summary{}}
	checkout, _ := d.job.Checkout()
	known := checkout != "" && d.job.Pipeline != 0 && d.job.Project != 0 && !d.job.PipelineCreated.IsZero()
	switch {
	case d.plan.role == runsPlainly, !known && !d.plan.mustWork:
		return d.runScript(ctx, text, stage, os.Stdout, os.Stderr)
	case !known:
		return errors.New("the runner didn't pass the checkout's path, or the pipeline's id, project and creation time; ptb needs a newer GitLab and runner")
	}
	if err := os.WriteFile(d.statePath(scratchState), nil, 0o600); err != nil {
		return err
	}
	defer d.removeScratch(ctx, stage)
	coordinator := d.openCoordinator(ctx)
	defer coordinator.close()

	run := script.watch
	if d.plan.role == loops {
		run = script.loop
	}
	code, err := run(ctx, coordinator)
	if outcome := worker.OutcomeOf(ctx, code, err); outcome == worker.Stopped {
		_ = script.summary.Say(d.log, outcome, nil) // the caller says why the job was stopped
	} else {
		err = script.summary.Say(d.log, outcome, err)
	}
	switch {
	case err == nil && code != 0:
		return &executor.JobFailure{Code: code}
	case jobsFault(err): // never with a batch's code, which allow_failure:exit_codes might allow
		return &executor.JobFailure{Code: 1, Reason: err}
	}
	return err
}

// mistake is the fault of the job's settings or script.
type mistake struct{ error }

func jobsFault(err error) bool {
	_, inSettings := errors.AsType[mistake](err)
	_, inFiles := errors.AsType[jobfiles.Mistake](err)
	code := api.CodeOf(err)
	return inSettings || inFiles || code != "" && !code.Outage()
}

// describe is the job as a worker must know it.
func (s mainScript) describe() api.Job {
	j, checkout := s.job, s.checkout(s.stage)
	limits := predefined.Limits{JobBegan: j.Started, Job: j.Timeout, ScriptBegan: time.Now(), Script: variable(j, "RUNNER_SCRIPT_TIMEOUT")}
	job := api.Job{
		Place: api.Place{Group: j.Group, Node: j.Node, Nodes: j.Nodes}, Name: j.Name, InMatrix: j.InMatrix,
		PipelineCreated: j.PipelineCreated, Began: j.Started, Deadline: limits.Deadline(), Checkout: checkout.Root, Scratch: checkout.Scratch,
	}
	for _, pattern := range j.Reports { // the runner expands variables in them too
		job.Reports = append(job.Reports, os.Expand(pattern, func(name string) string { return variable(j, name) }))
	}
	return job
}

// ownWorker is a worker in the driver, with the settings that the job's variables give.
func (s mainScript) ownWorker(coordinator api.Coordinator) (w worker.Worker, err error) {
	w = worker.Worker{
		Name: rand.Text(), Job: s.describe(), Mode: s.plan.mode, Coordinator: coordinator, Disk: s.scripts(s.stage), Log: s.log, Version: s.version,
		Summary: s.summary,
	}
	w.Settings, err = worker.ReadSettings(func(name string) string { return variable(s.job, name) }, w.Job)
	return w, err
}

// loop runs the script once a batch. It serves the socket too, if only to refuse `ptb queue`.
func (s mainScript) loop(ctx context.Context, coordinator *coordinator) (int, error) {
	w, err := s.ownWorker(coordinator)
	if err = errors.Join(s.plan.mistakes, err); err != nil {
		return 0, mistake{err}
	}
	watcher := &watcher{driversMode: w.Mode}
	stop, err := s.serve(ctx, coordinator, watcher)
	if err != nil {
		return 0, err
	}
	code, err := w.Work(ctx, s)
	stop()
	if err == nil && code == 0 {
		err = watcher.unfinished(false)
	}
	return code, err
}

// Parts implements worker.Tests. A script gets its whole batch at once.
func (mainScript) Parts(d jobfiles.Delivery) []jobfiles.Delivery { return []jobfiles.Delivery{d} }

// Warning implements worker.Tests.
func (s mainScript) Warning(checkout jobfiles.Checkout, d jobfiles.Delivery) string {
	text := newScript(s.job.Script)
	if warning := d.Warning(); warning != "" && (!strings.Contains(string(text), "PTB_FILES_PATH") || text.says(usesWords)) {
		return warning
	}
	return text.wrongFolder(s.job, checkout.Dir)
}

// Run implements worker.Tests.
func (s mainScript) Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (int, error) {
	if err := checkout.WriteEnvironment(ctx, d); err != nil {
		return 0, err
	}
	return exitCode(s.runScript(ctx, s.prelude(true)+checkout.WithDelivery(s.text), s.stage, stdout, stderr))
}

// watch runs a script that calls ptb itself. It always runs it, even if the other nodes
// have drained the queue, since the script may have more to do than the tests.
func (s mainScript) watch(ctx context.Context, coordinator *coordinator) (int, error) {
	if s.plan.mistakes != nil {
		return 0, mistake{s.plan.mistakes}
	}
	run := func(prelude string) (int, error) {
		return exitCode(s.runScript(ctx, prelude+s.text, s.stage, os.Stdout, os.Stderr))
	}
	if s.config.DatabaseURL == "" && s.plan.hasServer {
		return run(s.prelude(false))
	}
	watcher := s.newWatcher(ctx, coordinator)
	stop, err := s.serve(ctx, coordinator, watcher)
	if err != nil {
		return 0, err
	}
	defer stop()
	if !s.reachesSocket(ctx) {
		if s.plan.mustWork && !s.plan.hasServer {
			return 0, mistake{errNoSocket}
		}
		return run("")
	}

	code, err := run(s.prelude(true))
	stop()
	for _, scratch := range watcher.abandonedScratch() {
		worker.MergeReports(ctx, jobfiles.Checkout{Disk: s.scripts(s.stage), Scratch: scratch}, s.log)
	}
	watcher.firstRelease.annotate(ctx)
	unfinished := watcher.unfinished(s.plan.mustWork)
	switch {
	case err != nil:
		return 0, err
	case unfinished != nil && coordinator.hadOutage():
		return 0, errors.New("this node couldn't do its part because of the database's trouble above, so the job ends as a system failure")
	case code != 0:
		return code, nil
	}
	return 0, unfinished
}
