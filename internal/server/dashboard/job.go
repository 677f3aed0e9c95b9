package dashboard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/report"
	"gitlab.com/ptb-ci/ptb/internal/report/page"
)

const (
	chartRuns = 60
	// fileRuns is how many of a job's latest runs, and of its oldest, its files are compared in.
	fileRuns = 3
)

type jobPage struct {
	jobRow
	Project projectName  `json:"project"`
	Sample  []report.Run `json:"sample"` // of whole runs, spread over all that are stored

	report.FileTrends
	Estimates *estimates `json:"estimates,omitempty"`
	Working   bool       `json:"estimates_pending,omitempty"`

	Search string       `json:"-"`
	Runs   []report.Run `json:"runs"` // newest first
	Pages  page.Pager   `json:"run_pages"`
	Chart  page.Chart   `json:"-"`
}

// estimates are those of the job's latest run that has any, or else say why its latest has none.
type estimates struct {
	Run           int64           `json:"run"`
	Pipeline      int64           `json:"pipeline"`
	Nodes         int             `json:"nodes"`
	Seconds       float64         `json:"seconds"`
	RunnerMinutes float64         `json:"runner_minutes"`
	Options       []report.Option `json:"options"`
	Advice        []string        `json:"advice"`
	NoEstimates   string          `json:"no_estimates,omitempty"`
}

func (d *Dashboard) job(v *visit) (built view[jobPage], err error) {
	group, err := d.openGroup(v)
	if err != nil {
		return built, err
	}
	ends, err := d.store.Ends(v.context(), []int64{group.ID}, endRuns)
	if err != nil {
		return built, err
	}
	p := jobPage{jobRow: newJobRow(group, ends), Project: nameOf([]history.GroupRecord{group}), Search: v.search()}
	if err := d.addRuns(v, &p); err != nil {
		return built, err
	}
	if err := d.addAnalyses(&p, slices.DeleteFunc(ends, func(run history.RunSummary) bool { return !run.Whole })); err != nil {
		return built, err
	}
	built = view[jobPage]{Frame: page.Frame{Title: group.Name, Crumbs: []page.Link{p.Project.Link()}}, Content: p, template: "job.html"}
	if p.Working {
		built.Refresh = quickRefresh
	}
	return built, nil
}

func (d *Dashboard) openGroup(v *visit) (none history.GroupRecord, err error) {
	if err := v.admit(); err != nil {
		return none, err
	}
	if d.store == nil {
		return none, errNoDatabase
	}
	groups, err := d.store.Groups(v.context(), v.id("id"))
	switch {
	case err != nil:
		return none, err
	case len(groups) == 0 || groups[0].ID != v.id("id"):
		return none, errNotFound
	}
	return groups[0], v.enter(groups[0].Project)
}

func (d *Dashboard) addRuns(v *visit, p *jobPage) error {
	sample, err := d.store.Sample(v.context(), p.ID, chartRuns)
	if err != nil {
		return err
	}
	trend := report.NewTrend(sample)
	p.Sample, p.Chart = trend.Runs, page.NewChart(trend.Points(), func(i int) string { return fmt.Sprint("run?id=", trend.Runs[i].ID) })

	l := v.list("from", "runs", 25)
	runs, err := d.store.Runs(v.context(), p.ID, l.page())
	for _, run := range slices.Backward(runs) {
		p.Runs = append(p.Runs, report.NewRun(run))
	}
	p.Runs, p.Pages = shown(l, p.Runs)
	return err
}

// addAnalyses takes the job's oldest and latest whole runs, oldest first.
func (d *Dashboard) addAnalyses(p *jobPage, whole []history.RunSummary) (err error) {
	p.FileTrends = report.FileTrends{Slowest: []report.FileTrend{}, Grown: []report.FileTrend{}}
	if len(whole) == 0 {
		return nil
	}
	until, latest := time.Now().Add(worthWaiting), whole[len(whole)-1]
	old, recent := p.Trend.Ends(fileRuns)
	trends, ready, err := d.fileTrends.get(keyOf(latest), until, func(ctx context.Context) (report.FileTrends, error) {
		return d.compareFiles(ctx, latest.ID, recent, old)
	})
	if p.Working = !ready; err != nil {
		return err
	} else if ready {
		p.FileTrends = trends
	}
	for _, run := range slices.Backward(whole[max(0, len(whole)-fileRuns):]) {
		g, ready, err := d.analyze(run, until)
		if err != nil || !ready {
			p.Working, p.Estimates = true, nil
			return err
		}
		if g.Finished && (p.Estimates == nil || len(g.Options) > len(p.Estimates.Options)) {
			p.Estimates = &estimates{run.ID, run.Pipeline, g.Nodes, g.Seconds, g.RunnerMinutes, append([]report.Option{}, g.Options...), g.Advice, g.NoEstimates}
		}
		if g.Finished && g.NoEstimates == "" {
			break
		}
	}
	return nil
}

func (d *Dashboard) compareFiles(ctx context.Context, latest int64, recent, old []report.Run) (none report.FileTrends, err error) {
	run, err := d.readWhole(ctx, latest)
	if err != nil {
		return none, err
	}
	var times [2][]history.FileTimes
	for i, runs := range [][]report.Run{recent, old} {
		var ids []int64
		for _, r := range runs {
			ids = append(ids, r.ID)
		}
		if times[i], err = d.store.FileTimes(ctx, ids); err != nil {
			return none, err
		}
	}
	return report.NewFileTrends(run, times[0], times[1]), nil
}
