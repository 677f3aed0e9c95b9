package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestAPlainJobRunsUntouchedWithNoFileAndNoDatabase(t *testing.T) {
	s := newSite(t)
	s.db.Proxy.Always(ts.Hang)
	s.Driver = tr.Driver{Config: []string{binary + "-config"}, Prepare: []string{binary + "-prepare"}, Run: []string{binary + "-run"}, Cleanup: []string{binary + "-cleanup"}}
	s.Env, s.MainStage = []string{"PTB_DATABASE_URL=" + s.db.URL, "PGPASSWORD=" + ts.Password, "PROXY=kept"}, "step_script"
	job := s.plain("env", "exit 42")
	job.Image = "ruby"
	r := s.run(job)
	s.red(r, 42, "driver ptb v9.8.7", "PROXY=kept", "image: and services: mean nothing")
	s.says(r.RunnerLog, "jobs can read ptb's secrets")
	for _, leak := range []string{"\nPTB_", "CUSTOM_ENV_", "JOB_RESPONSE_FILE"} {
		if strings.Contains(r.Log, leak) {
			t.Errorf("%q shows in %s", leak, r)
		}
	}
}

func TestConcurrentJobsGetSeparateCheckouts(t *testing.T) {
	s := newSite(t)
	first := s.start(s.plain(gate("a")).With("CI_CONCURRENT_ID=1"))
	s.awaitGate("a")
	second := s.run(s.plain("true"))
	if s.openGate("a"); (<-first).Checkout == second.Checkout {
		t.Errorf("both are in %s", second.Checkout)
	}
}

func TestGitLocksThatACancelledJobLeftFailNoLaterJob(t *testing.T) {
	s := newSite(t)
	first := s.green(s.plain(`cd "$RUNNER_TEMP_PROJECT_DIR" && touch git-template/config.lock .gitlab-runner.ext.conf.lock`))[0]
	if second := s.green(first.Job.Retry())[0]; second.Checkout != first.Checkout {
		t.Errorf("the second job had a checkout of its own, %s, which tests nothing", second.Checkout)
	}
}

func TestTheDriversOwnFailureIsASystemFailure(t *testing.T) {
	s := newSite(t, `colour = "red"`, `run_as = 1`)
	s.red(s.run(s.plain("true")), 0, "colour: is an unknown key", "run_as: must be text")
}

// daemons leave the process group, ignore TERM and clear their environment, and note their ids.
const daemons = `(setsid env -i bash -c 'trap "" TERM; echo $$ >>"$0/pids"; exec sleep 600' "$OUT" &>/dev/null &)
(setsid bash -c 'echo $$ >>"$OUT/pids"; exec sleep 600' &>/dev/null &)
until [[ $(wc -l <"$OUT/pids") == 2 ]]; do sleep 0.05; done 2>/dev/null`

func (s *site) nothingIsLeft(pids ...string) {
	s.Helper()
	for _, pid := range pids {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			s.Errorf("this process lives on: %s", stat)
		}
	}
	if left := ts.Must(os.ReadDir(s.runtime))(s); len(left) > 0 {
		s.Errorf("runtime_dir has %v", left)
	}
}

func TestNoProcessOutlivesItsJob(t *testing.T) {
	for _, end := range []string{"success", "canceled", "timedout", "failed"} {
		t.Run(end, func(t *testing.T) {
			s := newSite(t).suite(1)
			s.alone = true
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			job, driver := s.job(daemons, gate("a")), make(chan int, 1)
			job.AfterScript = []string{`for pid in $(<"$OUT/pids"); do kill -0 "$pid"; done; echo "ALIVE"THEN`}
			if end == "timedout" {
				job.Timeout = 15 * time.Second
			}
			s.OnCall = func(_ tr.Job, stage string, pid int) {
				if stage == "build_script" {
					driver <- pid
				}
			}
			result := make(chan tr.Result)
			go func() { result <- s.Run(ctx, job) }()
			s.awaitGate("a")
			pids := strings.Fields(read(t, s.out+"/pids"))
			switch end {
			case "success":
				s.openGate("a")
			case "canceled":
				cancel()
			case "failed":
				// A driver that is killed can't list its orphans, so only those with the job's environment are found.
				for _, pid := range pids {
					if !strings.Contains(read(t, "/proc/"+pid+"/environ"), "OUT=") {
						var id int
						ts.Must(fmt.Sscan(pid, &id))(t)
						ts.Check(t, syscall.Kill(id, syscall.SIGKILL))
					}
				}
				ts.Check(t, syscall.Kill(-<-driver, syscall.SIGKILL))
			}
			r := s.checked(<-result)[0]
			if r.Status != end || end == "success" && !strings.Contains(r.Log, "ALIVETHEN") {
				t.Error(r)
			}
			s.nothingIsLeft(pids...)
		})
	}
}

func TestAScriptSeesItsOrphansGo(t *testing.T) {
	s := newSite(t)
	s.green(s.plain(`pid=$(sleep 600 >/dev/null & echo $!); kill "$pid"; timeout 60 bash -c 'while kill -0 $0; do sleep 0.05; done' "$pid"`))
}
