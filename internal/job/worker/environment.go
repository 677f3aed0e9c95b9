package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/predefined"
)

// serverRetry outlasts a restart of `ptb serve`, or a failover of its database.
const serverRetry = time.Minute

// ErrNoCoordinator means that a command that belongs in a job has nobody to ask.
var ErrNoCoordinator = errors.New("this command works only in the script of a job that can reach ptb: set PTB_URL to the address of `ptb serve`. " +
	"On a runner that has the driver, call ptb in the job's own script, or set PTB_MODE: queue")

func underDriver(v Variables) bool { return v(api.SocketVariable) != "" }

// Connect finds the job's coordinator: the driver if there is one, and otherwise `ptb serve`.
func Connect(v Variables, log joblog.Log) (*api.Client, error) {
	switch {
	case underDriver(v):
		return api.SocketClient(v(api.SocketVariable)), nil
	case v.text("PTB_URL") == "":
		return nil, ErrNoCoordinator
	}
	server := api.Remote{
		URL: v.text("PTB_URL"), IDToken: v.text("PTB_ID_TOKEN"), JobToken: v.text("CI_JOB_TOKEN"), RetryFor: serverRetry,
		CAFiles: []string{v("CI_SERVER_TLS_CA_FILE")}, // Go itself reads SSL_CERT_FILE
		OnDelay: func(err error) { log.Say("%v; trying again", err) },
	}
	if given := v.text("PTB_SERVER_RETRY"); given != "" {
		var err error
		if server.RetryFor, err = time.ParseDuration(given); err != nil || server.RetryFor < 0 {
			return nil, fmt.Errorf(`PTB_SERVER_RETRY is %q; write it like "30s" or "2m"`, given)
		}
	}
	return server.Client()
}

// scriptBegan is when the runner touched $GITLAB_ENV, as it does at the start of each script.
// Without that file it is long ago, so that every file that git doesn't track counts as the script's.
func scriptBegan(v Variables) time.Time {
	if touched, err := jobfiles.LastTouched(v("GITLAB_ENV")); err == nil {
		return touched
	}
	return time.Unix(0, 0)
}

// environment is the Watcher of a job that has no driver. It knows the job from its variables, and can't check how it ends.
type environment struct {
	variables Variables
	scratch   string
}

// Start implements api.Watcher.
func (e *environment) Start(context.Context, api.StartRequest) (job api.Job, err error) {
	v := e.variables
	if job.Name = v("CI_JOB_NAME"); job.Name == "" {
		return job, errors.New("CI_JOB_NAME isn't set, so ptb can't tell which node this is; if it runs in a container that the job starts, pass the job's CI_ variables on")
	}
	if status := v.text("CI_JOB_STATUS"); status != "" && status != "running" {
		return job, errors.New("this is after_script, whose failure can't fail the job; run the tests in script")
	}
	place := predefined.PlaceOf(job.Name, v.number("CI_NODE_INDEX"), v.number("CI_NODE_TOTAL"))
	job.Place, job.InMatrix = api.Place{Group: place.Group, Node: place.Node, Nodes: place.Nodes}, place.InMatrix
	job.PipelineCreated, _ = time.Parse(time.RFC3339, v.text("CI_PIPELINE_CREATED_AT")) // the coordinator says if it needs it
	limits := e.limits()
	job.Began, job.Deadline = limits.JobBegan, limits.Deadline()

	// The runner's folder is the surer guide, since a job can override CI_PROJECT_DIR.
	temporary := v("RUNNER_TEMP_PROJECT_DIR")
	if job.Checkout, err = filepath.Abs(firstFolder(strings.TrimSuffix(temporary, ".tmp"), v("CI_PROJECT_DIR"), ".")); err != nil {
		return job, err
	}
	if e.scratch, err = os.MkdirTemp(firstFolder(temporary), "ptb-"); err != nil {
		e.scratch, err = os.MkdirTemp("", "ptb-") // the image's user may not be the runner's
	}
	if err != nil {
		return job, fmt.Errorf("making a folder for ptb's own files: %w; set TMPDIR to one that the job can write to", err)
	}
	job.Scratch = e.scratch
	return job, os.Chmod(e.scratch, 0o755) // the command may switch to another user
}

func firstFolder(names ...string) string {
	for _, name := range names {
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			return name
		}
	}
	return ""
}

func (e *environment) limits() predefined.Limits {
	v, now := e.variables, time.Now()
	l := predefined.Limits{Job: time.Duration(v.number("CI_JOB_TIMEOUT")) * time.Second, Script: v.text("RUNNER_SCRIPT_TIMEOUT"), JobBegan: now, ScriptBegan: now}
	if touched, err := jobfiles.LastTouched(v("GITLAB_ENV")); err == nil {
		l.JobBegan, l.ScriptBegan = touched, touched
	}
	// That time is by GitLab's clock. One by which the job hadn't begun, or has timed out, shows that the clocks differ.
	if began, err := time.Parse(time.RFC3339, v.text("CI_JOB_STARTED_AT")); err == nil && began.Before(l.JobBegan) && now.Sub(began) < l.Job {
		l.JobBegan = began
	}
	return l
}

// End implements api.Watcher.
func (*environment) End(context.Context, api.EndRequest) (api.Empty, error) { return api.Empty{}, nil }

func (e *environment) removeScratch(ctx context.Context, log joblog.Log) {
	if e.scratch == "" {
		return
	}
	if err := (jobfiles.Checkout{Disk: jobfiles.Local{}, Scratch: e.scratch}).RemoveScratch(ctx); err != nil {
		log.Warn("removing ptb's own files: %v", err)
	}
}
