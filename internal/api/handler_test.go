package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer ts.StopShared()
	m.Run()
}

// newCoordinators gives each caller a client of its own, on one database.
func newCoordinators(t *testing.T) func(Caller) *Client {
	t.Parallel()
	store := ts.Must(balance.OpenPool(ts.Plain.Database(t).URL, time.Minute))(t)
	t.Cleanup(store.Close)
	log, _ := logtest.NewNullLogger()
	return func(caller Caller) *Client {
		service := Service{Caller: caller, Store: store, Log: log, Maintain: func() {}}
		return clientOf(t, listen(t, NewHandler(func(*http.Request) (Coordinator, error) { return service, nil }, 1<<20).ServeHTTP), 0)
	}
}

func validJoin() JoinRequest {
	return JoinRequest{
		Place: Place{Group: "rspec", Node: 1, Nodes: 1}, Worker: "worker", Mode: run.Split,
		JobName: "rspec", PipelineCreated: time.Now(), Files: []File{{Path: "a"}, {Path: "b"}},
	}
}

var firstBatch = NextRequest{Group: "rspec", Node: 1, Files: 2}

func TestEveryCallCanBeRepeated(t *testing.T) {
	as, ctx := newCoordinators(t), t.Context()
	job, byDigest := as(Caller{Project: 1, Pipeline: 1, Job: 1}), validJoin()
	byDigest.Digest, byDigest.Files = balance.Digest(PolicyFiles(byDigest.Files)), nil
	_, err := job.Join(ctx, byDigest)
	wantError(t, err, NeedFiles, "with the files")
	for _, join := range []JoinRequest{validJoin(), validJoin(), byDigest} {
		ts.Must(job.Join(ctx, join))(t)
	}
	for range 2 {
		if batch := ts.Must(job.Next(ctx, firstBatch))(t).Batch; batch == nil || batch.Number != 1 || len(batch.Files) != 2 {
			t.Fatalf("the first batch is %+v", batch)
		}
	}
	last := firstBatch
	last.After, last.Result = 1, &Result{ExitCode: 1, Seconds: 3, Files: []FileResult{{Path: "a", Seconds: new(2.0), Failed: true}, {Path: "b"}}}
	for range 2 {
		if answer := ts.Must(job.Next(ctx, last))(t); answer != (NextAnswer{}) {
			t.Errorf("after the last batch: %+v", answer)
		}
	}
	want := []Standing{{Group: "rspec", Files: 2, Nodes: []NodeStanding{{Job: 1, Claimed: 2, Failed: 2}}}}
	if got := ts.Must(job.Verify(ctx, Empty{}))(t).Runs; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}

	if answer := ts.Must(as(Caller{Project: 1, Pipeline: 1, Job: 2}).Join(ctx, byDigest))(t); answer.Replays != 1 {
		t.Errorf("a retry got %+v", answer)
	}
	_, err = job.Join(ctx, byDigest)
	wantError(t, err, ShutOut, "a newer attempt")
}

func TestAJobReachesOnlyItsOwnPipeline(t *testing.T) {
	as, ctx := newCoordinators(t), t.Context()
	owner := as(Caller{Project: 1, Pipeline: 1, Job: 1})
	ts.Must(owner.Join(ctx, validJoin()))(t)
	for _, caller := range []Caller{{Project: 1, Pipeline: 2, Job: 1}, {Project: 2, Pipeline: 1, Job: 1}} {
		other := as(caller)
		if answer, err := other.Next(ctx, firstBatch); err == nil {
			t.Errorf("%+v claimed %+v", caller, answer.Batch)
		}
		if runs, groups := ts.Must(other.Verify(ctx, Empty{}))(t).Runs, ts.Must(other.Report(ctx, ReportRequest{}))(t).Groups; len(runs)+len(groups) > 0 {
			t.Errorf("%+v sees %+v and %+v", caller, runs, groups)
		}
	}
	if groups := ts.Must(owner.Report(ctx, ReportRequest{}))(t).Groups; len(groups) != 1 || len(groups[0].Attempts[0].Batches) != 0 {
		t.Errorf("the owner sees %+v", groups)
	}
}

func TestWhatTheTransportSaysOutranksTheBody(t *testing.T) {
	as, join := newCoordinators(t), validJoin()
	join.PipelineCreated = time.Now().AddDate(-1, 0, 0)
	ts.Must(as(Caller{Project: 1, Pipeline: 1, Job: 1, JobName: "rspec", PipelineCreated: time.Now()}).Join(t.Context(), join))(t)
	_, err := as(Caller{Project: 1, Pipeline: 1, Job: 2, JobName: "lint", PipelineCreated: time.Now()}).Join(t.Context(), join)
	wantError(t, err, Taken, `this job is "lint"`)
	_, err = as(Caller{Project: 1, Pipeline: 2, Job: 3}).Join(t.Context(), join)
	wantError(t, err, Expired, "run a new pipeline")
}

func TestWhatAJobStatesIsValidated(t *testing.T) {
	job := newCoordinators(t)(Caller{Project: 1, Pipeline: 1, Job: 1})
	for words, change := range map[string]func(*JoinRequest){
		"needs a group":     func(r *JoinRequest) { r.Worker = "" },
		"at most 200 nodes": func(r *JoinRequest) { r.Nodes = MaxNodes + 1 },
		"no node 2":         func(r *JoinRequest) { r.Node = 2 },
		"is no mode":        func(r *JoinRequest) { r.Mode = "fast" },
		"is missing":        func(r *JoinRequest) { r.PipelineCreated = time.Time{} },
		"in the future":     func(r *JoinRequest) { r.PipelineCreated = time.Now().AddDate(0, 0, 2) },
		"bytewise order":    func(r *JoinRequest) { r.Files[1].Path = "a" },
		"with no NUL":       func(r *JoinRequest) { r.Group = "a\x00" },
	} {
		request := validJoin()
		change(&request)
		_, err := job.Join(t.Context(), request)
		wantError(t, err, Invalid, words)
	}
	ts.Must(job.Join(t.Context(), validJoin()))(t)
	for words, change := range map[string]func(*NextRequest){
		"no node 0":       func(r *NextRequest) { r.Node = 0 },
		"must come with":  func(r *NextRequest) { r.After = 1 },
		"and only then":   func(r *NextRequest) { r.Result = &Result{} },
		"is no exit code": func(r *NextRequest) { r.After, r.Result = 1, &Result{ExitCode: 256} },
		"with no NUL":     func(r *NextRequest) { r.Group = "a\x00" },
	} {
		request := firstBatch
		change(&request)
		_, err := job.Next(t.Context(), request)
		wantError(t, err, Invalid, words)
	}
}

func TestBodiesThatNeverReachTheCoordinator(t *testing.T) {
	t.Parallel()
	handler := NewHandler(func(r *http.Request) (Coordinator, error) {
		if r.Header.Get(JobTokenHeader) != token {
			return nil, Errorf(Unauthenticated, "who is it?")
		}
		return Service{}, nil
	}, 2<<20)
	send := func(r *http.Request, token string) error {
		r.Header.Set(JobTokenHeader, token)
		answer, refusal := httptest.NewRecorder(), &Error{}
		handler.ServeHTTP(answer, r)
		if err := json.Unmarshal(answer.Body.Bytes(), refusal); err != nil || refusal.Code.status() != answer.Code {
			t.Errorf("status %d with %s", answer.Code, answer.Body)
		}
		return refusal
	}
	unreadable := func(size int64) *http.Request {
		r := httptest.NewRequest(http.MethodPost, joinPath, iotest.ErrReader(errors.New("the line is dead")))
		r.ContentLength = size
		return r
	}
	wantError(t, send(unreadable(10), "wrong"), Unauthenticated, "who is it?")
	wantError(t, send(unreadable(2<<20+1), token), TooLarge, "the limit is 2 MB")
	wantError(t, send(unreadable(-1), token), Invalid, "no Content-Length")
	for range 3 { // together more than roomForBodies, so each must give its room back
		wantError(t, send(unreadable(2<<20), token), Busy, "didn't arrive whole")
	}
	for body, words := range map[string]string{
		"":                   "isn't a request",
		`{"node": "1"}`:      "isn't a request",
		`{"policy": "fast"}`: "isn't a request",
		`{"files": [` + strings.Repeat("{},", run.MaxFiles) + "{}]}": "more than 500000 files",
	} {
		wantError(t, send(httptest.NewRequest(http.MethodPost, joinPath, strings.NewReader(body)), token), Invalid, words)
	}
}

// recordingDriver has one batch, and keeps the result that it is given.
type recordingDriver struct{ results chan *Result }

func (recordingDriver) V1Start(context.Context) (V1Start, error) { return V1Start{Session: "s"}, nil }

func (d recordingDriver) V1Next(_ context.Context, session string, last *Result) (*V1Batch, error) {
	switch {
	case session != "s":
		return nil, Errorf(Taken, "another session has the files")
	case last == nil:
		return &V1Batch{Batch: 1, Files: []string{"a"}, Title: "batch 1"}, nil
	}
	d.results <- last
	return nil, nil
}

func TestVersion1(t *testing.T) {
	t.Parallel()
	driver, handler := recordingDriver{make(chan *Result, 1)}, NewHandler(nil, 1<<20)
	handler.AnswerV1(driver)
	want := &Result{ExitCode: 1, Seconds: 3, Files: []FileResult{{Path: "a", Seconds: new(2.0), Failed: true}}}

	// These are the names that the first release sends and reads.
	for _, c := range []struct{ request, answer string }{
		{`{"Session": "s"}`, `{"Batch":{"Batch":1,"Files":["a"],"NotFiles":null,"Title":"batch 1"}}`},
		{`{"Session": "s", "Last": {"ExitCode": 1, "Seconds": 3, "Files": {"a": {"Seconds": 2, "Failed": true}}}}`, `{"Batch":null}`},
		{`[`, "the body isn't a request for /v1/next"},
	} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, v1NextPath, strings.NewReader(c.request)))
		if got := strings.TrimSpace(answer.Body.String()); got != c.answer {
			t.Fatalf("%s got %s", c.request, got)
		}
	}
	if got := <-driver.results; !reflect.DeepEqual(got, want) {
		t.Errorf("the driver got %+v", got)
	}

	client := clientOf(t, listen(t, handler.ServeHTTP), 0)
	session := ts.Must(client.V1Start(t.Context()))(t).Session
	if batch := ts.Must(client.V1Next(t.Context(), session, want))(t); batch != nil || !reflect.DeepEqual(<-driver.results, want) {
		t.Errorf("the result was changed on its way, or got the batch %+v", batch)
	}
	_, err := client.V1Next(t.Context(), "other", nil)
	wantError(t, err, "", "another session has the files")
	_, err = client.Start(t.Context(), StartRequest{})
	wantError(t, err, NoRoute, "status 404")
}
