package command

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/predefined"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestAJobsVariablesDescribeIt(t *testing.T) {
	checkout, clock := t.TempDir(), clockwork.NewFakeClock()
	began := clock.Now().Add(-10 * time.Minute).Truncate(time.Second)
	describe := func(name string, started time.Time) run.Job {
		variables := map[string]string{
			"CI_JOB_NAME": name, "CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "4", "CI_PROJECT_DIR": checkout,
			"CI_JOB_TIMEOUT": "1000", "CI_JOB_STARTED_AT": started.Format(time.RFC3339),
		}
		e := environment{ci: predefined.Read(func(name string) string { return variables[name] }), clock: clock}
		defer e.removeScratch(t.Context(), joblog.Log{Writer: t.Output()})
		return ts.Must(e.Start(t.Context(), api.Worker{}))(t)
	}
	job := describe("e2e [chrome] 2/4", began)
	if job.Place != (run.Place{Group: "e2e [chrome]", Node: 2, Nodes: 4}) || job.InMatrix || job.Checkout != checkout || !job.Deadline.Equal(began.Add(900*time.Second)) {
		t.Errorf("got %+v", job)
	}
	if job = describe("e2e: [chrome, 2]", began.Add(-5*time.Hour)); job.Nodes != 1 || !job.InMatrix || job.Deadline.Before(clock.Now()) {
		t.Errorf("in a matrix, with a clock that is hours off: %+v", job)
	}
}
