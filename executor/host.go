package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"gitlab.com/gitlab-org/gitlab-runner/executors/custom/api"
)

// Account is a Unix user that scripts run as.
type Account struct {
	Name, Home string
	UID, GID   int
	Groups     []uint32
}

// LookupAccount finds a user by name, and checks that this process can become it.
func LookupAccount(name string) (*Account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("run_as: %w; create it with `useradd --system --create-home`", err)
	}
	a := &Account{Name: u.Username, Home: u.HomeDir}
	a.UID, _ = strconv.Atoi(u.Uid)
	a.GID, _ = strconv.Atoi(u.Gid)
	groups, err := u.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("run_as: reading the groups of %s: %w", name, err)
	}
	for _, group := range groups {
		id, _ := strconv.ParseUint(group, 10, 32)
		a.Groups = append(a.Groups, uint32(id))
	}
	if self := os.Geteuid(); self != 0 && self != a.UID {
		return nil, fmt.Errorf("run_as: only root can run scripts as %s; run GitLab Runner as root", name)
	}
	return a, nil
}

// Host is this machine as a job's environment.
type Host struct {
	Job                 *Job
	BuildsDir, CacheDir string   // empty for the runner's own settings
	RunAs               *Account // nil for the driver's user
	LoginShell          bool
}

// Config has nothing to add to the driver's own answer.
func (*Host) Config(context.Context) (api.ConfigExecOutput, error) {
	return api.ConfigExecOutput{}, nil
}

// Prepare makes the builds and cache folders for the job's user, if they are missing.
func (h *Host) Prepare(context.Context) error {
	for _, dir := range []string{h.BuildsDir, h.CacheDir} {
		if _, err := os.Lstat(dir); dir == "" || !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		err := os.MkdirAll(dir, 0o755)
		if err == nil && h.RunAs != nil {
			err = os.Lchown(dir, h.RunAs.UID, h.RunAs.GID)
		}
		if err != nil {
			return fmt.Errorf("making a folder for jobs: %w", err)
		}
	}
	return nil
}

// Command prepares a program to run as the job's user, with the job's starting environment.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = environWithout(variablePrefix, "TMPDIR=", api.JobResponseFileVariable, api.BuildCodeFileVariable,
		api.BuildFailureExitCodeVariable, api.SystemFailureExitCodeVariable)
	if a := h.RunAs; a != nil {
		// Anything in the runner's environment may be a secret that this user isn't meant to have.
		harmless := []string{"PATH=", "LANG=", "LC_", "TZ=", "TERM=", "SSL_CERT_"}
		cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool { return !hasPrefix(entry, harmless) })
		cmd.Env, cmd.Dir = append(cmd.Env, "HOME="+a.Home, "USER="+a.Name, "LOGNAME="+a.Name), "/"
		if a.UID != os.Geteuid() {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID), Groups: a.Groups}}
		}
	}
	return cmd
}

// Run runs a script, and returns a *JobFailure if it fails. The process must
// have no other children meanwhile, since Run reaps whatever the script orphans.
func (h *Host) Run(ctx context.Context, script Script) error {
	// The job's user can't enter the runner's folder, so the script arrives as an open file.
	file, err := script.spool(h.Job.StateDir)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if h.RunAs != nil {
		if err := h.RunAs.own(file, script.Stdout, script.Stderr); err != nil {
			return err
		}
	}
	cmd := h.Command("bash", "/dev/fd/3")
	if h.LoginShell {
		cmd = h.Command("bash", "--login", "/dev/fd/3")
	}
	strays := h.strays()
	cmd.Env = append(cmd.Env, strays.mark)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = script.Stdout, script.Stderr, []*os.File{file}

	if err := strays.expect(); err != nil {
		return err
	}
	code, err := supervise(ctx, cmd)
	if err = cmp.Or(err, strays.record()); err != nil || code == 0 {
		return err
	}
	return &JobFailure{Code: code}
}

// own lets the user reopen the script, and the log's pipes as /dev/stdout and /dev/stderr.
func (a *Account) own(script *os.File, outputs ...*os.File) error {
	for _, output := range outputs {
		if info, err := output.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
			_ = output.Chown(a.UID, a.GID) // the script runs without it
		}
	}
	return script.Chown(a.UID, a.GID)
}

// Cleanup ends every process that the job has left behind.
func (h *Host) Cleanup(context.Context) error { return h.strays().end() }

func (h *Host) strays() strays {
	return strays{filepath.Join(h.Job.StateDir, "ptb-strays"), "RUNNER_JOB_MARK=" + h.Job.Unique("processes")}
}
