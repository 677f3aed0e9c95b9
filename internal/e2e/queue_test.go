package e2e

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
)

func TestBatchesFailReplayAndReport(t *testing.T) {
	for _, mode := range []string{"queue", "rerun"} {
		t.Run(mode, func(t *testing.T) {
			s := newSite(t).suite(40)
			s.teachAll(100)
			jobs := reporting(s.jobIn(mode)).With("PTB_POLICY=fixed:1000/1000/1").Parallel(2)
			r := s.run(fault(jobs[0], 0, `case $PTB_BATCH in 2) echo "the reason"; exit 7 ;; 3) rm junit.xml; exit 7 ;; esac`))
			s.red(r, 7, "wrote no report", "batch 2 (exit code 7): "+strings.Join(s.batches(r)[1], " "))
			s.eachFileOnce(r)
			if !regexp.MustCompile(`(?s)section_start:\d+:ptb_batch_1\[collapsed=true\].*section_start:\d+:ptb_batch_2_failed\r.*the reason`).MatchString(r.Log) ||
				strings.Count(r.Log, "section_start") != strings.Count(r.Log, "section_end") {
				t.Errorf("the sections are wrong in %s", r)
			}
			if cases := strings.Count(read(t, r.Artifacts+"/junit.xml"), "<testcase"); cases != 40-len(s.batches(r)[2]) {
				t.Errorf("the merged report has %d cases", cases)
			}
			s.says(s.green(jobs[1])[0].Log, "nothing to run")

			retry := s.green(jobs[0].Retry())[0]
			if !reflect.DeepEqual(s.batches(retry), s.batches(r)) {
				t.Errorf("the replay differs in %s", retry)
			}
			if got := decode[[][]string](t, s.ptb("batches", "--pipeline", fmt.Sprint(r.Job.Pipeline.ID), "--node", "1", "--json")); !reflect.DeepEqual(got, s.batches(r)) {
				t.Errorf("ptb batches prints %q", got)
			}
		})
	}
}

func TestAScriptCannotBeGreenWithoutDoingItsPart(t *testing.T) {
	s := newSite(t).suite(20)
	for _, c := range []struct {
		job   tr.Job
		code  int
		words string
	}{
		{s.job("true").With("PTB_MODE=queue"), 1, "hasn't finished its part"},
		{s.job("ptb queue -- no-such-command || true"), 1, "hasn't finished its part"},
		{s.job("ptb queue -- no-such-command"), 127, "not found"},
		{fault(s.job(queueScript+" || true"), 1, "kill -9 $PPID"), 1, "hasn't finished its part"},
		{s.job(queueScript, queueScript+" || true"), 1, "a second time"},
		{s.job(queueScript + " || true").With("PTB_MODE=split"), 1, "needs queue mode"},
		{s.job(queueScript).With("PTB_MODE=rerun"), 1, "needs queue mode"},
		{fault(s.job(queueScript), 1, `trap 'exit 33' TERM; kill -TERM $PPID; while :; do sleep 0.05; done`), 33, "stopped by a signal"},
		{fault(s.job(queueScript), 1, "kill -9 $$"), 137, "failed with exit code 137"},
	} {
		s.red(s.run(c.job), c.code, c.words)
	}
	s.says(s.ptbFails("queue", "--", "true"), "set PTB_URL")
}

func TestQueueOptions(t *testing.T) {
	s := newSite(t).suite(10)
	s.eachFileOnce(s.green(fault(s.job("ptb queue --accept-exit-code 5 -- ./record"), 0, "exit 5").With("PATH=/usr/bin:/bin"))...)
	s.eachFileOnce(s.green(s.job(`ptb queue --no-append -- bash -c './record $PTB_FILES "$@"' bash`))...)
}

func TestAKilledQueueStillUploadsItsReports(t *testing.T) {
	s := newSite(t).suite(40)
	r := s.run(fault(reporting(s.job(queueScript)), 2, "kill -9 $PPID").Parallel(4)[0])
	if s.red(r, 137); strings.Count(read(t, r.Artifacts+"/junit.xml"), "<testcase") != len(s.ran(r)) {
		t.Errorf("cases are missing from the report of %s", r)
	}
}

func TestABrokenNodeLeavesTheRestToOthers(t *testing.T) {
	s := newSite(t).suite(60)
	s.teachAll(60)
	job := s.job(queueScript)
	job.Timeout = 100 * time.Hour
	jobs := job.Parallel(4)
	broken := s.run(fault(jobs[0], 0, "exit 3"))
	if s.red(broken, 1, "looks broken"); len(s.batches(broken)) != 3 {
		t.Error(broken)
	}
	s.eachFileOnce(append(s.green(jobs[1:]...), broken)...)
}

// Every node is out of time from the start, so each runs one file and leaves, but for the last.
func TestTwoHundredNodesOnFourSlotsWithATimeout(t *testing.T) {
	s := newSite(t).suite(230)
	s.Concurrent = 4
	job := s.job(queueScript).With("RUNNER_SCRIPT_TIMEOUT=1ms")
	var red []tr.Result
	results := s.checked(s.RunAll(t.Context(), job.Parallel(200))...)
	for _, r := range results {
		if r.Status != "success" {
			red = append(red, r)
		}
	}
	if len(red) != 1 || len(s.ran(results...)) != 200 {
		t.Fatalf("%d files ran, and %d nodes failed", len(s.ran(results...)), len(red))
	}
	s.red(red[0], 1, "raise parallel: or the timeout")
}

func TestTheJobsTimeoutLimitsItsClaims(t *testing.T) {
	s := newSite(t).quickSuite(6)
	s.teachAll(500_000)
	job := s.job(queueScript)
	job.Timeout = 10_000 * time.Hour
	if r := s.green(fault(reporting(job), 0, "rm junit.xml").Parallel(1)...)[0]; len(s.batches(r)[0]) == 1 { // with no report, the timings stay
		t.Errorf("with time to spare, it should take several files at once: %s", r)
	}

	t.Log("guesses that pass the timeout fail nothing, and are replaced")
	r := s.green(reporting(s.job(queueScript)).Parallel(1)...)[0]
	if s.eachFileOnce(r); len(s.batches(r)[0]) != 1 {
		t.Errorf("it should begin with one file: %s", r)
	}
	if got := s.timings("test"); got["t/00003.test"] != 0.004 {
		t.Errorf("learned %v", got)
	}
}
