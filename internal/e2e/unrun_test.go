package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/stages"
)

// everyMode has a job for each way in which this site can run the recorder.
func (s *site) everyMode() []tr.Job {
	jobs := []tr.Job{s.job(queueScript), s.job("ptb split -- ./record")}
	if s.Driver.Run != nil {
		jobs = append(jobs, s.jobIn("split"), s.jobIn("rerun"))
	}
	return jobs
}

func TestARunWithNoCaseIsRedOnItsLastNode(t *testing.T) {
	onEveryRunner(t, func(_ *testing.T, s *site) {
		for _, job := range s.suite(4).everyMode() {
			job = job.With("REPORT=junit.xml", "PTB_REPORTS=junit.xml")
			empty := func(job tr.Job) tr.Job { return fault(job, 0, "echo '<testsuite/>' >junit.xml") }
			jobs := empty(job).Parallel(2)
			s.green(jobs[0])
			s.red(s.run(jobs[1]), 1, "no test ran", "PTB_ALLOW_EMPTY")
			s.red(s.run(s.later(job, "ptb verify")), 1, "no test ran")

			s.green(named(empty(job), "allowed").With("PTB_ALLOW_EMPTY=true"))
			jobs = named(job, "some").Parallel(2)
			s.green(jobs[0])
			s.green(empty(jobs[1]))
		}
	})
}

func TestAMisspeltMarkerIsRed(t *testing.T) {
	ts.Need(t, "pytest")
	s := newSite(t)
	s.write("t/test_a.py", "def test_a(): pass")
	job := s.job("ptb queue --accept-exit-code 5 -- pytest -m smoek --junitxml=junit.xml")
	s.red(s.run(reporting(job)), 1, "no test ran")
}

func TestMistakesThatLeftFilesUnrun(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		s.write("u/00000.test", "1")
		s.suite(6).eachFileOnce(s.green(s.job(`ptb queue -- bash -c './record "$@"'`).Parallel(2)...)...)
		s.red(s.run(s.job("ptb queue --no-append -- ./record $PTB_FILES")), 1, "before ptb sets them")

		late := s.job("true")
		late.AfterScript = []string{queueScript}
		if r := s.run(late); len(s.ran(r)) > 0 || !strings.Contains(r.Log, "can't fail the job") || s.Driver.Run != nil && r.ExitCode != 1 {
			t.Error(r)
		}

		jobs := s.job("ptb split -- ./record").With("PTB_GLOB=00000.test").Parallel(2)
		s.says(s.green(jobs[0].With("PTB_DIR=t"))[0].Log, "have `cd` and PTB_DIR name the same folder")
		s.red(s.run(jobs[1].With("PTB_DIR=u")), 1, `disagree on the folder: this one has "u", the first had "t"`)
	})
}

func TestAnAllowedExitCodeHidesNothing(t *testing.T) {
	onEveryRunner(t, func(_ *testing.T, s *site) {
		s.suite(8).teachAll(0.001)
		for _, job := range s.everyMode() {
			if !strings.Contains(job.Script[0]+strings.Join(job.Variables, " "), "split") {
				job = job.With("PTB_POLICY=fixed:0.002/0.002/1")
				s.red(s.run(fault(named(job, "alike"), 1, "exit 42")), 42)
				s.red(s.run(fault(named(job, "unlike"), 0, "case $PTB_BATCH in 1) exit 42 ;; 2) exit 3 ;; esac")), 1)

				overtaken := s.start(fault(job, 1, gate(job.Script[0][:1])+"; exit 42"))
				s.awaitGate(job.Script[0][:1])
				s.green(job.Retry())
				s.openGate(job.Script[0][:1])
				s.red(<-overtaken, 1, "a newer attempt")
			}
		}
	})
}

func (s *site) oneReason(r tr.Result) {
	s.Helper()
	if reasons := regexp.MustCompile(`ptb: .*(signal|cancel|replaced|timeout, and|hasn't finished)`).FindAllString(r.Log, -1); len(reasons) != 1 {
		s.Errorf("the reasons are %q in %s", reasons, r)
	}
}

func TestAStopGivesOneReason(t *testing.T) {
	s := newSite(t, cancelling(ts.NewRedis(t).URL())).suite(3)
	for _, mode := range modes {
		running := s.start(fault(reporting(s.jobIn(mode)), 1, gate(mode)))
		s.awaitGate(mode)
		s.green(s.plain("true"))
		r := <-running
		s.red(r, stages.StoppedExitCode, "has replaced")
		s.oneReason(r)
	}
}

func TestRunningOutOfTimeGivesOneReason(t *testing.T) {
	onEveryRunner(t, func(_ *testing.T, s *site) {
		r := s.run(fault(s.suite(3).job(queueScript), 1, "exit 42").With("RUNNER_SCRIPT_TIMEOUT=1ms"))
		s.red(r, 1, "raise parallel: or the timeout")
		s.oneReason(r)
	})
}

func TestAnInterruptedBatchShowsItsOutputAndOneReason(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		s.suite(3)
		shown := func(r tr.Result, section string) {
			t.Helper()
			if !regexp.MustCompile(`section_start:\d+:ptb_batch_1_` + section + `\r.*\n(.*record.*\n)?waiting for a lock\n`).MatchString(r.Log) {
				t.Errorf("the output isn't shown in %s", r)
			}
		}
		for i, job := range s.everyMode() {
			if i == 1 || i == 2 { // a split's output is never collapsed
				continue
			}
			name := string(rune('a' + i))
			ctx, cancel := context.WithCancel(t.Context())
			go func() { s.awaitGate(name); cancel() }()
			r := s.Run(ctx, fault(job, 1, "echo waiting for a lock; "+gate(name)))
			shown(r, "interrupted")
			s.oneReason(r)
		}
		// This runner doesn't enforce the script's timeout, so the batch outlives it.
		shown(s.run(fault(s.job(queueScript), 1, "echo waiting for a lock; sleep 9").With("PTB_GLOB=t/00000.test", "RUNNER_SCRIPT_TIMEOUT=8s")), "late")
	})
}
