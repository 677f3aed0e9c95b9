package driver

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

func TestBatchesFailReplayAndReport(t *testing.T) {
	for _, mode := range []string{"queue", "rerun"} {
		t.Run(mode, func(t *testing.T) {
			s := testsite.New(t).Suite(40)
			s.TeachAll(100)
			jobs := testsite.Reporting(s.JobIn(mode)).With("PTB_POLICY=fixed:1000/1000/1").Parallel(2)
			r := s.Run(testsite.Fault(jobs[0], 0, `case $PTB_BATCH in 2) echo "the reason"; exit 7 ;; 3) rm junit.xml; exit 7 ;; esac`))
			s.Red(r, 7, "wrote no report", "batch 2 (exit code 7): "+strings.Join(s.Batches(r)[1], " "))
			s.EachFileOnce(r)
			if !regexp.MustCompile(`(?s)section_start:\d+:ptb_batch_1\[collapsed=true\].*section_start:\d+:ptb_batch_2_failed\r.*the reason`).MatchString(r.Log) ||
				strings.Count(r.Log, "section_start") != strings.Count(r.Log, "section_end") {
				t.Errorf("the sections are wrong in %s", r)
			}
			if cases := strings.Count(testsite.Read(t, r.Artifacts+"/junit.xml"), "<testcase"); cases != 40-len(s.Batches(r)[2]) {
				t.Errorf("the merged report has %d cases", cases)
			}
			s.Says(s.Green(jobs[1])[0].Log, "nothing to run")

			retry := s.Green(jobs[0].Retry())[0]
			if !reflect.DeepEqual(s.Batches(retry), s.Batches(r)) {
				t.Errorf("the replay differs in %s", retry)
			}
			if got := testsite.Decode[[][]string](t, s.PTB("batches", "--pipeline", fmt.Sprint(r.Job.Pipeline.ID), "--node", "1", "--json")); !reflect.DeepEqual(got, s.Batches(r)) {
				t.Errorf("ptb batches prints %q", got)
			}
		})
	}
}

func TestAScriptCannotBeGreenWithoutDoingItsPart(t *testing.T) {
	testsite.Slow(t)
	s := testsite.New(t).Suite(20)
	for _, c := range []struct {
		job   tr.Job
		code  int
		words string
	}{
		{s.Job("true").With("PTB_MODE=queue"), 1, "hasn't finished its part"},
		{s.Job("ptb queue -- no-such-command || true"), 1, "hasn't finished its part"},
		{s.Job("ptb queue -- no-such-command"), 127, "not found"},
		{testsite.Fault(s.Job(testsite.QueueScript+" || true"), 1, "kill -9 $PPID"), 1, "hasn't finished its part"},
		{s.Job(testsite.QueueScript, testsite.QueueScript+" || true"), 1, "a second time"},
		{s.Job(testsite.QueueScript + " || true").With("PTB_MODE=split"), 1, "needs queue mode"},
		{s.Job(testsite.QueueScript).With("PTB_MODE=rerun"), 1, "needs queue mode"},
		{testsite.Fault(s.Job(testsite.QueueScript), 1, `trap 'exit 33' TERM; kill -TERM $PPID; while :; do sleep 0.05; done`), 33, "stopped by a signal"},
		{testsite.Fault(s.Job(testsite.QueueScript), 1, "kill -9 $$"), 137, "failed with exit code 137"},
	} {
		s.Red(s.Run(c.job), c.code, c.words)
	}
	s.Says(s.PTBFails("queue", "--", "true"), "set PTB_URL")
}

func TestQueueOptions(t *testing.T) {
	s := testsite.New(t).Suite(10)
	s.EachFileOnce(s.Green(testsite.Fault(s.Job("ptb queue --accept-exit-code 5 -- ./record"), 0, "exit 5").With("PATH=/usr/bin:/bin"))...)
	s.EachFileOnce(s.Green(s.Job(`ptb queue --no-append -- bash -c './record $PTB_FILES "$@"' bash`))...)
}

func TestAKilledQueueStillUploadsItsReports(t *testing.T) {
	s := testsite.New(t).Suite(40)
	r := s.Run(testsite.Fault(testsite.Reporting(s.Job(testsite.QueueScript)), 2, "kill -9 $PPID").Parallel(4)[0])
	if s.Red(r, 137); strings.Count(testsite.Read(t, r.Artifacts+"/junit.xml"), "<testcase") != len(s.Ran(r)) {
		t.Errorf("cases are missing from the report of %s", r)
	}
}

func TestABrokenNodeLeavesTheRestToOthers(t *testing.T) {
	s := testsite.New(t).Suite(60)
	s.TeachAll(60)
	job := s.Job(testsite.QueueScript)
	job.Timeout = 100 * time.Hour
	jobs := job.Parallel(4)
	broken := s.Run(testsite.Fault(jobs[0], 0, "exit 3"))
	if s.Red(broken, 1, "looks broken"); len(s.Batches(broken)) != 3 {
		t.Error(broken)
	}
	s.EachFileOnce(append(s.Green(jobs[1:]...), broken)...)
}

// Every node is out of time from the start, so each runs one file and leaves, but for the last.
func TestManyNodesOnFourSlotsWithATimeout(t *testing.T) {
	testsite.Slow(t)
	nodes := 20
	if testsite.Soaking() {
		nodes = 200 // the most that GitLab allows
	}
	s := testsite.New(t).Suite(nodes + 30)
	s.Concurrent = 4
	job := s.Job(testsite.QueueScript).With("RUNNER_SCRIPT_TIMEOUT=1ms")
	var red []tr.Result
	results := s.Checked(s.RunAll(t.Context(), job.Parallel(nodes))...)
	for _, r := range results {
		if r.Status != "success" {
			red = append(red, r)
		}
	}
	if len(red) != 1 || len(s.Ran(results...)) != nodes {
		t.Fatalf("%d files ran, and %d nodes failed", len(s.Ran(results...)), len(red))
	}
	s.Red(red[0], 1, "raise parallel: or the timeout")
}

func TestTheJobsTimeoutLimitsItsClaims(t *testing.T) {
	s := testsite.New(t).QuickSuite(6)
	s.TeachAll(500_000)
	job := s.Job(testsite.QueueScript)
	job.Timeout = 10_000 * time.Hour
	if r := s.Green(testsite.Fault(testsite.Reporting(job), 0, "rm junit.xml").Parallel(1)...)[0]; len(s.Batches(r)[0]) == 1 { // with no report, the timings stay
		t.Errorf("with time to spare, it should take several files at once: %s", r)
	}

	t.Log("guesses that pass the timeout fail nothing, and are replaced")
	r := s.Green(testsite.Reporting(s.Job(testsite.QueueScript)).Parallel(1)...)[0]
	if s.EachFileOnce(r); len(s.Batches(r)[0]) != 1 {
		t.Errorf("it should begin with one file: %s", r)
	}
	if got := s.Timings("test"); got["t/00003.test"] != 0.004 {
		t.Errorf("learned %v", got)
	}
}

func TestACommandThatRunsOtherFilesIsWarnedOfOnce(t *testing.T) {
	s := testsite.New(t).Suite(8)
	r := s.Green(testsite.Reporting(s.Job("ptb queue -- ./record t/00000.test t/00001.test")).Parallel(2)[0])[0]
	if len(s.Batches(r)) < 2 || strings.Count(r.Log, "outside its batch") != 1 {
		t.Error(r)
	}
}
