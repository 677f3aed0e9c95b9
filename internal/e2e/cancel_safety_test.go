package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/stages"
)

// stoppable pushes, and defines an interruptible job that needs no database.
func (s *site) stoppable(script ...string) tr.Job {
	return s.plain(script...).With("PTB_INTERRUPTIBLE=true")
}

func TestALateJobIsStoppedOnlyOnceItsCheckoutIsClean(t *testing.T) {
	s := newSite(t, cancelling(ts.NewRedis(t).URL()))
	late := s.stoppable("touch $OUT/script-ran")
	late.JUnit, late.AfterScript, late.Cache, late.Dependencies = []string{"*.xml"}, []string{"touch own.xml"}, true, true
	previous := s.green(s.plain("touch previous.xml"))[0]

	// Each stage before the script takes a while, and then leaves a mark.
	tools := s.Dir + "/bin/"
	ts.Check(t, os.Rename(tools+"gitlab-runner", tools+"uploader"))
	for name, text := range map[string]string{
		"git":           `[[ $* != *fetch\ origin* ]] || sleep 0.5; exec ` + ts.Must(exec.LookPath("git"))(t) + ` "$@"`,
		"gitlab-runner": `case $1 in cache-extractor|artifacts-downloader) sleep 0.5; touch "$1.xml";; *) exec ` + tools + `uploader "$@";; esac`,
	} {
		ts.Check(t, os.WriteFile(tools+name, []byte("#!/usr/bin/env bash\n"+text), 0o755))
	}
	r := s.run(late)
	s.red(r, stages.StoppedExitCode, "has replaced this one")
	var uploaded []string
	files, _ := os.ReadDir(r.Artifacts)
	for _, file := range files {
		uploaded = append(uploaded, file.Name())
	}
	if got := strings.Join(uploaded, " "); r.Checkout != previous.Checkout || got != "artifacts-downloader.xml cache-extractor.xml own.xml" {
		t.Errorf("%q were uploaded by %s", got, r)
	}
	if _, err := os.Stat(s.out + "/script-ran"); err == nil {
		t.Errorf("the script ran in %s", r)
	}
}

func TestTheDriverTellsTheIndexWhichPushAndGitLabAJobIsOf(t *testing.T) {
	s := newSite(t, cancelling(ts.NewRedis(t).URL()))

	t.Log("the earlier push gets the higher pipeline id")
	earlier, head := s.stoppable("true"), s.stoppable("true")
	earlier.Pipeline.ID, head.Pipeline.ID = head.Pipeline.ID, earlier.Pipeline.ID
	s.green(earlier)
	s.green(head)
	s.red(s.run(named(earlier, "late")), stages.StoppedExitCode)

	t.Log("another GitLab has a later push to the same project id and branch, and its job claims to be of the first")
	s.ServerURL = "https://other.example.com"
	s.green(s.stoppable("true").With("CI_SERVER_URL=https://gitlab.example.com"))
	s.ServerURL = ""
	s.green(named(head, "late"))
	s.says(s.ptb("ref", "--project", fmt.Sprint(s.repo.Project), "--branch", "feature"), "On gitlab.example.com:", "On other.example.com:")

	t.Log("a fork's merge request pipelines run in the fork, on the plain branch")
	inFork := func() tr.Job {
		job := s.stoppable("true")
		job.Source, job.MergeRequest, job.MergeRequestProject = "merge_request_event", 4, job.Project+1
		return job
	}
	older := inFork()
	s.green(inFork())
	s.red(s.run(older), stages.StoppedExitCode)
}

func TestAFinishedJobsOptOutSurvivesARestartOfRedis(t *testing.T) {
	redis := ts.NewRedis(t)
	s := newSite(t, cancelling(redis.URL()))
	job := s.stoppable(gate("a"))
	optOut := named(job, "opt out").With("PTB_AUTO_CANCEL=none")
	optOut.Script = []string{"true"}
	s.green(optOut)
	running := s.start(job)
	s.awaitGate("a")

	ts.Check(t, redis.Restart())
	s.green(s.plain("true"))
	s.eventually("the index has the opt-out again", func() bool {
		return strings.Contains(s.ptb("ref", "--project", fmt.Sprint(s.repo.Project), "--branch", "feature"), "no: its mode is none")
	})
	if s.openGate("a"); (<-running).Status != "success" {
		t.Error("the job was stopped")
	}
}

func TestTheReleaseAndThisVersionStopEachOthersJobs(t *testing.T) {
	settings := cancelling(ts.NewRedis(t).URL())
	s := newSite(t, settings)
	old := s.releasedHost(settings)
	late := s.stoppable("true")
	running := old.start(s.stoppable(gate("a")))
	s.awaitGate("a")
	s.red(s.run(late), stages.StoppedExitCode)
	s.green(s.plain("true"))
	s.red(<-running, stages.StoppedExitCode)
}
