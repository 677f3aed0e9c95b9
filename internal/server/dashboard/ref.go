package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"time"

	"gitlab.com/ptb-ci/ptb/cancel"
	"gitlab.com/ptb-ci/ptb/internal/report/page"
)

type refName struct {
	Name string `json:"name"`
	URL  string `json:"url"` // of its page
}

func newRefName(ref cancel.Ref) refName {
	query := url.Values{"project": {fmt.Sprint(ref.Project)}, "branch": {ref.Branch}}
	if ref.MergeRequest != 0 {
		query = url.Values{"project": query["project"], "merge_request": {fmt.Sprint(ref.MergeRequest)}, "target": {fmt.Sprint(ref.Target)}}
	}
	return refName{Name: ref.String(), URL: "ref?" + query.Encode()}
}

type refPage struct {
	Project   projectName   `json:"project"`
	Ref       string        `json:"ref"`
	Cancels   bool          `json:"cancellation_is_on"`
	Pipelines []refPipeline `json:"pipelines"` // newest first
	Pages     page.Pager    `json:"pages"`
}

type refPipeline struct {
	ID      int64     `json:"id"`
	Commit  string    `json:"commit"`
	Created time.Time `json:"created_at"`
	Mode    string    `json:"mode"`
	Active  bool      `json:"active"`
	Verdict string    `json:"verdict"` // cancelled, spared or redundant
	Reason  string    `json:"reason"`
}

func (d *Dashboard) ref(v *visit) (built view[refPage], err error) {
	found, err := d.openProject(v, v.id("project"))
	if err != nil {
		return built, err
	}
	ref := cancel.Ref{Project: found.ID, Branch: v.query.Get("branch")}
	if iid := v.id("merge_request"); iid != 0 {
		ref = cancel.Ref{Project: found.ID, MergeRequest: iid, Target: cmp.Or(v.id("target"), found.ID)}
	} else if ref.Branch == "" {
		return built, errNotFound
	}
	p := refPage{Project: found.projectName, Ref: ref.String(), Cancels: d.index != nil, Pipelines: []refPipeline{}}
	var entries []cancel.Entry
	if p.Cancels {
		entries, err = d.index.Show(v.context(), ref)
	}
	entries, p.Pages = paged(v.list("from", "", 50), entries)
	for _, e := range entries {
		p.Pipelines = append(p.Pipelines, newRefPipeline(e))
	}
	title := "Pipelines of " + p.Ref
	return view[refPage]{Frame: page.Frame{Title: title, Crumbs: []page.Link{found.Link()}}, Content: p, template: "ref.html"}, err
}

func newRefPipeline(e cancel.Entry) refPipeline {
	p := refPipeline{ID: e.ID, Commit: e.SHA, Created: e.Created.UTC(), Mode: e.Mode.String(), Active: e.Active}
	switch {
	case e.DryRun:
		p.Verdict, p.Reason = "redundant", e.Outcome
	case e.Outcome != "":
		p.Verdict, p.Reason = "cancelled", e.Outcome
	case e.Spared != "":
		p.Verdict, p.Reason = "spared", e.Spared
	default:
		p.Verdict, p.Reason = "redundant", "a newer pipeline has replaced it, and ptb has yet to find a job of it that may be stopped"
	}
	return p
}
