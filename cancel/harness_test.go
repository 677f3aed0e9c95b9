package cancel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

const shop, fork, foreign = 7, 8, 9

// world is a service with real Redis, and GitLab's stand-in. Its clock stands still unless a test moves it,
// so no lease or pause runs out on a slow machine.
type world struct {
	testing.TB
	*Service
	server   *ts.Redis
	lab      *testgitlab.GitLab
	began    time.Time
	elapsed  time.Duration // since began
	lastID   int64
	heads    map[string]string // by project and branch
	memories sync.Map          // by job id, as the driver keeps them
}

func quiet() *logrus.Logger {
	log := logrus.New()
	log.SetLevel(logrus.PanicLevel)
	return log
}

// fewerIfShort says how many random cases a property test runs.
func fewerIfShort(cases int) int {
	if testing.Short() {
		return cases / 3
	}
	return cases
}

func newWorld(t testing.TB, withToken bool, mode Mode) *world {
	return newWorldOn(t, ts.NewRedis(t), withToken, mode)
}

// newWorldOn has a GitLab of its own. With a token, ptb reaches it by another address than the one that its jobs see.
func newWorldOn(t testing.TB, server *ts.Redis, withToken bool, mode Mode) *world {
	w := &world{TB: t, server: server, began: time.Now(), heads: map[string]string{}, lab: testgitlab.Start(t,
		testgitlab.Project{ID: shop, Path: "acme/shop", Protected: []string{"release"}},
		testgitlab.Project{ID: fork, Path: "Acme/fork", ForkedFrom: shop}, testgitlab.Project{ID: foreign, Path: "other/shop"})}
	settings := Settings{Rules: Rules{Projects: []string{"acme/*"}, Mode: mode}, Redis: Redis{URL: w.server.URL()}, GitLabURL: w.lab.URL}
	if withToken {
		settings.Token = testgitlab.Token
		w.lab.ExternalURL = strings.Replace(w.lab.URL, "127.0.0.1", "gitlab.example.com", 1)
	}
	w.use(settings)
	return w
}

func (w *world) use(settings Settings) {
	service := ts.Must(New(settings, quiet()))(w)
	service.clock = func() time.Time { return w.began.Add(w.elapsed) }
	w.Service = service
	w.Cleanup(func() { _ = service.Close() })
}

type pipeline = testgitlab.Pipeline

// push makes a pending pipeline on a new commit of the branch "feature".
func (w *world) push(changes ...func(*pipeline)) *pipeline {
	w.lastID++
	p := &pipeline{
		ID: w.lastID, Project: shop, Ref: "feature", SHA: fmt.Sprintf("%08x%032d", w.lastID, 0), Source: sourcePush,
		Status: "pending", Created: w.now(),
		Updated: time.Now(), // ptb asks GitLab for the last week's pipelines, by the real clock
	}
	for _, change := range changes {
		change(p)
	}
	if branch := fmt.Sprint(p.Project, p.Ref); p.Source == sourcePush && !p.Tag {
		p.Before, w.heads[branch] = w.heads[branch], p.SHA
	}
	w.lab.Add(p)
	return p
}

func mergeRequest(project, target int64, ref string) func(*pipeline) {
	return func(p *pipeline) {
		p.Project, p.Target, p.Source, p.Ref = project, target, sourceMergeRequest, "refs/merge-requests/"+ref
		if project != target {
			_, _ = fmt.Sscanf(ref, "%d", &p.MergeRequest)
			p.Ref = "feature"
		}
		if strings.HasSuffix(ref, "/merge") {
			p.SHA, p.SourceSHA = "e"+p.SHA[1:], p.SHA
		}
	}
}

func onCommitOf(other *pipeline) func(*pipeline) { return func(p *pipeline) { p.SHA = other.SHA } }

func withStatus(status string) func(*pipeline) { return func(p *pipeline) { p.Status = status } }

// swapIDs makes it so that GitLab created two pipelines in the other order than that of their pushes.
func (w *world) swapIDs(a, b *pipeline) { w.lab.Change(func() { a.ID, b.ID = b.ID, a.ID }) }

// set changes a pipeline's status, a second after its last one.
func (w *world) set(p *pipeline, status string) {
	w.lab.Change(func() { p.Status, p.Invalid, p.Updated = status, false, p.Updated.Add(time.Second) })
}

// flush makes Redis lose its data.
func (w *world) flush() { ts.Check(w, w.server.Client.FlushAll(w.Context()).Err()) }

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
		MergeRequest: p.MergeRequest, ServerURL: w.lab.ExternalURL, BeforeSHA: cmp.Or(p.Before, strings.Repeat("0", 40)), SourceSHA: p.SourceSHA,
	}}
}

func (w *world) runs(job Job) Answer {
	w.Helper()
	if memory, ok := w.memories.Load(job.ID); ok {
		job.Memory = memory.(Memory)
	}
	answer := ts.Must(w.JobRuns(w.Context(), job))(w)
	w.memories.Store(job.ID, answer.Memory)
	w.Act(w.Context(), answer)
	return answer
}

func (w *world) start(p *pipeline, name string) Job {
	job := w.job(p, name, true)
	w.runs(job)
	return job
}

// ends finishes a job, in GitLab and in the index.
func (w *world) ends(p *pipeline, job Job) {
	w.lab.Change(func() {
		known := p.Jobs[slices.IndexFunc(p.Jobs, func(other *testgitlab.Job) bool { return other.ID == job.ID })]
		known.Status, known.Finished = "success", new(time.Now())
	})
	w.Act(w.Context(), ts.Must(w.JobEnded(w.Context(), job, "success"))(w))
}

// expectRedundant has a job check, and compares the answer.
func (w *world) expectRedundant(job Job, want bool) {
	w.Helper()
	if got := w.runs(job); got.Redundant != want {
		w.Errorf("pipeline %d: redundant is %t, with %d as the latest", job.Pipeline.ID, got.Redundant, got.Latest)
	}
}

// giveUpAfter ends a test whose event never comes.
const giveUpAfter = 2 * time.Minute

// eventually waits for a state of Redis, such as the end of a failover. Redis announces none of these, so it has to ask.
func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	askAgain, giveUp := time.Tick(10*time.Millisecond), time.After(giveUpAfter)
	for !holds() {
		select {
		case <-askAgain:
		case <-giveUp:
			w.Fatal("it never came to be that " + what)
		}
	}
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
	w.elapsed += by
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
