package dashboard

import (
	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/report/page"
)

type flakyPage struct {
	Project projectName         `json:"project"`
	Job     string              `json:"job,omitempty"` // that the list is narrowed to
	Search  string              `json:"-"`
	Cases   []history.FlakyCase `json:"cases"`
	Pages   page.Pager          `json:"pages"`
}

func (d *Dashboard) flaky(v *visit) (built view[flakyPage], err error) {
	found, err := d.openProject(v, v.id("project"))
	if err != nil {
		return built, err
	}
	if d.store == nil {
		return built, errNoDatabase
	}
	p, l := flakyPage{Project: found.projectName, Job: v.query.Get("job"), Search: v.search()}, v.list("from", "", 20)
	cases, err := d.store.Flaky(v.context(), found.ID, p.Job, l.page())
	p.Cases, p.Pages = shown(l, cases)
	return view[flakyPage]{Frame: page.Frame{Title: "Flaky cases", Crumbs: []page.Link{found.Link()}}, Content: p, template: "flaky.html"}, err
}
