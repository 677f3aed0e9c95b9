package stages

import (
	"context"
	"io"
	"os"
	"time"

	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
)

// scripts reaches the job's files. Its scripts pass as part of the given stage,
// so that a wrapped driver runs them where it runs that stage.
func (d *Driver) scripts(stage string) jobfiles.Scripts {
	return func(ctx context.Context, text io.Reader, stdout *os.File) error {
		return d.env.Run(ctx, executor.Script{Text: text, Stage: stage, Stdout: stdout, Stderr: os.Stderr})
	}
}

func (d *Driver) checkout(stage string) jobfiles.Checkout {
	root, temporary := d.job.Checkout()
	return jobfiles.Checkout{Disk: d.scripts(stage), Root: root, Scratch: temporary + "/ptb"}
}

// unlockGit is a line of shell that removes two locks, which git leaves behind if a job is cancelled just as it takes them.
// The runner removes only those inside the checkout, and with one of these every later job there would fail.
func (d *Driver) unlockGit() string {
	_, temporary := d.job.Checkout()
	return "rm -f -- " + shell.Quote(temporary) + "/{git-template/config,.gitlab-runner.ext.conf}.lock\n"
}

// scratchState exists while ptb may have files beside the checkout.
const scratchState = "scratch"

// removeScratch removes those files, even if the job has been cancelled. If it can't, the next job there does.
func (d *Driver) removeScratch(ctx context.Context, stage string) {
	if os.Remove(d.statePath(scratchState)) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	_ = d.checkout(stage).RemoveScratch(ctx)
}
