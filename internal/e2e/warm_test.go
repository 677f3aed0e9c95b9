package e2e

import (
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/sim"
)

// The release ignores PTB_FRAMEWORK, so its node would hand files to the command and never account for them.
func TestARunWithAFrameworkHasNoNodeOfTheRelease(t *testing.T) {
	s := newSite(t).quickSuite(12)
	old := s.releasedHost()

	// A node joins before it starts the framework, so none need be installed.
	jobs := s.job(queueScript).With("PTB_FRAMEWORK=pytest").Parallel(2)
	jobs[0].Script = []string{"ptb queue -- false"}
	s.says(s.run(jobs[0]).Log, "node 1 of 2")
	late := old.run(jobs[1])
	if s.says(late.Log, upgradeHint); late.Status != "failed" || len(s.ran(late)) > 0 {
		t.Errorf("expected no file to run in %s", late)
	}

	jobs = s.job(queueScript).With("PTB_FRAMEWORK=pytest").Parallel(2)
	old.green(jobs[0])
	s.red(s.run(jobs[1]), 1, "disagree on the framework", "upgrade ptb")
}

func TestSimulateShowsTheWarmQueue(t *testing.T) {
	s := newSite(t)
	s.write("timings.json", `{"a": 100, "b": 10, "c": 50, "d": 40}`)
	exact := []string{"simulate", "--nodes", "2", "--startup", "20s", "--drift", "0", "--speed-spread", "0"}
	got := decode[struct{ Forecasts []sim.Forecast }](t, s.ptb(append(exact, "--json", "timings.json")...)).Forecasts[0].Warm
	if got.Seconds < 120 || got.Seconds > 120.1 || got.RunnerMinutes < 4 || got.RunnerMinutes > 4.01 {
		t.Errorf("each node should take one start-up and half of the files' time: %+v", got)
	}
	s.says(s.ptb(append(exact, "timings.json")...), "warm", "A warm queue takes 71% there")
}
