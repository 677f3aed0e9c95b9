package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// adapter is one running process of a framework, and the pipes to its adapter.
//
// They are named pipes, since wrappers such as npx don't pass open files on, and suites often forbid sockets.
type adapter struct {
	events  chan framework.Event // closed once the process has ended, and all that it said has been passed on
	answers *os.File

	// These are set when events is closed.
	code int
	err  error // it didn't run to its end, or couldn't start
}

// endOfEvents is written to the pipe after the process has ended. The pipe itself never
// ends, since this side holds it open for writing too, so that opening it doesn't block.
const endOfEvents = "end of events"

func openPipe(folder, name string) (*os.File, error) {
	path := filepath.Join(folder, name)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("making a pipe for the framework's adapter at %s: %w", path, err)
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func startAdapter(ctx context.Context, f framework.Framework, setup framework.Setup, stdout, stderr *os.File) (*adapter, error) {
	only := map[string][]string{}
	for _, file := range setup.Files {
		if len(file.Only) > 0 {
			only[file.Path] = file.Only
		}
	}
	start, err := json.Marshal(framework.Start{Files: paths(setup.Files), All: paths(setup.All), Label: setup.Label, Steered: setup.Steered, Only: only})
	if err = errors.Join(err, os.MkdirAll(setup.Scratch, 0o755)); err != nil {
		return nil, err
	}
	if _, err := setup.Write(framework.StartFile, string(start)); err != nil {
		return nil, err
	}
	launch, err := f.Prepare(setup)
	if err != nil {
		return nil, err
	}
	pipe, err := openPipe(setup.Scratch, framework.EventsPipe)
	if err != nil {
		return nil, err
	}
	a := &adapter{events: make(chan framework.Event, 64)}
	if a.answers, err = openPipe(setup.Scratch, framework.AnswersPipe); err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	launch.Env = append(launch.Env, framework.FolderVariable+"="+setup.Scratch)
	go a.run(ctx, launch, pipe, stdout, stderr)
	return a, nil
}

func (a *adapter) emit(event framework.Event) { a.events <- event }

func (a *adapter) run(ctx context.Context, launch framework.Launch, pipe, stdout, stderr *os.File) {
	defer close(a.events)
	read := make(chan struct{})
	go func() { defer close(read); a.readEvents(pipe) }()

	cmd := newProcess(ctx, launch.Args, launch.Env, stdout, stderr)
	var output io.WriteCloser
	if launch.Output != nil {
		output = launch.Output(stdout, a.emit)
		cmd.Stdout = output
	}
	a.code, a.err = runProcess(ctx, cmd)

	_, _ = pipe.WriteString("\n" + endOfEvents + "\n")
	<-read
	_, _ = pipe.Close(), a.answers.Close()
	var err error
	if output != nil {
		err = output.Close()
	}
	if launch.After != nil && cmd.ProcessState != nil {
		err = errors.Join(err, launch.After(a.emit))
	}
	if err != nil && a.err == nil {
		a.emit(framework.Event{Kind: framework.Failure, Text: err.Error()})
	}
}

// readEvents skips a line that is no event, such as one that a dying process left half written.
func (a *adapter) readEvents(pipe io.Reader) {
	for lines := bufio.NewReader(pipe); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil || string(line) == endOfEvents+"\n" {
			return
		}
		var event framework.Event
		if json.Unmarshal(line, &event) == nil {
			a.emit(event)
		}
	}
}

// answer gives a waiting process its next batch's paths, or the cases to leave out.
// A long answer waits for the process to read it, so it is written beside the reading of events.
func (a *adapter) answer(list []string) {
	line, _ := json.Marshal(append([]string{}, list...))
	go func() { _, _ = a.answers.Write(append(line, '\n')) }()
}

// since is the seconds that have passed.
func since(began time.Time) float64 { return time.Since(began).Seconds() }
