package testrunner

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

// testdata holds what GitLab Runner 19.4 sent to a driver for three jobs.

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func recordedJob(t *testing.T, name string) (Job, response) {
	var r response
	if err := json.Unmarshal([]byte(read(t, "testdata", name, "response.json")), &r); err != nil {
		t.Fatal(err)
	}
	return Job{
		Pipeline: Pipeline{
			ID: r.JobInfo.PipelineID, Project: 7, ProjectPath: "acme/shop", RepoURL: r.GitInfo.RepoURL, SHA: r.GitInfo.SHA,
			Ref: "main", Source: "push", Created: time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC),
		},
		ID: r.ID, Name: "rspec 1/3", Index: 1, Total: 3, Variables: []string{"PTB_GLOB=spec/**/*_spec.rb"},
		Script: r.Steps[0].Script, AfterScript: r.Steps[1].Script, JUnit: r.Artifacts[0].Paths,
	}, r
}

func TestResponseIsAsRecorded(t *testing.T) {
	job, want := recordedJob(t, "success")
	text, err := job.response()
	var got response
	if err != nil || json.Unmarshal(text, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

// The stand-in leaves out only the runner's feature flags.
func TestScriptsAreAsRecorded(t *testing.T) {
	job, _ := recordedJob(t, "success")
	b, flags := build{Job: job, BuildsDir: "/builds", Checkout: "/builds/project-7", status: "running"}, regexp.MustCompile(`export FF_\w+=\w+\\n`)
	for _, stage := range []string{"prepare_script", "get_sources", "build_script", "after_script", "upload_artifacts_on_success", "cleanup_file_variables"} {
		if stage == "after_script" {
			b.status = "success"
		}
		want := flags.ReplaceAllString(read(t, "testdata/success/scripts", stage+".sh"), "")
		if got, err := b.script(stage); err != nil || got != want {
			t.Errorf("%s: %v\ngot  %s\nwant %s", stage, err, got, want)
		}
	}
}

func TestEnvironmentIsAsRecorded(t *testing.T) {
	job, _ := recordedJob(t, "success")
	for stage, b := range map[string]build{
		"config":       {Job: job, status: "running"},
		"build_script": {Job: job, status: "running", BuildsDir: "/builds", Checkout: "/builds/project-7"},
		"cleanup":      {Job: job, status: "success", BuildsDir: "/builds", Checkout: "/builds/project-7"},
	} {
		got := strings.Join((&execution{runner: &Runner{Driver: Subcommands("driver")}, build: b, dir: "/var/tmp/custom-executor123"}).environ(), "\n") + "\n"
		for line := range strings.Lines(read(t, "testdata/success/env", stage+".env")) {
			if !strings.HasPrefix(line, "CUSTOM_ENV_FF_") && !strings.Contains(got, "\n"+line) {
				t.Errorf("%s lacks %s", stage, line)
			}
		}
	}
}

const shellDriver = `#!/usr/bin/env bash
case $1 in
  run) bash "$2" || { echo $? >"$BUILD_EXIT_CODE_FILE"; exit "$BUILD_FAILURE_EXIT_CODE"; } ;;
  cleanup) echo "CUSTOM_ENV_CI_JOB_STATUS=$CUSTOM_ENV_CI_JOB_STATUS" ;;
esac
`

func TestCallsAreAsRecorded(t *testing.T) {
	dir := t.TempDir()
	repo, err := NewRepo(filepath.Join(dir, "repo"))
	if err != nil {
		t.Fatal(err)
	}
	defer repo.Close()
	if err := repo.Write("driver", shellDriver); err != nil {
		t.Fatal(err)
	}
	runner, err := New(dir, Subcommands(filepath.Join(repo.Dir, "driver")))
	if err != nil {
		t.Fatal(err)
	}
	for name, exitCode := range map[string]int{"success": 0, "failed": 42, "canceled": 0} {
		job, _ := recordedJob(t, name)
		if job.Pipeline, err = repo.Push(); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		runner.OnCall = func(_ Job, stage string, _ int) {
			if name == "canceled" && stage == "build_script" {
				cancel()
			}
		}
		result := runner.Run(ctx, job)
		cancel()
		var got strings.Builder
		for _, call := range result.Calls {
			fmt.Fprintf(&got, "%s -> exit %d\n", call.Stage, call.Exit)
		}
		want := regexp.MustCompile(`run \S+ | \(.*\)`).ReplaceAllString(read(t, "testdata", name, "calls.txt"), "")
		if got.String() != want || result.Status != name || result.ExitCode != exitCode {
			t.Errorf("%s: got\n%swant\n%s%s", name, &got, want, result)
		}
		if !strings.Contains(read(t, "testdata", name, "env/cleanup.env"), result.RunnerLog) || result.RunnerLog == "" {
			t.Errorf("%s: cleanup saw %q", name, result.RunnerLog)
		}
	}
}
