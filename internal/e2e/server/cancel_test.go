package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// inGitLab gives the stand-in a pipeline with its running jobs.
func inGitLab(lab *testgitlab.GitLab, p tr.Pipeline, jobs ...tr.Job) *testgitlab.Pipeline {
	known := &testgitlab.Pipeline{ID: p.ID, Project: p.Project, Ref: p.Ref, SHA: p.SHA, Before: p.Before, Source: p.Source, Status: "running", Created: p.Created, Updated: p.Created}
	for _, job := range jobs {
		known.Jobs = append(known.Jobs, &testgitlab.Job{ID: job.ID, Name: job.Name, Status: "running", Started: new(time.Now())})
	}
	lab.Add(known)
	return known
}

func TestAWebhookCancelsThroughTheAPIBeforeAnyNewJobStarts(t *testing.T) {
	s, redis := testsite.New(t).Suite(2), ts.NewRedis(t)
	job := s.Job(testsite.Gate("a")).Parallel(1)[0]
	lab := testgitlab.Start(t, testgitlab.Project{ID: job.Project, Path: job.ProjectPath})
	lab.ExternalURL = "https://gitlab.example.com" // as jobs see it, while ptb knows it by another address
	settings := testsite.Cancelling(redis.URL(), fmt.Sprintf("gitlab_url = %q\ntoken = %q", lab.URL, testgitlab.Token))
	s.Configure(settings)
	s.Says(s.PTBFails("serve"), "need a secret")
	s.Configure(settings, "[serve]", `webhook_secret = "sesame"`)
	s.Says(s.PTB("doctor"), "Redis: runs", "token: may cancel in")

	inGitLab(lab, job.Pipeline, job)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lab.Change(func() { lab.OnCancel = func(int64) { cancel() } })
	result, servers := make(chan tr.Result), []string{s.Serve(), s.Serve()}
	go func() { result <- s.Runner.Run(ctx, job) }()
	s.AwaitGate("a")

	hook := lab.Webhook(inGitLab(lab, s.Plain().Pipeline))
	for _, url := range servers {
		if status, text := testsite.Request("POST", url+"/webhook", hook); status != http.StatusAccepted {
			t.Fatal(status, text)
		}
	}
	if r := s.Checked(<-result)[0]; r.Status != "canceled" || !slices.Equal(lab.Cancels(), []string{fmt.Sprint("pipeline ", job.Pipeline.ID)}) {
		t.Errorf("%q were cancelled, and %s", lab.Cancels(), r)
	}
	_, metrics := testsite.Request("GET", servers[0]+"/metrics", nil)
	s.Says(metrics, "ptb_postgres_up 1", "ptb_redis_up 1", "ptb_runs 1", "ptb_unfinished_runs 1")
}

func TestAJobWithoutTheDriverIsCancelledThroughTheAPI(t *testing.T) {
	s, redis := testsite.New(t).Suite(2), ts.NewRedis(t).URL()
	lab := s.DropDriver()
	s.Configure(testsite.Cancelling(redis, fmt.Sprintf("gitlab_url = %q\ntoken = %q\nmode = \"interruptible\"", lab.URL, testgitlab.Token)), testsite.Serving(lab))
	s.Variables = []string{"PTB_URL=" + s.Serve("--no-webhooks")}
	job := testsite.Fault(s.Job(testsite.QueueScript), 1, testsite.Gate("a")).Parallel(1)[0]
	kept := testsite.Named(testsite.Fault(job, 1, testsite.Gate("b")).Retry(), "kept").With("PTB_INTERRUPTIBLE=no")
	inGitLab(lab, job.Pipeline, job, kept)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lab.Change(func() { lab.OnCancel = func(int64) { cancel() } })
	result := make(chan tr.Result)
	go func() { result <- s.Runner.Run(ctx, job) }()
	keptResult := s.Start(kept)
	s.AwaitGate("a")
	s.AwaitGate("b")

	newer := s.Job(testsite.QueueScript).Parallel(1)[0]
	inGitLab(lab, newer.Pipeline, newer)
	s.Green(newer)
	if r := s.Checked(<-result)[0]; r.Status != "canceled" {
		t.Error(r)
	}
	s.OpenGate("b")
	r := <-keptResult
	if s.Says(r.Log, `PTB_INTERRUPTIBLE is "no"`); r.Status != "success" || !slices.Equal(lab.Cancels(), []string{fmt.Sprint("job ", job.ID)}) {
		t.Errorf("%q were cancelled, and %s", lab.Cancels(), r)
	}
	s.Eventually("the index shows what ptb did", func() bool {
		return strings.Contains(s.PTB("ref", "--project", fmt.Sprint(job.Project), "--branch", "feature"), "ptb cancelled 1 of its jobs")
	})
	s.Configure(testsite.Cancelling(redis), testsite.Serving(lab))
	s.Says(s.PTB("doctor"), "jobs that call `ptb serve` are never stopped")
}

func TestServeWithoutWebhooks(t *testing.T) {
	s := testsite.New(t).Suite(5)
	s.Green(s.Job(testsite.SplitScript).Parallel(2)...)
	url := s.Serve()
	_, metrics := testsite.Request("GET", url+"/metrics", nil)
	s.Says(metrics, "ptb_batches 2", "ptb_pending_files 0", "ptb_unfinished_runs 0")
	if status, _ := testsite.Request("POST", url+"/webhook", nil); status != http.StatusNotFound {
		t.Errorf("/webhook answers %d", status)
	}
	healthy, _ := testsite.Request("GET", url+"/healthz", nil)
	s.DB.Proxy.Always(ts.Cut)
	if status, text := testsite.Request("GET", url+"/healthz", nil); healthy != http.StatusOK || status != http.StatusServiceUnavailable {
		t.Error(healthy, status, text)
	}
}
