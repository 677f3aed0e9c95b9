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
	"strings"
	"syscall"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
)

// testCommand is the Tests of `ptb queue` and `ptb split`.
type testCommand struct {
	args       []string
	accept     []int // exit codes that count as success
	noAppend   bool  // leave the files to PTB_FILES and PTB_FILES_PATH
	hasReports bool
}

func newTestCommand(args []string, v Variables, declaredReports ...string) (c testCommand, err error) {
	c.args, c.hasReports = args, v.text("PTB_REPORTS") != "" || len(declaredReports) > 0
	c.noAppend, err = v.flag("PTB_NO_APPEND")
	if err == nil && !c.noAppend {
		c.args, err = keepFirstFile(args)
	}
	if err == nil {
		err = c.checkNotBlind(underDriver(v) || c.hasReports)
	}
	accept, acceptErr := acceptedCodes(v)
	c.accept = accept
	return c, errors.Join(err, acceptErr)
}

func acceptedCodes(v Variables) (codes []int, err error) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(v("PTB_ACCEPT_EXIT_CODE"), ",", " ")) {
		code, notNumber := strconv.Atoi(word)
		if notNumber != nil {
			err = errors.Join(err, fmt.Errorf("PTB_ACCEPT_EXIT_CODE has %q; give exit codes, such as 5", word))
		}
		codes = append(codes, code)
	}
	return codes, err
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

var endingSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT}

// signalLag is how much later than another process one may hear of a signal that the runner sends to both.
const signalLag = 200 * time.Millisecond

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// untilSignal is a context that ends with the first signal that would end this process.
func untilSignal(ctx context.Context) (context.Context, func()) {
	ctx, stop := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endingSignals...)
	go func() {
		select {
		case s := <-signals:
			stop(signalled{s.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { signal.Stop(signals); stop(nil) }
}

// Parts implements Tests.
func (testCommand) Parts(d jobfiles.Delivery) []jobfiles.Delivery { return d.Parts() }

// Run implements Tests.
func (c testCommand) Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (int, error) {
	args := c.args
	if !c.noAppend {
		args = slices.Concat(args, d.Arguments())
	}
	env := []string{"PTB_FILES=" + d.Words(), "PTB_FILES_PATH=" + checkout.FilesPath(), "PTB_BATCH=" + strconv.Itoa(d.Batch)}
	code, err := runProcess(ctx, newProcess(ctx, args, env, stdout, stderr))
	if slices.Contains(c.accept, code) {
		code = 0
	}
	return code, err
}

// newProcess prepares a command that gets the signal which ends the context.
func newProcess(ctx context.Context, args, env []string, stdout, stderr *os.File) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the job may have "." on its PATH
	}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdin, stdout, stderr
	cmd.Cancel = func() error {
		s, _ := errors.AsType[signalled](context.Cause(ctx))
		return cmd.Process.Signal(cmp.Or(s.Signal, syscall.SIGTERM))
	}
	return cmd
}

// runProcess returns the exit code. An error means that the process didn't start, or that a signal has stopped ptb.
func runProcess(ctx context.Context, cmd *exec.Cmd) (int, error) {
	err, code := cmd.Run(), 0
	if cmd.ProcessState != nil {
		code = exitCode(cmd.ProcessState)
	}
	if slices.Contains(endingSignals, os.Signal(syscall.Signal(code-128))) {
		pause(ctx, signalLag)
	}
	switch s, wasSignalled := errors.AsType[signalled](context.Cause(ctx)); {
	case wasSignalled:
		return 0, stopped{cmp.Or(code, 128+int(s.Signal)), s}
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return 0, stopped{127, err}
	case cmd.ProcessState == nil:
		return 0, stopped{126, err}
	}
	return code, nil
}

// exitCode is what a shell would give.
func exitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
