package cancel

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

const shop, fork, foreign = 7, 8, 9

// world is a service with real Redis, and GitLab's stand-in.
type world struct {
	testing.TB
	*Service
	server *ts.Redis
	lab    *testgitlab.GitLab
	lastID int64
}

func quiet() *logrus.Logger {
	log := logrus.New()
	log.SetLevel(logrus.PanicLevel)
	return log
}

func newWorld(t testing.TB, withToken bool, mode Mode) *world {
	w := &world{TB: t, server: ts.NewRedis(t), lab: testgitlab.Start(t,
		testgitlab.Project{ID: shop, Path: "acme/shop", Protected: []string{"release"}},
		testgitlab.Project{ID: fork, Path: "Acme/fork", ForkedFrom: shop}, testgitlab.Project{ID: foreign, Path: "other/shop"})}
	settings := Settings{Rules: Rules{Projects: []string{"acme/*"}, Mode: mode}, Redis: Redis{URL: w.server.URL()}, GitLabURL: w.lab.URL}
	if withToken {
		settings.Token = testgitlab.Token
	}
	w.use(settings)
	return w
}

func (w *world) use(settings Settings) {
	service := ts.Must(New(settings, quiet()))(w)
	w.Service = service
	w.Cleanup(func() { _ = service.Close() })
}

type pipeline = testgitlab.Pipeline

// push makes a pending pipeline on a new commit of the branch "feature".
func (w *world) push(changes ...func(*pipeline)) *pipeline {
	w.lastID++
	p := &pipeline{
		ID: w.lastID, Project: shop, Ref: "feature", SHA: fmt.Sprintf("%08x%032d", w.lastID, 0), Source: sourcePush,
		Status: "pending", Created: time.Now(), Updated: time.Now(),
	}
	for _, change := range changes {
		change(p)
	}
	w.lab.Add(p)
	return p
}

func mergeRequest(project, target int64, ref string) func(*pipeline) {
	return func(p *pipeline) {
		p.Project, p.Target, p.Source, p.Ref = project, target, sourceMergeRequest, "refs/merge-requests/"+ref
	}
}

// job starts a job in GitLab, without telling the index.
func (w *world) job(p *pipeline, name string, interruptible bool) Job {
	w.lastID++
	w.lab.Change(func() {
		for _, job := range p.Jobs {
			job.Retried = job.Retried || job.Name == name
		}
		p.Jobs = append(p.Jobs, &testgitlab.Job{ID: w.lastID, Name: name, Status: "running", Started: new(time.Now())})
	})
	return Job{ID: w.lastID, Name: name, Interruptible: interruptible, TimeLeft: time.Hour, Pipeline: Pipeline{
		ID: p.ID, SHA: p.SHA, Created: p.Created, Source: p.Source, Ref: p.Ref, Tag: p.Tag, Protected: p.Ref == "release", Project: p.Project,
		ProjectPath: map[int64]string{shop: "acme/shop", fork: "Acme/fork", foreign: "other/shop"}[p.Project], DefaultBranch: "main", MergeRequestProject: p.Target,
	}}
}

func (w *world) runs(job Job) Answer {
	w.Helper()
	answer := ts.Must(w.JobRuns(w.Context(), job))(w)
	w.Act(w.Context(), answer)
	return answer
}

func (w *world) start(p *pipeline, name string) Job {
	job := w.job(p, name, true)
	w.runs(job)
	return job
}

func (w *world) hook(p *pipeline) {
	w.Helper()
	h, _, err := parseHook(w.lab.Webhook(p))
	if ts.Check(w, err); w.rules.Covers(h.Pipeline) {
		ts.Check(w, w.applyHook(w.Context(), h))
	}
}

// later moves the clock and sweeps.
func (w *world) later(by time.Duration) {
	w.Helper()
	w.skew += by
	ts.Check(w, w.Sweep(w.Context()))
}

func (w *world) expectCancels(want ...string) {
	w.Helper()
	if got := w.lab.Cancels(); !slices.Equal(got, want) {
		w.Errorf("cancelled %q, want %q", got, want)
	}
}

func whole(p *pipeline) string { return fmt.Sprint("pipeline ", p.ID) }

func (w *world) entry(p *pipeline) Entry {
	w.Helper()
	entries := ts.Must(w.Show(w.Context(), Ref{Project: shop, Branch: "feature"}))(w)
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.ID == p.ID }); i >= 0 {
		return entries[i]
	}
	return Entry{}
}
