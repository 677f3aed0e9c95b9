// Package worker does a node's part of a run: it lists the files, joins the run,
// and runs batches until none is left. `ptb queue` and `ptb split` do that inside
// the job, and in split and rerun mode the driver does it around the job's script.
package worker

import (
	"context"
	"fmt"
	"path"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/junit"
)

// Worker is one node of one run.
type Worker struct {
	Settings
	Name        string // random; it tells this worker from another of the same job
	Job         api.Job
	Mode        balance.Mode
	Coordinator api.Coordinator
	Disk        jobfiles.Disk
	Log         joblog.Log
	Version     string
	Summary     *Summary // the worker fills it in, and its caller says it

	session          *session      // with --framework
	heart            *heart        // nil for a `ptb queue` of the first release, whose driver does the joining
	presence         *api.Presence // nil under the driver, which tells the cancellation index itself
	blindToArtifacts bool          // only the driver sees artifacts:reports:junit
}

func (w Worker) warm() bool { return w.session != nil && w.session.warm() }

// Checkout is where the worker's files are.
func (w Worker) Checkout() jobfiles.Checkout {
	return jobfiles.Checkout{Disk: w.Disk, Root: w.Job.Checkout, Dir: w.Dir, Scratch: w.Job.Scratch}
}

// Work returns the exit code that the failed batches share, or 1 if they differ. An error means that the node hasn't done its part.
func (w Worker) Work(ctx context.Context, tests Tests) (code int, err error) {
	listing, err := w.List(ctx)
	if err != nil {
		return 0, err
	}
	w.heart = &heart{coordinator: w.Coordinator, place: w.Place}
	feed, err := w.Join(ctx, listing)
	if w.Annotate(ctx) && err == nil {
		defer w.Annotate(ctx) // the tests, or under the driver the script, may replace the file with their own
	}
	if err != nil {
		return 0, err
	}
	if !feed.alone {
		if feed.indexed {
			w.heart.presence = w.presence
		}
		end := w.heart.start(ctx)
		defer func() { end(code, err) }()
	}
	if w.blindToArtifacts && w.session == nil && len(w.Reports) == 0 {
		w.Log.Say("for exact timings, have the tests write a JUnit report, and name it in PTB_REPORTS; until then each batch's time is divided among its files")
	}
	if w.session == nil && w.RetryTests > 0 {
		w.Log.Warn("PTB_RETRY_TESTS is ignored, since it works only with `ptb queue` or `ptb split`")
	}
	reports := jobfiles.Reports{Checkout: w.Checkout(), Declared: w.Job.Reports, Chosen: w.Reports}
	if reports.Expected() {
		reports.Listed = junit.NewMatcher(listing.Paths())
	}
	l := &loop{source: feed, tests: tests, session: w.session, mode: w.Mode, reports: reports, log: w.Log, summary: w.Summary, deadline: w.Job.Deadline}
	if w.session != nil {
		w.session.begin(feed, l.processReports(ctx))
	}
	code, err = l.drain(ctx)
	if ctx.Err() == nil || code != 0 { // after a cancel, the batches help only to repeat a failure
		feed.ShowBatches(code != 0 || err != nil)
	}
	return code, err
}

// List finds the job's files. If the driver has listed the same selection before the script began, that listing stands.
func (w Worker) List(ctx context.Context) (jobfiles.Listing, error) {
	s := w.Selection
	if l := w.Job.Listed; l != nil && s.List == "" && slices.Equal(l.Glob, s.Glob) && slices.Equal(l.Exclude, s.Exclude) && l.Dir == w.Dir &&
		!slices.ContainsFunc(l.Files, func(f api.File) bool { return path.Join(w.Job.Checkout, w.Dir, f.Path) == s.Annotations }) {
		return jobfiles.Listing{Files: api.PolicyFiles(l.Files), Unused: l.Unused, Unentered: l.Unentered}, nil
	}
	listing, err := w.Checkout().List(ctx, s)
	if err != nil {
		return listing, fmt.Errorf("listing the tests: %w", err)
	}
	return listing, nil
}

// remark tells the job's author what they may not expect of the selection.
func (w Worker) remark(listing jobfiles.Listing) {
	for _, pattern := range listing.Unused {
		if len(listing.Files) > 0 {
			w.Log.Warn("the pattern %q of PTB_GLOB matches no file", pattern)
		}
	}
	if len(listing.Made) > 0 {
		w.Log.Warn("left out %s that this job's script made: %s. If they are tests, list them with --list; if not, have git ignore them",
			human.Count(len(listing.Made), "matching file"), human.Some(listing.Made))
	}
	if len(listing.Unentered) > 0 {
		w.Log.Warn("ptb doesn't enter a linked folder or a nested clone, so the matching files under %s won't run. "+
			"Name their real folder in PTB_GLOB, make the clone a submodule, or leave them out with PTB_EXCLUDE", human.Some(listing.Unentered))
	}
	if w.WholeInMatrix {
		w.Log.Say(`this job is one of a parallel:matrix, so it gets all files. To share them, add a key such as SHARD: [1, 2, 3] to the matrix, ` +
			`and set PTB_NODE: $SHARD/3 and a PTB_GROUP made of the other keys (or pass --node and --group)`)
	}
}
