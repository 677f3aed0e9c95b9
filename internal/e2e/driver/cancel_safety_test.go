package driver

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

func TestALateJobIsStoppedOnlyOnceItsCheckoutIsClean(t *testing.T) {
	s := testsite.New(t, testsite.Cancelling(ts.NewRedis(t).URL()))
	late := s.Stoppable("touch $OUT/script-ran")
	late.JUnit, late.AfterScript, late.Cache, late.Dependencies = []string{"*.xml"}, []string{"touch own.xml"}, true, true
	previous := s.Green(s.Plain("touch previous.xml"))[0]

	// Each stage before the script lasts until a ptb that starts after the driver has heard from the index, and then leaves a mark.
	hear := fmt.Sprintf(`until PTB_CONFIG=%s %s ref --project %d --branch feature | grep -q "yes: a newer"; do :; done`, s.ConfigFile, s.Binary, s.Repo.Project)
	tools := s.Dir + "/bin/"
	ts.Check(t, os.Rename(tools+"gitlab-runner", tools+"uploader"))
	for name, text := range map[string]string{
		"git":           `[[ $* != *fetch\ origin* ]] || ` + hear + `; exec ` + ts.Must(exec.LookPath("git"))(t) + ` "$@"`,
		"gitlab-runner": `case $1 in cache-extractor|artifacts-downloader) ` + hear + `; touch "$1.xml";; *) exec ` + tools + `uploader "$@";; esac`,
	} {
		ts.Check(t, os.WriteFile(tools+name, []byte("#!/usr/bin/env bash\n"+text), 0o755))
	}
	r := s.Run(late)
	s.Red(r, testsite.StoppedExitCode, "has replaced this one")
	var uploaded []string
	files, _ := os.ReadDir(r.Artifacts)
	for _, file := range files {
		uploaded = append(uploaded, file.Name())
	}
	if got := strings.Join(uploaded, " "); r.Checkout != previous.Checkout || got != "artifacts-downloader.xml cache-extractor.xml own.xml" {
		t.Errorf("%q were uploaded by %s", got, r)
	}
	if _, err := os.Stat(s.Out + "/script-ran"); err == nil {
		t.Errorf("the script ran in %s", r)
	}
}

func TestTheDriverTellsTheIndexWhichPushAndGitLabAJobIsOf(t *testing.T) {
	testsite.Slow(t)
	s := testsite.New(t, testsite.Cancelling(ts.NewRedis(t).URL()))

	t.Log("the earlier push gets the higher pipeline id")
	earlier, head := s.Stoppable("true"), s.Stoppable("true")
	earlier.Pipeline.ID, head.Pipeline.ID = head.Pipeline.ID, earlier.Pipeline.ID
	s.Green(earlier)
	s.Green(head)
	s.Red(s.Run(testsite.Named(earlier, "late")), testsite.StoppedExitCode)

	t.Log("another GitLab has a later push to the same project id and branch, and its job claims to be of the first")
	s.ServerURL = "https://other.example.com"
	s.Green(s.Stoppable("true").With("CI_SERVER_URL=https://gitlab.example.com"))
	s.ServerURL = ""
	s.Green(testsite.Named(head, "late"))
	s.Says(s.PTB("ref", "--project", fmt.Sprint(s.Repo.Project), "--branch", "feature"), "On gitlab.example.com:", "On other.example.com:")

	t.Log("a fork's merge request pipelines run in the fork, on the plain branch")
	inFork := func() tr.Job {
		job := s.Stoppable("true")
		job.Source, job.MergeRequest, job.MergeRequestProject = "merge_request_event", 4, job.Project+1
		return job
	}
	older := inFork()
	s.Green(inFork())
	s.Red(s.Run(older), testsite.StoppedExitCode)
}

func TestAFinishedJobsOptOutSurvivesARestartOfRedis(t *testing.T) {
	testsite.Slow(t)
	redis := ts.NewRedis(t)
	s := testsite.New(t, testsite.Cancelling(redis.URL()))
	job := s.Stoppable(testsite.Gate("a"))
	optOut := testsite.Named(job, "opt out").With("PTB_AUTO_CANCEL=none")
	optOut.Script = []string{"true"}
	s.Green(optOut)
	running := s.Start(job)
	s.AwaitGate("a")

	ts.Check(t, redis.Restart())
	s.Green(s.Plain("true"))
	s.Eventually("the index has the opt-out again", func() bool {
		return strings.Contains(s.PTB("ref", "--project", fmt.Sprint(s.Repo.Project), "--branch", "feature"), "no: its mode is none")
	})
	if s.OpenGate("a"); (<-running).Status != "success" {
		t.Error("the job was stopped")
	}
}
