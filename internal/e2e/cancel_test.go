package e2e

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
	"gitlab.com/ptb-ci/ptb/stages"
)

func cancelling(redisURL string, more ...string) string {
	return fmt.Sprintf("redis_url = %q\n[cancel]\nprojects = [\"acme/*\"]\n%s", redisURL, strings.Join(more, "\n"))
}

func named(job tr.Job, name string) tr.Job {
	job.Name = name
	return job
}

func TestWithoutATokenSupersededJobsStopThemselves(t *testing.T) {
	s := newSite(t, cancelling(ts.NewRedis(t).URL())).suite(8)
	jobs := s.job(queueScript).Parallel(2)
	plain := jobs[0]
	plain.ID, plain.Script, plain.Variables = 0, []string{gate("deploy")}, []string{"OUT=" + s.out}
	running, deploy := s.start(fault(jobs[0], 1, `trap "" TERM; `+gate("a"))), s.start(named(plain, "deploy"))
	s.awaitGate("a")
	s.awaitGate("deploy")

	newer := s.green(s.plain("true"))[0].Job
	replaced := fmt.Sprintf("pipeline %d has replaced", newer.Pipeline.ID)
	s.red(<-running, stages.StoppedExitCode, replaced)
	late := s.run(jobs[1])
	if s.red(late, stages.StoppedExitCode, replaced); len(s.ran(late)) > 0 {
		t.Errorf("the script ran in %s", late)
	}
	s.says(s.ptb("ref", "--project", fmt.Sprint(s.repo.Project), "--branch", "feature"), "no: it is the latest", "yes: a newer pipeline",
		fmt.Sprintf("ptb stopped 2 of its jobs, because pipeline %d replaced it", newer.Pipeline.ID))
	if s.openGate("deploy"); (<-deploy).Status != "success" {
		t.Error("a job that isn't interruptible was stopped")
	}
	s.eachFileOnce(s.green(jobs[0].Retry(), jobs[1].Retry())...)
	s.nothingIsLeft()
}

func TestWhatLetsASupersededJobRun(t *testing.T) {
	redis := ts.NewRedis(t).URL()
	s := newSite(t, cancelling(redis)).suite(2)
	superseded := func(variables ...string) tr.Job {
		job := s.job(splitScript).With(variables...)
		s.green(s.plain("true"))
		return job
	}
	s.green(superseded("PTB_INTERRUPTIBLE=False"), superseded("PTB_AUTO_CANCEL=none"), superseded("CI_JOB_RETRY_COUNT=1"))
	s.says(s.green(superseded("PTB_AUTO_CANCEL=conservative"))[0].Log, "needs an API token")
	s.says(s.green(superseded("PTB_AUTO_CANCEL=nope"))[0].Log, "counts as none")

	t.Log("a job that forges a newer pipeline")
	job := s.job(splitScript)
	s.green(named(job.With("CI_PIPELINE_ID=999999999", "CI_COMMIT_SHA=0123"), "forger"))
	s.green(job)

	s.configure(cancelling(redis, "dry_run = true"))
	r := s.green(superseded())[0]
	s.says(r.Log+r.RunnerLog, "this job would stop", "would stop the job")
	s.says(s.ptb("doctor"), "Redis: wakes running jobs", "on_job_failure: all", "a retry is taken for a late job")
}

func TestRedisTroubleCostsOneWarning(t *testing.T) {
	redis := ts.NewRedis(t)
	proxy := ts.Must(ts.StartProxy(redis.Address))(t)
	defer proxy.Stop()
	s := newSite(t, cancelling(strings.Replace(redis.URL(), redis.Address, proxy.Address, 1))).suite(2)
	for trouble, cause := range map[string]func(){
		"down": func() { proxy.Always(ts.Cut) },
		"slow": func() { proxy.Always(ts.Hang) },
		"full": func() { proxy.Judge(nil); redis.Client.ConfigSet(t.Context(), "maxmemory", "1") },
	} {
		cause()
		if r := s.green(s.job("sleep 1"))[0]; strings.Count(r.Log+r.RunnerLog, "may not be cancelled") != 1 {
			t.Errorf("with Redis %s: %s", trouble, r)
		}
	}
}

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
	s, redis := newSite(t).suite(2), ts.NewRedis(t)
	job := s.job(gate("a")).Parallel(1)[0]
	lab := testgitlab.Start(t, testgitlab.Project{ID: job.Project, Path: job.ProjectPath})
	lab.ExternalURL = "https://gitlab.example.com" // as jobs see it, while ptb knows it by another address
	settings := cancelling(redis.URL(), fmt.Sprintf("gitlab_url = %q\ntoken = %q", lab.URL, testgitlab.Token))
	s.configure(settings)
	s.says(s.ptbFails("serve"), "need a secret")
	s.configure(settings, "[serve]", `webhook_secret = "sesame"`)
	s.says(s.ptb("doctor"), "Redis: runs", "token: may cancel in")

	inGitLab(lab, job.Pipeline, job)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lab.Change(func() { lab.OnCancel = func(int64) { cancel() } })
	result, servers := make(chan tr.Result), []string{s.serve(), s.serve()}
	go func() { result <- s.Run(ctx, job) }()
	s.awaitGate("a")

	hook := lab.Webhook(inGitLab(lab, s.plain().Pipeline))
	for _, url := range servers {
		if status, text := request("POST", url+"/webhook", hook); status != http.StatusAccepted {
			t.Fatal(status, text)
		}
	}
	if r := s.checked(<-result)[0]; r.Status != "canceled" || !slices.Equal(lab.Cancels(), []string{fmt.Sprint("pipeline ", job.Pipeline.ID)}) {
		t.Errorf("%q were cancelled, and %s", lab.Cancels(), r)
	}
	_, metrics := request("GET", servers[0]+"/metrics", nil)
	s.says(metrics, "ptb_postgres_up 1", "ptb_redis_up 1", "ptb_runs 1", "ptb_unfinished_runs 1")
}

func TestAJobWithoutTheDriverIsCancelledThroughTheAPI(t *testing.T) {
	s, redis := newSite(t).suite(2), ts.NewRedis(t).URL()
	lab := s.dropDriver()
	s.configure(cancelling(redis, fmt.Sprintf("gitlab_url = %q\ntoken = %q\nmode = \"interruptible\"", lab.URL, testgitlab.Token)), serving(lab))
	s.variables = []string{"PTB_URL=" + s.serve("--no-webhooks")}
	job := fault(s.job(queueScript), 1, gate("a")).Parallel(1)[0]
	kept := named(fault(job, 1, gate("b")).Retry(), "kept").With("PTB_INTERRUPTIBLE=no")
	inGitLab(lab, job.Pipeline, job, kept)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lab.Change(func() { lab.OnCancel = func(int64) { cancel() } })
	result := make(chan tr.Result)
	go func() { result <- s.Run(ctx, job) }()
	keptResult := s.start(kept)
	s.awaitGate("a")
	s.awaitGate("b")

	newer := s.job(queueScript).Parallel(1)[0]
	inGitLab(lab, newer.Pipeline, newer)
	s.green(newer)
	if r := s.checked(<-result)[0]; r.Status != "canceled" {
		t.Error(r)
	}
	s.openGate("b")
	r := <-keptResult
	if s.says(r.Log, `PTB_INTERRUPTIBLE is "no"`); r.Status != "success" || !slices.Equal(lab.Cancels(), []string{fmt.Sprint("job ", job.ID)}) {
		t.Errorf("%q were cancelled, and %s", lab.Cancels(), r)
	}
	s.eventually("the index shows what ptb did", func() bool {
		return strings.Contains(s.ptb("ref", "--project", fmt.Sprint(job.Project), "--branch", "feature"), "ptb cancelled 1 of its jobs")
	})
	s.configure(cancelling(redis), serving(lab))
	s.says(s.ptb("doctor"), "jobs that call `ptb serve` are never stopped")
}

func TestServeWithoutWebhooks(t *testing.T) {
	s := newSite(t).suite(5)
	s.green(s.job(splitScript).Parallel(2)...)
	url := s.serve()
	_, metrics := request("GET", url+"/metrics", nil)
	s.says(metrics, "ptb_batches 2", "ptb_pending_files 0", "ptb_unfinished_runs 0")
	if status, _ := request("POST", url+"/webhook", nil); status != http.StatusNotFound {
		t.Errorf("/webhook answers %d", status)
	}
	healthy, _ := request("GET", url+"/healthz", nil)
	s.db.Proxy.Always(ts.Cut)
	if status, text := request("GET", url+"/healthz", nil); healthy != http.StatusOK || status != http.StatusServiceUnavailable {
		t.Error(healthy, status, text)
	}
}
