package doctor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/executor"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// debianLogout is Debian's default .bash_logout. The real clear_console would clear the screen of
// whoever runs the tests, so a function stands in for it, and fails without TERM as it does.
const debianLogout = `clear_console() { [[ $(declare -p TERM) == "declare -x"* ]]; }
if [ "$SHLVL" = 1 ]; then
    clear_console -q
fi
`

func TestTheJobsShell(t *testing.T) {
	bash, programs := ts.Must(exec.LookPath("bash"))(t), t.TempDir()
	// folders is a PATH on which only the named programs are found.
	folders := func(names ...string) string {
		for i, name := range names {
			names[i] = filepath.Join(programs, name)
		}
		return strings.Join(names, ":")
	}
	for _, name := range []string{"bash", "git", "gitlab-runner"} {
		ts.Check(t, os.Mkdir(folders(name), 0o755))
		ts.Check(t, os.Symlink(bash, filepath.Join(folders(name), name)))
	}
	all := folders("bash", "git", "gitlab-runner")

	for name, c := range map[string]struct {
		login                 bool
		path, profile, logout string
		broken                int
		want                  []string
	}{
		"sound login files": {true, all, "PATH=" + all, "true", 0,
			[]string{"ok       login_shell", "ok       git:", "ok       gitlab-runner:"}},
		"Debian's logout": {true, all, "PATH=" + all, debianLogout, 1,
			[]string{"BROKEN   login_shell: a command in ~/.bash_logout fails", "cure: delete", "ok       git:"}},
		"no login shell": {false, all, "PATH=", debianLogout, 0,
			[]string{"ok       git:", "ok       gitlab-runner:"}},
		"the profile drops gitlab-runner": {true, all, "PATH=" + folders("bash", "git"), "", 0,
			[]string{"warning  gitlab-runner: a login profile drops it", "artifacts", "cure: add its folder"}},
		"the profile drops git": {true, all, "PATH=" + folders("bash", "gitlab-runner"), "", 1,
			[]string{"BROKEN   git: a login profile drops it", "cure: add its folder"}},
		"the profile adds git": {true, folders("bash"), "PATH=" + all, "", 0,
			[]string{"ok       git:"}},
		"git is missing": {true, folders("bash"), "PATH=" + folders("bash"), "", 1,
			[]string{"BROKEN   git: not on the job's PATH", "cure: install git", "warning  gitlab-runner: not on"}},
		"the profile exits": {true, all, "exit 0", "", 1,
			[]string{"BROKEN   login_shell: a login profile ends or replaces the shell"}},
		"the profile starts another shell": {true, all, "exec " + bash, "", 1,
			[]string{"BROKEN   login_shell: a login profile ends or replaces the shell"}},
	} {
		t.Run(name, func(t *testing.T) {
			home, out := t.TempDir(), &strings.Builder{}
			ts.Check(t, os.WriteFile(filepath.Join(home, ".bash_profile"), []byte(c.profile), 0o600))
			ts.Check(t, os.WriteFile(filepath.Join(home, ".bash_logout"), []byte(c.logout), 0o600))
			t.Setenv("HOME", home)
			t.Setenv("PATH", c.path)
			// An admin runs `ptb doctor` from a shell in a terminal.
			t.Setenv("SHLVL", "1")
			t.Setenv("TERM", "xterm")
			d := &doctor{out: out}
			d.shell(jobShell{&executor.Host{}, c.login})
			for _, words := range c.want {
				if d.broken != c.broken || !strings.Contains(out.String(), words) {
					t.Errorf("want %q and %d broken, got:\n%s", words, c.broken, out)
				}
			}
		})
	}
}
