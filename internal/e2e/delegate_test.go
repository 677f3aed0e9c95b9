package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func delegate(driver, prepareArgs, runArgs string) string {
	list := func(args string) string { return `["` + strings.Join(strings.Fields(args), `", "`) + `"]` }
	return fmt.Sprintf("[delegate]\nconfig_exec = %[1]q\nconfig_args = [\"config\"]\nprepare_exec = %[1]q\nprepare_args = %[2]s\n"+
		"run_exec = %[1]q\nrun_args = %[3]s\ncleanup_exec = %[1]q\ncleanup_args = [\"cleanup\"]\n", driver, list("prepare "+prepareArgs), list("run "+runArgs))
}

var bubblewrap = filepath.Join(fixtures.Checkout(), "examples/bubblewrap/driver")

// binds lets the sandbox record and upload.
func (s *site) binds() string {
	return fmt.Sprintf("--dir %[1]s --bind %[1]s/out %[1]s/out --bind %[1]s/artifacts %[1]s/artifacts --ro-bind %[1]s/bin %[1]s/bin", s.Dir)
}

func needSandbox(t *testing.T) {
	ts.Need(t, "bwrap")
	if out, err := exec.Command("bwrap", "--ro-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "true").CombinedOutput(); err != nil {
		t.Skipf("skipped: bubblewrap can't run here: %s", out)
	}
}

// balancesThrough runs each mode with a failure and a retry, and then cancels a job.
func (s *site) balancesThrough(image string, modes ...string) {
	s.Helper()
	for _, mode := range modes {
		job := reporting(s.jobIn(mode))
		job.Image = image
		jobs := job.Parallel(2)
		failed := s.run(fault(jobs[0], 1, "cat "+s.config+"; exit 42"))
		s.red(failed, 42, "wrapped by ptb")
		if _, err := os.Stat(failed.Checkout + "/record"); err == nil {
			s.Errorf("the host sees %s", failed.Checkout)
		}
		results := s.green(jobs[0].Retry(), jobs[1])
		if s.eachFileOnce(results...); !reflect.DeepEqual(s.batches(results[0]), s.batches(failed)) {
			s.Errorf("the replay differs in %s", results[0])
		}
	}
	if got := s.timings("test"); len(got) != len(s.files) || got["t/00003.test"] != 0.004 {
		s.Errorf("learned %v", got)
	}
	ctx, cancel := context.WithCancel(s.Context())
	go func() { s.awaitGate("a"); cancel() }()
	job := s.job(gate("a"))
	if job.Image = image; s.Run(ctx, job).Status != "canceled" {
		s.Error("the job wasn't cancelled")
	}
	s.nothingIsLeft()
}

// writeByName opens the log anew, which takes more rights than writing to an inherited descriptor.
// The log also shows the command, so the command computes the words that tests look for.
const writeByName = "echo out-$((6 * 7)) >/dev/stdout; echo err-$((6 * 7)) >/dev/stderr"

func TestBubblewrap(t *testing.T) {
	needSandbox(t)
	s := newSite(t).quickSuite(20)
	s.configure(delegate(bubblewrap, "", s.binds()))
	s.balancesThrough("", modes...)
	r := s.green(reporting(s.jobIn("rerun")))[0]
	if cases := strings.Count(read(t, r.Artifacts+"/junit.xml"), "<testcase"); cases != 20 {
		t.Errorf("the merged report has %d cases", cases)
	}
	s.red(s.run(s.plain("exit 3")), 3)
	for _, job := range []tr.Job{s.plain(writeByName), s.job(writeByName, splitScript), s.job("ptb queue -- bash -c '" + writeByName + "' bash")} {
		s.says(s.green(job)[0].Log, "out-42", "err-42")
	}
}

// A driver for a VM: it shares nothing with the host, and talks through a terminal.
const noisyDriver = `#!/usr/bin/env bash
set -o pipefail
[[ ! $PTB_DATABASE_URL ]] || echo "$PTB_DATABASE_URL" >&2
unset PTB_SHARE_DIR
[[ $CUSTOM_ENV_BREAK != "$1" ]] || exit "$CUSTOM_ENV_WITH"
case $1 in
  config) %[1]s config | sed 's/^{/{"job_env": {"VM": "vm-7"}, /' ;;
  run) { printf 'Welcome to %%s\nLast login: never' "$VM"; %[1]s "$@" 2>&1 && echo "Connection closed."; } | sed -u 's/$/\r/' ;;
  *) %[1]s "$@" ;;
esac
`

func TestADriverWithBannersAndNoSharedSocket(t *testing.T) {
	needSandbox(t)
	s := newSite(t).quickSuite(20)
	ts.Check(t, os.WriteFile(s.Dir+"/noisy", fmt.Appendf(nil, noisyDriver, bubblewrap), 0o755))
	s.Env = []string{"PTB_DATABASE_URL=" + s.db.URL}
	s.configure(delegate(s.Dir+"/noisy", "", s.binds()))
	s.balancesThrough("", "split", "rerun")
	s.red(s.run(s.job(queueScript)), 1, "Welcome to vm-7", "set PTB_MODE: rerun")

	for code, tries := range map[int]int{1: 1, 2: 3, 77: 3} {
		r := s.run(s.job(splitScript).With("BREAK=prepare", fmt.Sprint("WITH=", code)))
		if len(r.Calls) != 3*tries || r.Calls[1].Exit != code {
			t.Errorf("exit code %d became %+v", code, r.Calls)
		}
		s.nothingIsLeft()
	}
}

func TestPodman(t *testing.T) {
	s := newSite(t).quickSuite(20)
	podman := s.podman()
	options := s.hostImage(podman, "localhost/shop") + fmt.Sprintf(" -v %[1]s:%[1]s", s.out)
	driver := filepath.Join(fixtures.Checkout(), "examples/podman/driver")
	s.configure(delegate(driver, "localhost/absent "+options, ""))
	s.balancesThrough("localhost/shop", modes...)

	job := s.plain("cat /etc/image", writeByName)
	job.Image = "localhost/shop"
	s.says(s.green(job)[0].Log, "made-here", "out-42", "err-42")
	// Many images have a user other than root.
	s.configure(delegate(driver, "localhost/absent --user 65534 --tmpfs /builds:mode=1777 "+options, ""))
	s.says(s.green(job)[0].Log, "out-42", "err-42")
	job.Image = "dir:" + s.Dir
	s.red(s.run(job), 1, "must name an image")
	if out, err := podman("podman ps -aq"); out != "" || err != nil {
		t.Errorf("containers are left: %s %v", out, err)
	}
}
