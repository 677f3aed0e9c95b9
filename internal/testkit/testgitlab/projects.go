package testgitlab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

func (g *GitLab) listProjects(c call) {
	var rows []json.RawMessage
	for _, p := range g.projects {
		parent, access := "null", fmt.Sprintf(`{"access_level": %d}`, p.role())
		if p.ForkedFrom != 0 {
			parent = fmt.Sprintf(`{"id": %d}`, p.ForkedFrom)
		}
		if p.Shared {
			access = "null"
		}
		if int64(p.role()) >= c.number("min_access_level") {
			rows = append(rows, fmt.Appendf(nil, `{"id": %d, "path_with_namespace": %q, "default_branch": "main", "forked_from_project": %s,
				"permissions": {"project_access": %s, "group_access": null}}`, p.ID, p.Path, parent, access))
		}
	}
	page(c, rows)
}

// head is the commit of the last push that matches.
func (g *GitLab) head(matches func(*Pipeline) bool) string {
	for _, p := range slices.Backward(g.pushes) {
		if matches(p) {
			return cmp.Or(p.SourceSHA, p.SHA)
		}
	}
	return ""
}

func (g *GitLab) describeBranch(project Project, name string) json.RawMessage {
	head := g.head(func(p *Pipeline) bool {
		return p.Project == project.ID && p.Ref == name && p.Source == "push" && !p.Tag
	})
	return fmt.Appendf(nil, `{"name": %s, "default": %t, "protected": %t, "can_push": %t, "developers_can_merge": false, "commit": {"id": %q}}`,
		must(json.Marshal(name)), name == "main", project.protects(name), !project.protects(name) && project.role() >= Developer, head)
}

func (g *GitLab) branch(c call) {
	project, _ := g.project(c.number("project"))
	answer(c, g.describeBranch(project, c.PathValue("name")))
}

func (g *GitLab) listBranches(c call) {
	project, _ := g.project(c.number("project"))
	var rows []json.RawMessage
	for _, name := range append([]string{"feature", "main"}, project.Protected...) {
		if strings.Contains(name, c.FormValue("search")) {
			rows = append(rows, g.describeBranch(project, name))
		}
	}
	page(c, rows)
}

func (g *GitLab) listProtections(c call) {
	project, _ := g.project(c.number("project"))
	mayMerge := Maintainer
	if project.Frozen {
		mayMerge = 0
	}
	var rows []json.RawMessage
	for _, name := range append([]string{"main"}, project.Protected...) {
		rows = append(rows, fmt.Appendf(nil, `{"name": %q, "push_access_levels": [{"access_level": 0}], "merge_access_levels": [{"access_level": %d}]}`, name, mayMerge))
	}
	page(c, rows)
}

// commit knows only the merges that merged results run on. Their second parent is the source branch's commit.
func (g *GitLab) commit(c call) {
	merges := g.find(func(p *Pipeline) bool { return p.SHA == c.PathValue("sha") && p.SourceSHA != "" })
	if len(merges) == 0 {
		c.fail(http.StatusNotFound)
		return
	}
	answer(c, json.RawMessage(fmt.Sprintf(`{"id": %q, "parent_ids": [%q, %q]}`, merges[0].SHA, strings.Repeat("f", 40), merges[0].SourceSHA)))
}

func (g *GitLab) describeMergeRequest(c call) {
	head := g.head(func(p *Pipeline) bool {
		return p.Target == c.number("project") && p.mergeRequest() == c.number("iid") && !strings.HasSuffix(p.Ref, "/train")
	})
	if head == "" {
		c.fail(http.StatusNotFound)
		return
	}
	answer(c, json.RawMessage(fmt.Sprintf(`{"iid": %d, "sha": %q}`, c.number("iid"), head)))
}

// listMergeRequests knows only those whose pipelines run in a fork.
func (g *GitLab) listMergeRequests(c call) {
	var rows []json.RawMessage
	listed := map[int64]bool{}
	for _, p := range g.find(func(p *Pipeline) bool {
		return p.Target == c.number("project") && p.Ref == c.FormValue("source_branch")
	}) {
		if !listed[p.MergeRequest] {
			listed[p.MergeRequest] = true
			rows = append(rows, fmt.Appendf(nil, `{"iid": %d, "source_project_id": %d}`, p.MergeRequest, p.Project))
		}
	}
	page(c, rows)
}
