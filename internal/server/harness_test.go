package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/config"
	"gitlab.com/ptb-ci/ptb/internal/run"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer ts.StopShared()
	m.Run()
}

const publicURL = "https://ptb.example.com"

// site is a database and a GitLab, with settings for servers between them.
type site struct {
	*testing.T
	db       ts.Database
	lab      *testgitlab.GitLab
	settings config.Config
	options  Options
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, db: ts.Plain.Database(t), lab: testgitlab.Start(t)}
	s.settings = config.Config{
		DatabaseURL: s.db.URL,
		Serve:       config.Serve{Listen: "127.0.0.1:0", Projects: []string{"acme/*"}, GitLabURL: s.lab.URL, PublicURL: publicURL},
	}
	return s
}

type replica struct {
	url  string
	log  *logtest.Hook
	stop func() // waits for a clean end, and checks that the log has no secret
}

func (s *site) serve() *replica {
	log, hook := logtest.NewNullLogger()
	ctx, cancel := context.WithCancel(context.Background())
	settings, ended := s.settings, make(chan error, 1)
	go func() { ended <- Run(ctx, &settings, s.options, log) }()
	r := &replica{log: hook}
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil || hasSecret(r.logged()) {
			s.Errorf("ptb serve: %v\n%s", err, r.logged())
		}
	})
	s.Cleanup(r.stop)
	s.eventually("the server listens", func() bool { return hook.LastEntry() != nil })
	r.url = fmt.Sprint("http://", hook.LastEntry().Data["address"])
	if settings.Serve.TLSCertFile != "" {
		r.url = strings.Replace(r.url, "http", "https", 1)
	}
	return r
}

func (r *replica) logged() (all string) {
	for _, entry := range r.log.AllEntries() {
		line, _ := entry.String()
		all += line
	}
	return all
}

// hasSecret knows the start of job tokens and passwords, and that of every ID token.
func hasSecret(text string) bool {
	return strings.Contains(text, "hunter2") || strings.Contains(text, "eyJ")
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for giveUp := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			s.Fatal("never happened: " + what)
		}
	}
}

// job starts one of two nodes of pipeline 7.
func (s *site) job(node int) testgitlab.RunningJob {
	j := testgitlab.RunningJob{
		ID: int64(100 + node), Pipeline: 7, Project: 3, ProjectPath: "acme/shop", Name: fmt.Sprintf("rspec %d/2", node),
		Token: fmt.Sprint("hunter2-job-", node), PipelineCreated: time.Now(),
	}
	s.lab.StartJob(j)
	return j
}

func (s *site) client(remote api.Remote) *api.Client { return ts.Must(remote.Client())(s) }

func joinRequest(node, files int) run.Join {
	r := run.Join{
		Place: run.Place{Group: "rspec", Node: node, Nodes: 2}, Worker: "worker", Mode: run.Queue,
		JobName: fmt.Sprintf("rspec %d/2", node), PipelineCreated: time.Now(),
	}
	for i := range files {
		r.Files = append(r.Files, run.File{Path: fmt.Sprintf("spec/%06d_spec.rb", i), Size: 100})
	}
	return r
}

func (s *site) refused(err error, code run.Code, words string) {
	s.Helper()
	if err == nil || run.CodeOf(err) != code || !strings.Contains(err.Error(), words) || hasSecret(err.Error()) {
		s.Errorf("want %s, %q and no secret, got %s: %v", code, words, run.CodeOf(err), err)
	}
}

func (s *site) get(url string) (status int, body string) {
	response, err := http.Get(url)
	ts.Check(s, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(ts.Must(io.ReadAll(response.Body))(s))
}
