package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/report"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
)

// pass moves the database's record of all nodes back by an interval, as if that time had passed in silence.
func (s *site) pass(interval string) {
	s.db.Exec(s, strings.ReplaceAll(`
		UPDATE test_balancing_batches SET started_at = started_at - $1, heard_at = heard_at - $1;
		UPDATE test_balancing_nodes SET joined_at = joined_at - $1, entered_at = entered_at - $1, running_since = running_since - $1`,
		"$1", fmt.Sprintf("interval '%s'", interval)))
}

// expectFirstNode checks the state of node 1 and of its run, and returns the report's text.
func (s *site) expectFirstNode(job tr.Job, node, run report.State) string {
	s.Helper()
	text, g := s.ptb("report", "--pipeline", fmt.Sprint(job.Pipeline.ID)), s.groupOf([]tr.Result{{Job: job}})
	if g.Attempts[0].State() != node || g.State != run {
		s.Errorf("expected the node to be %s and the run %s, but they are %s and %s:\n%s", node, run, g.Attempts[0].State(), g.State, text)
	}
	return text
}

// expectLost is for a job whose only batch was expected to take 10 minutes or more, and ran for a moment.
func (s *site) expectLost(job tr.Job) {
	s.Helper()
	text := s.expectFirstNode(job, report.Lost, report.Unfinished)
	if !regexp.MustCompile(`\n1 +\?.* min \d+ s +(unknown|over [\d.]+ s) +-\n`).MatchString(text) || strings.Contains(text, "Took") {
		s.Errorf("a lost batch shows as:\n%s", text)
	}
	s.says(text, fmt.Sprintf("Job %d, on node 1, stopped in batch 1 without a result", job.ID))
}

// longJob has a node whose first batch is expected to take 10 minutes or more, and runs the bash in it.
func (s *site) longJob(script, bash string) tr.Job {
	s.suite(2).teachAll(600)
	return fault(s.job(script), 1, bash).Parallel(2)[0]
}

func TestANodeKilledUnderTheDriverIsLostAtOnce(t *testing.T) {
	s := newSite(t)
	job := s.longJob(queueScript, "kill -9 $PPID")
	s.run(job)
	s.expectLost(job)
}

func TestACancelledNodeIsLostAtOnce(t *testing.T) {
	cancel := func(s *site, script string) {
		job := s.longJob(script, gate("a"))
		ctx, stop := context.WithCancel(s.Context())
		ended := make(chan tr.Result)
		go func() { ended <- s.Run(ctx, job) }()
		s.awaitGate("a")
		s.expectFirstNode(job, report.Running, report.Running)
		stop()
		<-ended
		s.expectLost(job)
	}
	t.Run("split", func(t *testing.T) { cancel(newSite(t), splitScript) })
	onEveryRunner(t, func(_ *testing.T, s *site) { cancel(s, queueScript) })
}

func TestANodeKilledBehindAServerIsLostOnceItMissesHeartbeats(t *testing.T) {
	s := newSite(t).withServer()
	job := s.longJob(queueScript, "kill -9 $PPID")
	s.run(job)
	s.pass("3 minutes")
	s.expectLost(job)
}

// It waits for the node's first heartbeat, which comes after ten seconds.
func TestHeartbeatsKeepALongBatchRunning(t *testing.T) {
	s := newSite(t).withServer()
	job := s.longJob(queueScript, `: >"$OUT/at-a"; until [[ -e $OUT/open-a ]]; do sleep 0.5; done`)
	ended := s.start(job)
	s.awaitGate("a")
	s.pass("2 hours")
	s.eventually("a heartbeat came", func() bool {
		time.Sleep(500 * time.Millisecond)
		return s.db.Count(s, "SELECT count(*) FROM test_balancing_batches WHERE heard_at > now() - interval '1 hour'") > 0
	})
	s.says(s.expectFirstNode(job, report.Running, report.Running), "So far 2 h 00 min")
	s.openGate("a")
	<-ended
}

func TestALongBatchOfTheReleaseStaysRunningWithoutHeartbeats(t *testing.T) {
	s := newSite(t)
	job, old := s.longJob(queueScript, gate("a")), s.releasedHost()
	ended := old.start(job)
	s.awaitGate("a")
	s.pass("45 minutes")
	s.expectFirstNode(job, report.Running, report.Running)
	s.pass("1 day")
	s.expectLost(job)
	s.openGate("a")
	<-ended
}
