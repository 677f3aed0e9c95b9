// Package testgitlab stands in for GitLab's API, webhooks and tokens, on
// loopback. It keeps their limits, paging and oddities.
package testgitlab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Token is the only one that the API accepts.
const Token = "hunter2-api-token"

// Project is a project that the token is a member of. Its default branch is main.
type Project struct {
	ID         int64
	Path       string
	ForkedFrom int64
	Protected  []string // branches, besides main, to which no one may push and only Maintainers may merge

	Role   int  // the token's access level; 0 stands for Developer
	Shared bool // the token has that role through a group that the project is shared with
	Frozen bool // not even Maintainers may merge to its protected branches
}

// The access levels.
const (
	Reporter   = 20
	Developer  = 30
	Maintainer = 40
)

func (p Project) role() int { return cmp.Or(p.Role, Developer) }

func (p Project) protects(branch string) bool {
	return branch == "main" || slices.Contains(p.Protected, branch)
}

func (p Project) letsCancelOn(branch string) bool {
	return p.role() >= Developer && (!p.protects(branch) || p.role() >= Maintainer && !p.Frozen)
}

// Pipeline is a pipeline, with its jobs.
type Pipeline struct {
	ID        int64     `json:"id"`
	Project   int64     `json:"project_id"`
	Ref       string    `json:"ref"`
	SHA       string    `json:"sha"`
	Source    string    `json:"source"`
	Status    string    `json:"status"`
	Created   time.Time `json:"created_at"`
	Updated   time.Time `json:"updated_at"`
	Tag       bool      `json:"-"` // lists leave these out
	Before    string    `json:"-"` // the commit that the push replaced; empty for a new branch
	SourceSHA string    `json:"-"` // for merged results, the source branch's commit
	// MergeRequest is needed only in a fork, where a merge request's pipeline has the plain branch as its Ref.
	MergeRequest int64  `json:"-"`
	Invalid      bool   `json:"-"`
	Target       int64  `json:"-"` // the merge request's project
	Jobs         []*Job `json:"-"`
	Triggers     []*Job `json:"-"`
	Stubborn     bool   `json:"-"` // cancelling it answers 200 and does nothing
	cancelled    []time.Time
}

// Job is a job.
type Job struct {
	ID       int64      `json:"id"`
	Name     string     `json:"name"`
	Status   string     `json:"status"`
	Started  *time.Time `json:"started_at"`
	Finished *time.Time `json:"finished_at"`
	Retried  bool       `json:"-"`
}

// GitLab is the stand-in.
type GitLab struct {
	URL string
	// ExternalURL is the address that it gives itself in webhooks and in the API. It starts as URL.
	ExternalURL string
	// Fail, if set, gives the status with which to refuse a call that needs the token, or 0 to answer it.
	Fail func(*http.Request) int
	// OnCancel hears of each job that gets cancelled.
	OnCancel func(job int64)

	mu        sync.Mutex
	projects  []Project
	pipelines []*Pipeline
	pushes    []*Pipeline // in the order in which they were added, even if deleted since
	cancels   []string
	failures  []int

	server                 *httptest.Server
	running                map[string]RunningJob  // by token
	ciKey, signInKey       func() jose.JSONWebKey // made on first use, which takes a while
	outage                 int                    // the status that identity routes answer, if not 0
	jobLookups, keyFetches int
	accounts               accounts
}

// New serves the given projects until Close.
func New(projects ...Project) *GitLab {
	g := &GitLab{
		projects: projects, OnCancel: func(int64) {},
		running: map[string]RunningJob{}, ciKey: sync.OnceValue(newKey), signInKey: sync.OnceValue(newKey),
	}
	g.server = httptest.NewUnstartedServer(g.withAccounts(g.api()))
	g.URL = "http://" + g.server.Listener.Addr().String()
	g.ExternalURL = g.URL
	g.server.Start()
	return g
}

// Close stops serving.
func (g *GitLab) Close() { g.server.Close() }

// Start serves the given projects until the test ends.
func Start(t testing.TB, projects ...Project) *GitLab {
	g := New(projects...)
	t.Cleanup(g.Close)
	return g
}

// Change alters pipelines while no request reads them.
func (g *GitLab) Change(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}

// Add makes a pipeline known, and its commit the head of its branch or merge request, whatever its id.
func (g *GitLab) Add(p *Pipeline) {
	g.Change(func() { g.pipelines, g.pushes = append(g.pipelines, p), append(g.pushes, p) })
}

// Delete deletes a pipeline, which sends no webhook.
func (g *GitLab) Delete(p *Pipeline) {
	g.Change(func() { g.pipelines = slices.DeleteFunc(g.pipelines, func(other *Pipeline) bool { return other == p }) })
}

// FailCancels answers the next cancellations with these statuses.
func (g *GitLab) FailCancels(statuses ...int) { g.Change(func() { g.failures = statuses }) }

// Cancels lists the cancellations that were asked for, as "pipeline 1" or "job 2".
func (g *GitLab) Cancels() (all []string) {
	g.Change(func() { all = slices.Clone(g.cancels) })
	return all
}

func (g *GitLab) project(id int64) (Project, bool) {
	i := slices.IndexFunc(g.projects, func(p Project) bool { return p.ID == id })
	if i < 0 {
		return Project{}, false
	}
	return g.projects[i], true
}

func (p *Pipeline) mergeRequest() (iid int64) {
	_, _ = fmt.Sscanf(p.Ref, "refs/merge-requests/%d/", &iid)
	return cmp.Or(iid, p.MergeRequest)
}

func (p *Pipeline) before() string { return cmp.Or(p.Before, strings.Repeat("0", 40)) }

// Webhook is the pipeline's event, as it stands. A merge request's has only the source branch for its ref.
func (g *GitLab) Webhook(p *Pipeline) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	const layout = "2006-01-02 15:04:05 UTC"
	project, _ := g.project(p.Project)
	ref, mergeRequest, stages, builds := p.Ref, "null", `["test"]`, fmt.Sprintf(`[{"created_at": %q, "started_at": null}]`, p.Updated.UTC().Format(layout))
	if iid := p.mergeRequest(); iid != 0 {
		ref, mergeRequest = "feature", fmt.Sprintf(`{"iid": %d, "source_branch": "feature", "target_project_id": %d}`, iid, p.Target)
	}
	if p.Invalid || p.Status == "skipped" {
		stages, builds = "[]", "[]"
	}
	quotedRef, _ := json.Marshal(ref)
	return fmt.Appendf(nil, `{"object_kind": "pipeline", "merge_request": %s, "builds": %s,
		"object_attributes": {"id": %d, "ref": %s, "tag": %t, "sha": %q, "before_sha": %q, "source": %q, "status": %q, "stages": %s, "created_at": %q, "finished_at": null},
		"project": {"id": %d, "path_with_namespace": %q, "web_url": %q, "default_branch": "main"}}`,
		mergeRequest, builds, p.ID, quotedRef, p.Tag, p.SHA, p.before(), p.Source, p.Status, stages, p.Created.UTC().Format(layout), p.Project, project.Path,
		g.ExternalURL+"/"+project.Path)
}
