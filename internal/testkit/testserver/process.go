// Package testserver starts private, throwaway servers on loopback for tests,
// benchmarks and the demo: Postgres, PgBouncer, Redis and a faulty proxy.
package testserver

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Nobody is the user that servers run as when started by root, which Postgres refuses to be.
const Nobody = 65534

// process is a server with a folder of its own.
type process struct {
	dir  string
	cmd  *exec.Cmd
	done chan struct{}
}

func newProcess(name string) (*process, error) {
	dir, err := os.MkdirTemp("", "ptb-"+name+"-")
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, Nobody, Nobody)
	}
	return &process{dir: dir}, err
}

func (p *process) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}, endWithParent()
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: Nobody, Gid: Nobody}
	}
	return cmd
}

// start runs the server and waits until it is ready.
func (p *process) start(ready func() error, program string, args ...string) error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd, done := p.command(program, args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; `make tools` installs what the tests need", err)
	}
	p.cmd, p.done = cmd, done
	go func() { _ = cmd.Wait(); close(done) }()
	if err := waitFor(ready, done); err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("starting %s: %w\n%s", program, err, text)
	}
	return nil
}

func waitFor(ready func() error, ended <-chan struct{}) error {
	giveUp := time.After(time.Minute)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-ended:
			return errors.New("it ended")
		case <-giveUp:
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *process) halt(signal syscall.Signal) {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(signal)
		<-p.done
	}
}

func (p *process) remove(signal syscall.Signal) {
	p.halt(signal)
	_ = os.RemoveAll(p.dir)
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
