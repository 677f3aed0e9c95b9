package cancel

import (
	"net/http"
	"strings"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestTwoGitLabsShareARedis(t *testing.T) {
	t.Parallel()
	for _, withToken := range []bool{false, true} {
		a := newWorld(t, withToken, 0)
		b := newWorldOn(t, a.server, withToken, 0)
		// Their ids and even their commits coincide.
		onA, onB := a.push(), b.push()
		jobA, jobB := a.start(onA, "test"), b.start(onB, "test")
		b.hook(b.push())
		a.later(time.Hour)
		a.expectRedundant(jobA, false)
		a.expectCancels()
		if withToken {
			b.expectCancels(whole(onB))
		} else {
			b.expectRedundant(jobB, true)
		}
		ref := Ref{Project: shop, Branch: "feature"}
		if len(ts.Must(a.Show(t.Context(), ref))(t)) != 1 || len(ts.Must(b.Show(t.Context(), ref))(t)) != 2 || len(ts.Must(a.Instances(t.Context(), ref))(t)) != 2 {
			t.Error("a GitLab sees the other's pipelines")
		}
	}
}

func TestEachGitLabRebuildsItsOwnIndex(t *testing.T) {
	t.Parallel()
	a := newWorld(t, true, 0)
	b := newWorldOn(t, a.server, true, 0)
	p := b.push()
	a.later(0)
	if b.later(0); !b.entry(p).Active {
		t.Error("the other GitLab's rebuild counted for this one")
	}
}

func TestATokenIsNeverUsedWithAnotherGitLabsIDs(t *testing.T) {
	t.Parallel()
	a := newWorld(t, true, 0)
	b := newWorldOn(t, a.server, true, 0)
	a.push()
	a.lastID++
	a.push()
	a.lab.Change(func() {
		a.lab.Fail = func(r *http.Request) int {
			if strings.Contains(r.URL.Path, "/projects/") {
				t.Errorf("the token was used for %s", r.URL.Path)
			}
			return 0
		}
	})
	// The jobs and webhooks of b reach a host that has the token of a.
	own := b.Service
	b.Service = a.Service
	old := b.push()
	b.start(old, "test")
	b.hook(b.push())
	b.hook(b.push(mergeRequest(shop, shop, "1/head")))
	b.Service = own
	b.later(2 * time.Minute)
	b.expectCancels(whole(old))
}

func TestAnInstancesNames(t *testing.T) {
	for address, want := range map[string]string{
		"https://GitLab.example.com/":          "gitlab.example.com",
		"https://gitlab.example.com:443":       "gitlab.example.com",
		"http://gitlab.example.com/api/v4/":    "gitlab.example.com",
		"https://example.com:8443/git/api/v4":  "example.com:8443/git",
		"https://user:secret@example.com/a b/": "example.com/a%20b",
		"":                                     "",
	} {
		if got := instanceAt(address); got != want {
			t.Errorf("%q is named %q", address, got)
		}
	}
}

func TestWithoutATokenGitLabIsAskedForItsName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	p := w.push()
	w.start(p, "test")
	internal := ts.Must(ts.StartProxy(strings.TrimPrefix(w.lab.URL, "http://")))(t)
	defer internal.Stop()
	if w.use(Settings{Rules: w.rules, Redis: w.direct(), GitLabURL: "http://" + internal.Address}); !w.entry(p).Active {
		t.Error("the pipeline is missing under GitLab's internal name")
	}
}
