package doctor

import (
	"cmp"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"gitlab.com/ptb-ci/ptb/executor"
)

// jobShell is bash as a job's script gets it.
type jobShell struct {
	host  *executor.Host
	login bool
}

// run runs a script as if the runner's service had started it: with no terminal and no parent shell.
// With either of those, Debian's .bash_logout would pass here and still fail in every job.
func (s jobShell) run(script string, args ...string) error {
	args = append([]string{"-c", script, "bash"}, args...)
	if s.login {
		args = append([]string{"--login"}, args...)
	}
	cmd := s.host.Command("bash", args...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		return strings.HasPrefix(entry, "SHLVL=") || strings.HasPrefix(entry, "TERM=")
	})
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid = true
	return cmd.Run()
}

func (s jobShell) finds(program string) bool { return s.run(`command -v "$1"`, program) == nil }

func (s jobShell) withoutProfile() jobShell { return jobShell{host: s.host} }

// shell checks that a job's script can run and finds its programs. It reports whether scripts run at all.
func (d *doctor) shell(s jobShell) bool {
	if !s.withoutProfile().finds("bash") {
		d.say(broken, "bash: not on the job's PATH", "install bash")
		return false
	}
	if s.login && !d.loginFiles(s) {
		return false
	}
	d.onPath(s, "bash", broken, "", "install bash")
	d.onPath(s, "git", broken, "", "install git")
	d.onPath(s, "gitlab-runner", warning, ", so artifacts, reports and caches are skipped", "put it on the runner service's PATH")
	return true
}

// loginFiles checks what a login shell runs before and after a script. It reports whether the script runs.
func (d *doctor) loginFiles(s jobShell) bool {
	// Only this script exits with 42, and its exec keeps .bash_logout from running.
	if exit, ok := errors.AsType[*exec.ExitError](s.run(`exec "$BASH" -c 'exit 42'`)); !ok || exit.ExitCode() != 42 {
		d.say(broken, "login_shell: a login profile ends or replaces the shell, so no job's script runs",
			"look for exit, exec or `set -e` in /etc/profile, /etc/profile.d, and the job's user's ~/.bash_profile or ~/.profile; or set login_shell = false")
		return false
	}
	// The runner's scripts end like this. Bash runs .bash_logout on exit, and errexit makes its failure the script's.
	if s.run("set -o errexit; exit 0") != nil {
		d.say(broken, "login_shell: a command in ~/.bash_logout fails, and so every job fails",
			"delete the job's user's ~/.bash_logout, or the command: in Debian's and Ubuntu's default file it is clear_console; or set login_shell = false")
	} else {
		d.say(good, "login_shell: a script can start and end", "")
	}
	return true
}

func (d *doctor) onPath(s jobShell, program string, l level, consequence, cureIfMissing string) {
	switch {
	case s.finds(program):
		d.say(good, program+": on the job's PATH", "")
	case s.login && s.withoutProfile().finds(program):
		d.say(l, program+": a login profile drops it from the job's PATH"+consequence,
			"add its folder to PATH at the end of the job's user's ~/.bash_profile or ~/.profile, since Debian's /etc/profile replaces PATH; or set login_shell = false")
	default:
		d.say(l, program+": not on the job's PATH"+consequence, cureIfMissing)
	}
}
