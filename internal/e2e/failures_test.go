package e2e

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

const oneFileABatch = "PTB_POLICY=fixed:0.000001/0.000001/1"

func TestFailingFastAndResumingWithNoFramework(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		jobs := s.suite(8).job("ptb queue --fail-fast 2 --replay failed -- ./record").With(oneFileABatch).Parallel(2)
		verify := s.later(jobs[0], "ptb verify")

		first := s.run(fault(jobs[0], 0, `[[ $PTB_BATCH == [13] ]]`))
		where := fmt.Sprintf("node 1 (job %d) has 2, starting with its batch 2", first.Job.ID)
		s.red(first, 1, "--fail-fast 2 stops this node", where)
		late := s.run(jobs[1])
		s.red(late, 1, where)
		s.red(s.run(verify), 1, "no node took 4 files")

		second, retry := s.green(jobs[1].Retry())[0], s.green(jobs[0].Retry())[0]
		had := s.batches(first)
		if len(had) != 4 || len(s.ran(late)) > 0 || len(s.ran(second)) != 4 || !reflect.DeepEqual(s.batches(retry), [][]string{had[1], had[3]}) {
			t.Errorf("node 1 ran %q and then %q, and node 2 %q and then %q", had, s.ran(retry), s.ran(late), s.ran(second))
		}
		s.says(retry.Log, "--replay failed left out")
		s.green(verify.Retry())
		s.expectReplay(first, s.run(jobs[0].Retry())) // after a green attempt, it replays everything
	})
}

func TestAKilledNodeResumesWhereItWas(t *testing.T) {
	s := newSite(t).suite(5)
	job := s.job(queueScript).With(oneFileABatch, "PTB_REPLAY=failed").Parallel(1)[0]
	killed := s.run(fault(job, 3, "kill -9 $PPID"))
	retry := s.green(job.Retry())[0]
	if had, got := s.batches(killed), s.batches(retry); killed.Status != "failed" || len(got) != 3 || !reflect.DeepEqual(got[0], had[2]) {
		t.Errorf("the killed attempt had %q, and the retry %q", had, got)
	}
}

func TestMistakesInTheFlagsForFailures(t *testing.T) {
	s := newSite(t).suite(2)
	for flags, want := range map[string]string{
		"queue --cut":                    "--cut (PTB_CUT) needs --framework pytest",
		"queue --cut --framework jest":   "--cut (PTB_CUT) needs --framework pytest",
		"split --cut --framework pytest": "needs `ptb queue`",
		"queue --retry-tests 1":          "needs --framework",
		"queue --fail-fast soon":         `--fail-fast (PTB_FAIL_FAST) is "soon"`,
		"queue --replay some":            "use all or failed",
	} {
		r := s.run(s.job("ptb " + flags + " -- ./record"))
		if s.red(r, 1, want); len(s.ran(r)) > 0 {
			t.Errorf("tests ran in %s", r)
		}
	}
}

func TestFlakyListsCasesThatFailedAndPassedOnOneCommit(t *testing.T) {
	ts.Need(t, "pytest")
	s := newSite(t)
	s.write("test_a.py", "import os\ndef test_sometimes(): assert not os.environ.get('BAD'), 'the moon is full'\ndef test_never(): assert not os.environ.get('WORSE')\n")
	flaky := func(args ...string) string {
		return s.ptb(append([]string{"flaky", "--project", fmt.Sprint(s.repo.Project)}, args...)...)
	}
	s.says(flaky(), "No case has both failed and passed")

	job := s.plain("ptb queue --framework pytest -- pytest -p no:cacheprovider").With("WORSE=1").Parallel(1)[0]
	failed := s.run(job.With("BAD=1"))
	s.red(s.run(job.Retry()), 1)
	cases := decode[[]balance.FlakyCase](t, flaky("--json", "--job", "test"))
	if len(cases) != 1 || !strings.HasSuffix(cases[0].Name, "test_sometimes") || cases[0].Job != failed.Job.ID || len(cases[0].Commit) != 40 || !strings.Contains(cases[0].Message, "the moon is full") {
		t.Errorf("got %+v", cases)
	}
	s.says(flaky(), "1 flake in 1 run of test: test_a.py: ")
	if other := flaky("--json", "--job", "other"); other != "[]\n" {
		t.Errorf("another job has %s", other)
	}
}
