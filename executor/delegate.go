package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gitlab.com/gitlab-org/gitlab-runner/executors/custom/api"
)

// Delegate is another custom executor driver, which provides the job's environment.
type Delegate struct {
	Job *Job
	// Each command is a program and its arguments. Only RunCommand is required.
	ConfigCommand, PrepareCommand, RunCommand, CleanupCommand []string
	// Env is added to the runner's variables, from which ptb's secrets are taken out.
	Env []string
}

// Config returns the wrapped driver's answer.
func (d *Delegate) Config(ctx context.Context) (answer api.ConfigExecOutput, err error) {
	out, err := os.Create(filepath.Join(d.Job.StateDir, "ptb-delegate-config"))
	if err != nil {
		return answer, err
	}
	defer func() { _ = out.Close() }()
	if err := d.call(ctx, d.ConfigCommand, out, os.Stderr); err != nil {
		return answer, err
	}
	text, err := os.ReadFile(out.Name())
	if err == nil && strings.TrimSpace(string(text)) != "" {
		err = json.Unmarshal(text, &answer)
	}
	if err != nil {
		return answer, fmt.Errorf("reading the answer of the wrapped driver's config_exec: %w", err)
	}
	return answer, nil
}

// Prepare passes the stage through.
func (d *Delegate) Prepare(ctx context.Context) error {
	return d.call(ctx, d.PrepareCommand, os.Stdout, os.Stderr)
}

// Cleanup passes the stage through.
func (d *Delegate) Cleanup(ctx context.Context) error {
	return d.call(ctx, d.CleanupCommand, os.Stdout, os.Stderr)
}

// Run hands a script to the wrapped driver, as the runner would.
func (d *Delegate) Run(ctx context.Context, script Script) error {
	file, err := script.spool(d.Job.StateDir)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := errors.Join(file.Chmod(0o700), file.Close()); err != nil {
		return err
	}
	return d.call(ctx, slices.Concat(d.RunCommand, []string{file.Name(), script.Stage}), script.Stdout, script.Stderr)
}

func (d *Delegate) call(ctx context.Context, command []string, stdout, stderr *os.File) error {
	if len(command) == 0 {
		return nil
	}
	// The runner doesn't clear this file, and an earlier call's code must not pass for this one's.
	codeFile := os.Getenv(api.BuildCodeFileVariable)
	if err := os.Remove(codeFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(environWithout(), d.Env...), stdout, stderr
	code, err := supervise(ctx, cmd)
	switch {
	case err != nil || code == 0:
		return err
	case code != buildFailureCode():
		return &delegateFailure{command[0], code}
	}
	text, _ := os.ReadFile(codeFile)
	line, _, _ := strings.Cut(string(text), "\n")
	if code, err = strconv.Atoi(strings.TrimSpace(line)); err != nil || code == 0 {
		code = 1
	}
	return &JobFailure{Code: code}
}
