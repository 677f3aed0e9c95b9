package cancel

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// fail has GitLab answer with a status to the calls whose path has the given part. With no status, it answers all again.
func (w *world) fail(part string, status int) {
	w.lab.Change(func() {
		w.lab.Fail = func(r *http.Request) int {
			if strings.Contains(r.URL.Path, part) {
				return status
			}
			return 0
		}
	})
}

func TestAFailedRebuildStaysDue(t *testing.T) {
	t.Parallel()
	for part, status := range map[string]int{"/branches/": 500, "/pipelines": 502, "/projects/7": 404} {
		w := newWorld(t, true, 0)
		old := w.push()
		job := w.job(w.push(), "test", true)
		w.fail(part, status)
		w.runs(job)
		w.fail("", 0)
		w.elapsed = time.Minute
		if w.runs(job); !w.entry(old).Active {
			t.Errorf("after a %d for %s, the ref was never rebuilt", status, part)
		}
	}
}

func TestOneFailingRefOrProjectDoesNotStallASweep(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"/branches/a-bad-one", "/projects/7/"} {
		for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError} {
			w := newWorld(t, true, 0)
			w.rules.BeforeFirstJob = true
			bad := w.push(func(p *pipeline) { p.Ref = "a-bad-one" })
			inFork := func(p *pipeline) { p.Project = fork }
			old := w.push(inFork)
			w.push(inFork)
			w.fail(part, status)
			w.later(0)
			w.expectCancels(whole(old))

			w.fail("", 0)
			for _, key := range w.server.Client.Keys(t.Context(), "ptb:canary:*").Val() {
				if w.server.Client.TTL(t.Context(), key).Val() <= 2*time.Minute {
					w.server.Client.Del(t.Context(), key) // as it would expire
				}
			}
			w.later(time.Hour)
			rebuilt := len(ts.Must(w.Show(t.Context(), Ref{Project: shop, Branch: bad.Ref}))(t)) == 1
			if !rebuilt && status == http.StatusInternalServerError {
				t.Errorf("after a %d for %s, the ref was never rebuilt", status, part)
			}
		}
	}
}

func TestASweepPausesWhenGitLabAsksItTo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	w.push()
	w.fail("/branches/", http.StatusTooManyRequests)
	if w.Sweep(t.Context()) == nil {
		t.Error("it went on")
	}
}

func TestWhereATokenMayCancel(t *testing.T) {
	t.Parallel()
	release := []string{"release"}
	for name, c := range map[string]struct {
		project testgitlab.Project
		rules   Rules
		problem string
	}{
		"a Developer":                        {testgitlab.Project{Protected: release}, Rules{}, ""},
		"through a shared group":             {testgitlab.Project{Shared: true}, Rules{}, ""},
		"a Reporter":                         {testgitlab.Project{Role: testgitlab.Reporter}, Rules{}, "less than a Developer"},
		"a Developer on the default branch":  {testgitlab.Project{Protected: release}, Rules{DefaultBranch: true}, `protected branch "main"`},
		"a Developer on a protected branch":  {testgitlab.Project{Protected: release}, Rules{ProtectedBranches: true}, `protected branch "release"`},
		"a Maintainer there":                 {testgitlab.Project{Protected: release, Role: testgitlab.Maintainer, Shared: true}, Rules{ProtectedBranches: true}, ""},
		"a Maintainer where no one may land": {testgitlab.Project{Role: testgitlab.Maintainer, Frozen: true}, Rules{DefaultBranch: true}, `protected branch "main"`},
	} {
		c.project.ID, c.project.Path, c.rules.Projects = shop, "acme/shop", []string{"acme/*"}
		lab := testgitlab.Start(t, c.project)
		service := ts.Must(New(Settings{Rules: c.rules, Redis: Redis{URL: "redis://127.0.0.1:1"}, GitLabURL: lab.URL, Token: testgitlab.Token}, quiet()))(t)
		projects, err := service.CheckToken(t.Context())
		if c.problem == "" && (err != nil || len(projects) != 1) || c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%s: it may cancel in %q: %v", name, projects, err)
		}
		ts.Check(t, service.Close())
	}
}
