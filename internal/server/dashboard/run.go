package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/report"
	"gitlab.com/ptb-ci/ptb/internal/report/page"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

const (
	// A page is updated at the first pace while a node is at work, and at the second while one may yet come.
	quickRefresh, slowRefresh = 2, 10
	// mayYetStart is how long after a run's start its page expects the nodes that haven't come.
	mayYetStart = 3 * time.Hour
	// The list of files of a run with more than these is updated only when the run's state changes.
	mostLiveFiles = 5000
)

// runPage has the run in the form that `ptb report --json` gives it, with one page of its files and one of its failures.
type runPage struct {
	ID       int64 `json:"id"`
	Pipeline int64 `json:"pipeline"`
	report.Group
	Working      bool       `json:"estimates_pending,omitempty"`
	FilePages    page.Pager `json:"file_pages"`
	FailurePages page.Pager `json:"failure_pages"`

	Section page.Run `json:"-"`
}

var errBadLink = problem{status: http.StatusNotFound, title: "This link doesn't open a run",
	Message: "Either it wasn't copied whole from the job's log, or the run is over 30 days old and has been deleted."}

// openRun reads the run that a signed link names, or that the user may read.
func (d *Dashboard) openRun(v *visit) (run history.RunRecord, link url.Values, err error) {
	link = url.Values{"id": {fmt.Sprint(v.id("id"))}}
	if key := v.query.Get("key"); key != "" && d.store != nil {
		switch signed, err := d.store.Signed(v.context(), v.id("id"), key); {
		case err != nil:
			return run, nil, err
		case !signed:
			return run, nil, errBadLink
		}
		link.Set("key", key)
	} else if err := v.admit(); err != nil {
		return run, nil, err
	}
	if d.store == nil {
		return run, nil, errNoDatabase
	}
	if run, err = d.store.Run(v.context(), v.id("id")); err == nil && !link.Has("key") {
		err = v.enter(run.Project)
	}
	return run, link, err
}

func (d *Dashboard) run(v *visit) (built view[runPage], err error) {
	run, link, err := d.openRun(v)
	if err != nil {
		return built, err
	}
	browse := &page.Browse{Run: link, Search: v.search(), Node: v.small("node"), Batch: v.small("batch"), WithoutFiles: v.query.Has("live") && run.Summary.Files > mostLiveFiles}
	s := page.Run{Group: report.NewGroup(run), Pipeline: run.Summary.Pipeline, ID: "run", Browse: browse}
	s.Batches, browse.Batches = paged(v.list("batches", "run-batches", 20), s.BatchesOf(browse.Node))
	s.Failures, browse.Failures = paged(v.list("failures", "run-failures", 10), s.Failures)
	if !browse.WithoutFiles {
		if s.FileList, browse.Files, err = d.files(v, run, browse); err != nil {
			return built, err
		}
	}
	analyzed, ready, err := d.analyze(run.Summary, time.Now().Add(worthWaiting))
	if s.Working = !ready; analyzed.Finished {
		s.Analysis = analyzed.Analysis
	}

	built = view[runPage]{template: "runpage.html", Content: runPage{
		ID: run.Summary.ID, Pipeline: s.Pipeline, Group: s.Group, Working: s.Working, FilePages: browse.Files, FailurePages: browse.Failures, Section: s,
	}}
	built.Title = fmt.Sprintf("%s, pipeline %d", run.Group, s.Pipeline)
	built.Crumbs = []page.Link{projectLink(run.Project, run.ProjectPath), {Text: run.Group, URL: fmt.Sprint("job?id=", run.Summary.GroupID)}}
	switch {
	case s.State == report.Running || s.Working:
		built.Refresh = quickRefresh
	case (!s.Finished || s.State == report.Failed) && run.Read.Sub(s.Started) < mayYetStart: // a retry may come too
		built.Refresh = slowRefresh
	}
	return built, err
}

func (d *Dashboard) files(v *visit, run history.RunRecord, browse *page.Browse) (files []report.FileRun, pager page.Pager, err error) {
	l := v.list("files", "run-files", 50)
	if err := d.store.ReadSomeFiles(v.context(), &run, history.FileFilter{Page: l.page(), Node: browse.Node, Batch: browse.Batch}); err != nil {
		return nil, pager, err
	}
	run.Assignments, pager = shown(l, run.Assignments)
	return slices.DeleteFunc(report.Files(run), func(f report.FileRun) bool { // a cut file has parts in other batches too
		return browse.Node != 0 && f.Node != browse.Node || browse.Batch != 0 && f.Batch != browse.Batch
	}), pager, nil
}

// analysisKey names a finished run as it stands. A retry changes it.
type analysisKey struct {
	run     int64
	retries int
	verdict run.Verdict
}

func keyOf(run history.RunSummary) analysisKey {
	return analysisKey{run.ID, run.Retries, run.Verdict()}
}

// analyze returns a finished run's totals and analysis, without its lists. For an unfinished run it returns nothing.
func (d *Dashboard) analyze(summary history.RunSummary, until time.Time) (g report.Group, ready bool, err error) {
	if summary.Left < summary.Nodes {
		return g, true, nil
	}
	return d.analyses.get(keyOf(summary), until, func(ctx context.Context) (report.Group, error) {
		run, err := d.readWhole(ctx, summary.ID)
		if err != nil {
			return report.Group{}, err
		}
		g := report.NewGroup(run)
		g.Analysis, g.Attempts, g.Failures = report.Analyze(run), nil, nil
		return g, nil
	})
}

func (d *Dashboard) readWhole(ctx context.Context, id int64) (history.RunRecord, error) {
	run, err := d.store.Run(ctx, id)
	if err == nil {
		err = d.store.ReadFiles(ctx, &run)
	}
	return run, err
}
