package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// Command is `ptb queue` or `ptb split`: a worker inside the job.
type Command struct {
	Mode      balance.Mode
	Args      []string // the test command
	Variables Variables
	// NewFlags are those given that a driver of the first release knows nothing of.
	NewFlags []string
	Log      joblog.Log
	Version  string
}

// Run does the node's part, and returns the code to exit with.
func (c Command) Run(ctx context.Context) (int, error) {
	ctx, stop := untilSignal(ctx)
	defer stop()
	summary := &Summary{}
	code, err := c.run(ctx, summary)
	code, err = c.ending(ctx, code, err)
	return code, summary.Say(c.Log, OutcomeOf(ctx, code, err), err)
}

// ending gives the code to exit with, and the error to show.
func (c Command) ending(ctx context.Context, code int, err error) (int, error) {
	s, wasSignalled := errors.AsType[signalled](context.Cause(ctx))
	own, hasOwnCode := errors.AsType[stopped](err)
	switch {
	case wasSignalled && c.driverIsStopping(ctx):
		return 128 + int(s.Signal), nil
	case hasOwnCode:
		return worse(code, own.code), err
	case wasSignalled:
		return 128 + int(s.Signal), s
	}
	if err != nil {
		return 1, err // never a batch's code, which allow_failure:exit_codes might allow
	}
	return code, nil
}

// driverIsStopping tells whether the whole job is being stopped. The driver then knows why, and says so.
func (c Command) driverIsStopping(ctx context.Context) bool {
	if !underDriver(c.Variables) {
		return false
	}
	time.Sleep(signalLag)
	// A driver that is stopping drops every call. Any other refuses this one, which names no worker.
	_, err := api.SocketClient(c.Variables(api.SocketVariable)).End(context.WithoutCancel(ctx), api.EndRequest{})
	return api.CodeOf(err) == api.Unavailable
}

func (c Command) run(ctx context.Context, summary *Summary) (int, error) {
	client, err := Connect(c.Variables, c.Log)
	if err != nil {
		return 0, err
	}
	var watcher api.Watcher = client
	w := Worker{Name: rand.Text(), Mode: c.Mode, Coordinator: client, Disk: jobfiles.Local{}, Log: c.Log, Version: c.Version, Summary: summary}
	if !underDriver(c.Variables) {
		own := &environment{variables: c.Variables}
		defer own.removeScratch(ctx, c.Log)
		watcher, w.presence = own, own.presence()
	}
	w.Job, err = watcher.Start(ctx, api.StartRequest{Worker: w.Name, Mode: c.Mode})
	switch api.CodeOf(err) {
	case api.NoRoute:
		return c.runForFirstRelease(ctx, client, summary)
	case api.Unavailable:
		return 0, fmt.Errorf("%w; where its socket can't be shared, set PTB_MODE: rerun, or unset %s and set PTB_URL", err, api.SocketVariable)
	}
	if err != nil {
		return 0, err
	}

	if !underDriver(c.Variables) {
		c.warnOfUnknownVariables()
		w.blindToArtifacts = true
	}
	tests, err := c.configure(ctx, &w)
	if err != nil {
		return 0, err
	}
	w.Selection.ScriptBegan = scriptBegan(c.Variables)
	code, err := w.Work(ctx, tests)
	if err == nil {
		_, err = watcher.End(ctx, api.EndRequest{Worker: w.Name})
	}
	return code, err
}

// configure gives the worker its settings, and returns what runs its batches.
func (c Command) configure(ctx context.Context, w *Worker) (Tests, error) {
	v := c.Variables
	f, err := findFramework(v.text("PTB_FRAMEWORK"))
	if err != nil {
		return nil, err
	}
	cutting, err := readCutting(v, f, c.Mode)
	if err != nil {
		return nil, err
	}
	if f == nil {
		tests, testsErr := newTestCommand(c.Args, v, w.Job.Reports...)
		w.Settings, err = ReadSettings(v, w.Job)
		return tests, errors.Join(err, testsErr)
	}
	w.session = &session{framework: f, usualGlob: !v.selects(), log: c.Log, Cutting: cutting}
	w.session.args, err = keepFirstFile(c.Args) // the framework's options are appended, and must get through too
	if err == nil {
		v, err = withDefaults(ctx, v, f, c.Args, w.Job.Checkout, w.Job.Scratch)
	}
	if err != nil {
		return nil, err
	}
	var acceptErr error
	w.session.accept, acceptErr = acceptedCodes(v)
	w.Settings, err = ReadSettings(v, w.Job)
	return w.session, errors.Join(err, acceptErr)
}

// warnOfUnknownVariables is for a job that has no driver to do so.
func (c Command) warnOfUnknownVariables() {
	var names []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	for _, warning := range UnknownVariables(names) {
		c.Log.Warn("%s", warning)
	}
}

// runForFirstRelease takes batches from a driver that does the listing and the joining itself.
func (c Command) runForFirstRelease(ctx context.Context, driver *api.Client, summary *Summary) (int, error) {
	if c.Mode != balance.Queue || len(c.NewFlags) > 0 || c.Variables.text("PTB_FRAMEWORK") != "" {
		return 0, fmt.Errorf("the runner's driver is too old for `ptb %s`; upgrade ptb on this host", strings.Join(append([]string{string(c.Mode)}, c.NewFlags...), " --"))
	}
	tests, err := newTestCommand(c.Args, c.Variables)
	if err != nil {
		return 0, err
	}
	start, err := driver.V1Start(ctx)
	if err != nil {
		return 0, err
	}
	r := start.Reports
	reports := jobfiles.Reports{Checkout: jobfiles.Checkout{Disk: jobfiles.Local{}, Root: r.Root, Dir: r.Dir, Scratch: r.Scratch}, Declared: r.Declared, Chosen: r.Chosen}
	summary.begin("this node")
	summary.idle = "" // that driver says why itself
	return (&loop{source: firstRelease{driver, start.Session}, tests: tests, mode: c.Mode, reports: reports, log: c.Log, summary: summary}).drain(ctx)
}

type firstRelease struct {
	driver  *api.Client
	session string
}

func (f firstRelease) Next(ctx context.Context, last *api.Result) (*Batch, error) {
	b, err := f.driver.V1Next(ctx, f.session, last)
	if b == nil {
		return nil, err
	}
	return &Batch{Delivery: jobfiles.Delivery{Batch: b.Batch, Files: b.Files, NotFiles: b.NotFiles}, Title: b.Title}, err
}
