package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// Command is `ptb queue`.
type Command struct {
	Args     []string // the test command
	Accept   []int    // exit codes that count as success
	NoAppend bool     // leave the files to PTB_FILES and PTB_FILES_PATH
}

// stopped ends the loop with an exit code of its own.
type stopped struct {
	code   int
	reason error
}

func (s stopped) Error() string { return s.reason.Error() }

// signalled is the cause of a context that a signal ended.
type signalled struct{ syscall.Signal }

func (s signalled) Error() string { return "stopped by a signal: " + s.String() }

// Run runs the command once a batch, and returns the code to exit with.
func (c Command) Run(ctx context.Context) (int, error) {
	socket := os.Getenv(SocketVariable)
	if socket == "" {
		return 1, errors.New("`ptb queue` works only in the script of a job that sets PTB_GLOB or PTB_LIST, on a runner that uses ptb")
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	go func() { stop(signalled{(<-signals).(syscall.Signal)}) }()

	driver := newClient(socket)
	start, err := post[startAnswer](ctx, driver, startPath, struct{}{})
	if err != nil {
		return 1, err
	}
	driver.session, start.Reports.Run = start.Session, jobfiles.Local
	loop := Loop{Source: driver, Mode: balance.Queue, Reports: start.Reports, Log: joblog.Log{Writer: os.Stdout}}
	loop.Run = func(ctx context.Context, d jobfiles.Delivery, stdout, stderr *os.File) (int, error) {
		return c.runOnce(ctx, start.Reports.Checkout, d, stdout, stderr)
	}
	code, err := loop.Drain(ctx)
	if s, ok := errors.AsType[stopped](err); ok {
		return s.code, err
	}
	if s, ok := errors.AsType[signalled](context.Cause(ctx)); ok {
		return 128 + int(s.Signal), s
	}
	if err != nil {
		return cmp.Or(code, 1), err
	}
	return code, nil
}

func (c Command) runOnce(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (int, error) {
	if err := cmp.Or(os.MkdirAll(checkout.Scratch, 0o755), os.WriteFile(checkout.FilesPath(), []byte(d.Lines()), 0o644)); err != nil {
		return 0, fmt.Errorf("writing the batch's list: %w", err)
	}
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the job's PATH is its own business
	}
	if !c.NoAppend {
		cmd.Args = append(cmd.Args, d.Arguments()...)
	}
	cmd.Env = append(os.Environ(), "PTB_FILES="+d.Words(), "PTB_FILES_PATH="+checkout.FilesPath(), "PTB_BATCH="+strconv.Itoa(d.Batch))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, stdout, stderr
	cmd.Cancel = func() error {
		s, _ := errors.AsType[signalled](context.Cause(ctx))
		return cmd.Process.Signal(s.Signal)
	}

	err := cmd.Run()
	if cmd.ProcessState == nil {
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return 0, stopped{127, err}
		}
		return 0, stopped{126, err}
	}
	code := cmd.ProcessState.ExitCode()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		code = 128 + int(status.Signal())
	}
	if s, ok := errors.AsType[signalled](context.Cause(ctx)); ok {
		return 0, stopped{cmp.Or(code, 128+int(s.Signal)), s}
	}
	if slices.Contains(c.Accept, code) {
		return 0, nil
	}
	return code, nil
}
