package node

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer ts.StopShared()
	m.Run()
}

func variablesOf(assignments ...string) Variables {
	return func(name string) string {
		for _, assignment := range assignments {
			if value, found := strings.CutPrefix(assignment, name+"="); found {
				return value
			}
		}
		return ""
	}
}

// pipeline is a checkout of twenty files, and a real coordinator.
type pipeline struct {
	*testing.T
	service api.Service
	root    string
	files   []string
	log     strings.Builder
}

func newPipeline(t *testing.T) *pipeline {
	t.Parallel()
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	p := &pipeline{T: t, root: t.TempDir(), service: api.Service{
		Caller: run.Caller{Project: 1, Pipeline: 1, PipelineCreated: time.Now()},
		Store:  ts.Must(balance.Open(ts.Plain.Database(t).URL, time.Minute))(t), Log: quiet, Maintain: func() {},
	}}
	for i := range 20 {
		p.files = append(p.files, fmt.Sprintf("%02d.test", i))
		ts.Check(t, os.WriteFile(filepath.Join(p.root, p.files[i]), nil, 0o644))
	}
	return p
}

// node is a new attempt at one of two nodes.
func (p *pipeline) node(node int, mode run.Mode, variables ...string) Worker {
	p.service.Job++
	job := run.Job{Place: run.Place{Group: "test", Node: node, Nodes: 2}, Name: fmt.Sprintf("test %d/2", node), Checkout: p.root, Scratch: p.TempDir()}
	return Worker{
		Settings: ts.Must(ReadSettings(variablesOf(append(variables, "PTB_GLOB=*.test")...), job))(p),
		Name:     rand.Text(), Job: job, Mode: mode, Coordinator: p.service, Disk: jobfiles.Local{}, Log: joblog.Log{Writer: &p.log}, Summary: &Summary{},
	}
}

// recorder notes the files that it is given, and fails its first batch with the given code.
type recorder struct {
	testCommand
	ran       []string
	firstCode int
}

func (r *recorder) Run(_ context.Context, _ jobfiles.Checkout, d jobfiles.Delivery, _, _ *os.File) (int, error) {
	r.ran = append(r.ran, d.Files...)
	if d.Batch == 1 {
		return r.firstCode, nil
	}
	return 0, nil
}

// meddler changes what passes between a worker and its coordinator.
type meddler struct {
	run.Coordinator
	joined func(run.Join)
	next   func(run.Step, run.Reply) (run.Reply, error)
}

func (m meddler) Join(ctx context.Context, r run.Join) (run.Admission, error) {
	if m.joined != nil {
		m.joined(r)
	}
	return m.Coordinator.Join(ctx, r)
}

func (m meddler) Next(ctx context.Context, r run.Step) (run.Reply, error) {
	answer, err := m.Coordinator.Next(ctx, r)
	if err != nil || m.next == nil {
		return answer, err
	}
	return m.next(r, answer)
}

func TestOnlyTheFirstNodeSendsItsFiles(t *testing.T) {
	p, tests := newPipeline(t), &recorder{}
	var sent []int
	for node := range 2 {
		w := p.node(node+1, run.Split)
		w.Coordinator = meddler{Coordinator: w.Coordinator, joined: func(r run.Join) { sent = append(sent, len(r.Files)) }}
		ts.Must(w.Work(t.Context(), tests))(t)
	}
	if slices.Sort(tests.ran); !slices.Equal(sent, []int{0, 20, 0}) || !slices.Equal(tests.ran, p.files) {
		t.Errorf("the joins had %v files, and %q ran", sent, tests.ran)
	}
}

func TestAFailedBatchIsShownAndTheNodeGoesOn(t *testing.T) {
	p, tests := newPipeline(t), &recorder{firstCode: 7}
	code, err := p.node(1, run.Queue).Work(t.Context(), tests)
	if code != 7 || err != nil || len(tests.ran) != 20 || !strings.Contains(p.log.String(), "batch 1 (exit code 7): "+tests.ran[0]) {
		t.Errorf("got %d, %v, and:\n%s", code, err, &p.log)
	}
}

func TestRunAllCoversOnlyOutages(t *testing.T) {
	p := newPipeline(t)
	for code, covered := range map[run.Code]bool{run.Unavailable: true, run.Busy: true, run.Unauthenticated: false, run.ShutOut: false, run.NoRoute: false} {
		w, tests := p.node(1, run.Queue, "PTB_ON_ERROR=run-all"), &recorder{}
		w.Coordinator = meddler{Coordinator: w.Coordinator, next: func(r run.Step, answer run.Reply) (run.Reply, error) {
			if r.After > 0 {
				return run.Reply{}, run.Errorf(code, "trouble")
			}
			return answer, nil
		}}
		_, err := w.Work(t.Context(), tests)
		if slices.Sort(tests.ran); (err == nil) != covered || slices.Equal(tests.ran, p.files) != covered {
			t.Errorf("%s: got %v, and %d files ran", code, err, len(tests.ran))
		}
	}
}

func TestABatchMustBeTheOneAskedFor(t *testing.T) {
	p := newPipeline(t)
	for _, batch := range []run.Batch{{Number: 2, Files: p.files}, {Number: 1, Files: []string{"--require=x"}}, {Number: 1}} {
		w, tests := p.node(1, run.Queue), &recorder{}
		w.Coordinator = meddler{Coordinator: w.Coordinator, next: func(run.Step, run.Reply) (run.Reply, error) {
			return run.Reply{Batch: &batch}, nil
		}}
		if _, err := w.Work(t.Context(), tests); err == nil || len(tests.ran) > 0 {
			t.Errorf("%+v: got %v, and %q ran", batch, err, tests.ran)
		}
	}
}

func TestAllMistakesInSettingsShowAtOnce(t *testing.T) {
	_, err := ReadSettings(variablesOf("PTB_GLOB=[", "PTB_DIR=/etc", "PTB_NODE=3/2", "PTB_POLICY=fast", "PTB_ON_ERROR=no", "PTB_ALLOW_EMPTY=maybe"), run.Job{Checkout: "/builds/shop"})
	for _, name := range []string{"PTB_GLOB", "PTB_DIR", "PTB_NODE", "PTB_POLICY", "PTB_ON_ERROR", "PTB_ALLOW_EMPTY"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s is missing from: %v", name, err)
		}
	}
}

func TestAJobsVariablesDescribeIt(t *testing.T) {
	checkout, began := t.TempDir(), time.Now().Add(-10*time.Minute).Truncate(time.Second)
	describe := func(name string, started time.Time) run.Job {
		e := environment{variables: variablesOf("CI_JOB_NAME="+name, "CI_NODE_INDEX=2", "CI_NODE_TOTAL=4", "CI_PROJECT_DIR="+checkout,
			"CI_JOB_TIMEOUT=1000", "CI_JOB_STARTED_AT="+started.Format(time.RFC3339))}
		defer e.removeScratch(t.Context(), joblog.Log{Writer: t.Output()})
		return ts.Must(e.Start(t.Context(), api.Worker{}))(t)
	}
	job := describe("e2e [chrome] 2/4", began)
	if job.Place != (run.Place{Group: "e2e [chrome]", Node: 2, Nodes: 4}) || job.InMatrix || job.Checkout != checkout || !job.Deadline.Equal(began.Add(900*time.Second)) {
		t.Errorf("got %+v", job)
	}
	if job = describe("e2e: [chrome, 2]", began.Add(-5*time.Hour)); job.Nodes != 1 || !job.InMatrix || job.Deadline.Before(time.Now()) {
		t.Errorf("in a matrix, with a clock that is hours off: %+v", job)
	}
}
