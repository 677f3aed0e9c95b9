package stages

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

// shareDir is the one folder that the driver shares with a balanced job. It
// holds the socket and a link to ptb, and the job can't write to it.
type shareDir struct {
	path, binary string
}

func newShareDir(runtimeDir string, job *executor.Job) (shareDir, error) {
	binary, err := os.Executable()
	return shareDir{filepath.Join(runtimeDir, "ptb-job-"+job.Unique("share")), binary}, err
}

func (s shareDir) socket() string { return filepath.Join(s.path, "socket") }
func (s shareDir) link() string   { return filepath.Join(s.path, "ptb") }

// delegateEnv tells a wrapped driver what to mount, at the same paths, for queue mode.
func (s shareDir) delegateEnv() []string {
	return []string{"PTB_SHARE_DIR=" + s.path, "PTB_BINARY=" + s.binary}
}

func (s shareDir) create() error {
	err := errors.Join(os.MkdirAll(s.path, 0o755), os.Chmod(s.path, 0o711))
	if err == nil {
		err = os.Symlink(s.binary, s.link())
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("making the job's folder in runtime_dir: %w", err)
	}
	return nil
}

func (s shareDir) remove() error { return os.RemoveAll(s.path) }

// prelude starts the main script, and gives it `ptb queue`.
func (j *balancedJob) prelude() string {
	text := fmt.Sprintf("#!/usr/bin/env bash\nexport PATH=%s:\"$PATH\" %s=%s\n", shell.Quote(j.share.path), worker.SocketVariable, shell.Quote(j.share.socket()))
	if _, set := j.job.Variable("PATH"); set { // the script is about to replace it
		text += fmt.Sprintf("ptb() { %s \"$@\"; }; export -f ptb\n", shell.Quote(j.share.link()))
	}
	return text
}

// serve answers `ptb queue` in every mode, if only to refuse it. What it
// returns stops the server and waits for a call in progress.
func (j *balancedJob) serve(ctx context.Context, server *worker.Server) (stop func(), err error) {
	listener, err := j.listen()
	if err != nil {
		return nil, fmt.Errorf("opening the job's socket: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	web := &http.Server{
		Handler: server.Handler(), ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 8 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	go func() { _ = web.Serve(listener) }()
	stop = sync.OnceFunc(func() {
		cancel()
		_ = web.Close()
		server.Close()
	})
	if j.mode == balance.Queue && j.delegated() {
		probe := fmt.Sprintf("[[ -S %s ]] && %s --version >/dev/null", shell.Quote(j.share.socket()), shell.Quote(j.share.link()))
		if j.reports.Do(ctx, probe) != nil {
			stop()
			return nil, refused{errors.New("queue mode needs ptb's socket and binary inside the job's environment, and this runner's wrapped driver doesn't share them; " +
				"set PTB_MODE: rerun, and pass $PTB_FILES to the test command in place of `ptb queue`")}
		}
	}
	return stop, nil
}

// listen admits the job's user. On this host it admits only the job's own
// processes. A wrapped driver's user is unknown, so there it admits whoever can reach the folder.
func (j *balancedJob) listen() (net.Listener, error) {
	if err := j.share.create(); err != nil {
		return nil, err
	}
	socket := j.share.socket()
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return nil, err
	}
	if j.delegated() {
		return listener, os.Chmod(socket, 0o666)
	}
	if err = os.Chmod(socket, 0o600); err == nil && j.runAs != nil {
		err = os.Lchown(socket, j.runAs.UID, j.runAs.GID)
	}
	return ownProcesses{listener}, err
}

type ownProcesses struct{ *net.UnixListener }

func (l ownProcesses) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil || executor.FromDescendant(conn) {
			return conn, err
		}
		_ = conn.Close()
	}
}
