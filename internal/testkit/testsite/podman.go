package testsite

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// PodmanShell runs a bash script in an empty folder, with the test's own Podman
// storage. It returns standard output and standard error together.
type PodmanShell func(script string) (string, error)

const (
	// BusyBoxImage holds a static BusyBox and nothing else: no bash, git or curl.
	BusyBoxImage = "localhost/busybox"
	// PodmanRun starts a container that reaches the test's servers on loopback.
	PodmanRun = "podman run --rm --pull never --network host "
)

// Podman gives the site a Podman with empty storage, also for the drivers that
// its runner calls, and makes BusyBoxImage in it. It skips the test if no container can run.
func (s *Site) Podman() PodmanShell {
	s.Helper()
	NeedRoot(s.TB)
	ts.Need(s, "podman")
	ts.Need(s, "busybox")
	ts.Check(s, os.WriteFile(s.Dir+"/containers.conf", []byte("[containers]\ndefault_ulimits = [\"nofile=1024:1024\", \"nproc=4096:4096\"]\n"+
		"[engine]\nruntime = \"runc\"\nexit_command_delay = 1\nevents_logger = \"none\"\ntmp_dir = \""+s.Dir+"/podman/tmp\"\n"), 0o600))
	ts.Check(s, os.WriteFile(s.Dir+"/storage.conf", fmt.Appendf(nil, "[storage]\ndriver = \"vfs\"\ngraphroot = \"%[1]s/podman/graph\"\nrunroot = \"%[1]s/podman/run\"\n", s.Dir), 0o600))
	env := []string{"CONTAINERS_CONF=" + s.Dir + "/containers.conf", "CONTAINERS_STORAGE_CONF=" + s.Dir + "/storage.conf"}
	s.Env = append(s.Env, env...)
	run := func(script string) (string, error) {
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = s.TempDir(), append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := run(`chmod 755 .; mkdir -m 755 bin etc; mkdir -m 1777 tmp; cp "$(command -v busybox)" bin/busybox
		for program in $(busybox --list); do [[ -e bin/$program ]] || ln -s busybox "bin/$program"; done
		tar c . | podman import -q - ` + BusyBoxImage + "\n" + PodmanRun + BusyBoxImage + " true"); err != nil {
		s.Skipf("skipped: Podman can't run a container of a static BusyBox here: %s", out)
	}
	return run
}

// HostImage makes an image that is only a few links and the file /etc/image. It
// returns the options of `podman run` that give it the host's network and programs.
func (s *Site) HostImage(podman PodmanShell, name string) (options string) {
	s.Helper()
	options = "--pull never --network host -v /usr/bin:/usr/bin:ro -v /usr/lib:/usr/lib:ro -v /usr/share:/usr/share:ro"
	if _, err := os.Stat("/usr/lib64"); err == nil {
		options += " -v /usr/lib64:/usr/lib64:ro"
	}
	s.InPodman(podman, `mkdir -p usr etc tmp; ln -s usr/{bin,lib,lib64} .; echo made-here >etc/image; tar c . | podman import -q - `+name)
	return options
}

// InPodman runs a script that must succeed, and returns its output without the last newline.
func (s *Site) InPodman(podman PodmanShell, script string) string {
	s.Helper()
	out, err := podman(script)
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSuffix(out, "\n")
}
