// Package cancel finds pipelines that a newer push has made redundant, through
// an index in Redis, and cancels them through GitLab's API if it has a token.
// Cancelling the wrong pipeline is far worse than missing one, so every doubt
// ends in not cancelling.
package cancel

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

// Ref is a line of pipelines that replace one another: a branch or a merge request.
type Ref struct {
	Project      int64 // that the pipelines belong to
	Branch       string
	MergeRequest int64 // its iid
	// Target is the merge request's project. A fork runs pipelines both for its
	// own merge requests and for those that it sends upstream, and their iids overlap.
	Target int64
	// Instance is the ref's GitLab, as Service.Instances names it. Empty means the one at the service's GitLabURL
	// or, if the service has none, the first one that used the ref.
	Instance string `json:",omitempty"`
}

// key names the ref's hash. GitLab instances that have a ref of the same name share the hash, each with fields of its own.
func (r Ref) key() string {
	if r.MergeRequest != 0 {
		return fmt.Sprintf("ptb:%d:m:%d:%d", r.Project, r.Target, r.MergeRequest)
	}
	return fmt.Sprintf("ptb:%d:b:%s", r.Project, r.Branch)
}

// changesKey names the stream through which the script wakes the ref's running jobs.
func (r Ref) changesKey() string { return beside("ptb:changes:", r.key()) }

func (r Ref) String() string {
	if r.MergeRequest != 0 {
		return fmt.Sprintf("merge request !%d", r.MergeRequest)
	}
	return "branch " + r.Branch
}

// Pipeline is a pipeline as a job, a webhook or the API describes it.
type Pipeline struct {
	ID             int64
	SHA            string
	Created        time.Time
	Source         string
	Ref            string // a branch's or tag's name, or refs/merge-requests/N/...
	Tag, Protected bool

	Project             int64
	ProjectPath         string
	DefaultBranch       string
	MergeRequest        int64 // its iid, which is needed if Ref is the source branch
	MergeRequestProject int64

	ServerURL string // the address that its GitLab gives itself, as in CI_SERVER_URL; empty for the service's own GitLab
	BeforeSHA string // the commit that its push replaced; without it, pipelines are ordered by their ids
	SourceSHA string // for merged results, the source branch's commit, of which SHA is a merge
}

func (p Pipeline) mergedResults() bool {
	return p.Source == sourceMergeRequest && mergeRequestRef.MatchString(p.Ref) && strings.HasSuffix(p.Ref, "/merge")
}

// mayTest reports whether the pipeline tests a commit, or can't be shown not to.
func (p Pipeline) mayTest(sha string) bool {
	return sha == "" || p.SHA == sha || p.mergedResults() && (p.SourceSHA == sha || p.SourceSHA == "")
}

const (
	sourcePush         = "push"
	sourceMergeRequest = "merge_request_event"
	mergeRequestRefs   = "refs/merge-requests/"
)

// A merge train's ref ends in /train, and is left out.
var mergeRequestRef = regexp.MustCompile(`^refs/merge-requests/([1-9]\d{0,15})/(?:head|merge)$`)

// ref says which line the pipeline is in, if any. Other sources stay out: a
// child of an old pipeline has a high id too.
func (p Pipeline) ref() (Ref, bool) {
	if p.Tag {
		return Ref{}, false
	}
	ref := Ref{Project: p.Project, Instance: instanceAt(p.ServerURL)}
	if p.Source != sourceMergeRequest {
		ref.Branch = p.Ref
		return ref, p.Source == sourcePush
	}
	// A fork's merge request pipeline that runs in the fork has the plain branch as its ref.
	ref.MergeRequest, ref.Target = p.MergeRequest, p.MergeRequestProject
	if strings.HasPrefix(p.Ref, mergeRequestRefs) {
		match := mergeRequestRef.FindStringSubmatch(p.Ref)
		if match == nil {
			return Ref{}, false
		}
		ref.MergeRequest, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return ref, ref.MergeRequest > 0 && ref.Target > 0 && (p.MergeRequest == 0 || p.MergeRequest == ref.MergeRequest)
}

// Rules are the admin's choices.
type Rules struct {
	Projects          []string // patterns of project paths
	Mode              Mode     // for a pipeline that doesn't choose
	DefaultBranch     bool     // cancel there too
	ProtectedBranches bool
	DryRun            bool
	// BeforeFirstJob cancels a pipeline even before any of its jobs has shown which mode it chose.
	BeforeFirstJob bool
}

// Covers reports whether the pipeline may enter the index at all.
func (r Rules) Covers(p Pipeline) bool {
	ref, ok := p.ref()
	return ok && r.coversProject(p.ProjectPath) && !r.spares(ref.Branch != "" && ref.Branch == p.DefaultBranch, p.Protected)
}

func (r Rules) coversProject(path string) bool { return ProjectListed(r.Projects, path) }

// ProjectListed reports whether a project's path matches one of the patterns, such as "acme/*". Like GitLab, it ignores letter case.
func ProjectListed(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(path))
	})
}

// spares lets the setting for the default branch decide there, though it is usually protected too.
func (r Rules) spares(isDefault, protected bool) bool {
	if isDefault {
		return !r.DefaultBranch
	}
	return protected && !r.ProtectedBranches
}

// Mode is what may be cancelled, under GitLab's names. A higher one protects more.
type Mode int

// The modes. The zero Mode means that none was chosen.
const (
	Interruptible Mode = iota + 1 // only interruptible jobs
	Conservative                  // the whole pipeline, unless a job not known to be interruptible has started
	None
)

var modeNames = []string{"", "interruptible", "conservative", "none"}

func (m Mode) String() string { return modeNames[m] }

// ParseMode reads a mode's name, or "" for none chosen.
func ParseMode(name string) (Mode, error) {
	i := slices.Index(modeNames, strings.ToLower(strings.TrimSpace(name)))
	if i < 0 {
		return None, fmt.Errorf("%q is no mode; use conservative, interruptible or none", name)
	}
	return Mode(i), nil
}

var cancellableStatuses = []string{"created", "waiting_for_resource", "preparing", "waiting_for_callback", "pending", "running", "scheduled", "manual"}

func cancellable(status string) bool { return slices.Contains(cancellableStatuses, status) }
