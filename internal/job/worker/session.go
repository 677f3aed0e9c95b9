package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/secrets"
)

// session is the Tests of a job with --framework. It keeps a warm framework's
// process from batch to batch, and holds any framework to accounting for each file.
type session struct {
	framework framework.Framework
	args      []string
	accept    []int // exit codes that count as success
	usualGlob bool  // the job named no files, and so expects all that a plain run would have
	log       joblog.Log
	Cutting

	// These are set before the first batch.
	Recovery
	feed      *Feed
	began     time.Time
	all       []framework.File
	label     string
	seed      uint32 // as in framework.Setup
	scratch   string
	suspects  map[balance.Case]bool
	secrets   secrets.Values
	reportsOf processReports

	// These are of the latest process.
	adapter  *adapter // nil between processes
	reports  []string // that it writes
	failed   []string // its failed cases
	unjudged bool     // one of its earlier batches has failed, and its exit code is yet to come
	clean    bool     // it has said that only cases failed
	// caseEnded says that it has booted for certain.
	caseEnded bool

	// These are of the latest batch.
	batch          *Batch
	account        *account
	stdout, stderr *os.File
	boot           bool    // it included a warm process's start
	retrying       float64 // the seconds that its retries took
	faults         int     // its failures that aren't a failed case
	unexplained    bool    // it has failed in a way that no case or file accounts for
	steering

	// These are of the node.
	processes, restarts, retried int
	oneBatch                     bool     // a warm framework has said that it can't stay
	halted                       bool     // it takes no more
	strayed                      bool     // the log has said that cases ran outside a batch
	busy                         float64  // the seconds of its files so far
	code                         int      // of the processes that have ended
	failures                     []error  // that aren't a failed case
	missed                       []string // files that no node runs, though the job expects them
	warned, notes, ignored       []string
	cutFiles                     map[string][]string // the cases that it has put back of each
}

// processReports keeps the reports of a node's processes, which count from 1.
type processReports struct {
	setAside  func(process int, named []string)
	supersede func(process, retry int)
}

// begin tells the session of its run.
func (s *session) begin(feed *Feed, reports processReports) {
	w := feed.worker
	s.began, s.secrets = time.Now(), secrets.Find(os.Environ())
	s.feed, s.Recovery, s.reportsOf, s.scratch = feed, w.Recovery, reports, w.Job.Scratch
	s.all, s.cutFiles, s.suspects = filesOf(w.Checkout(), feed.listing.Paths()), map[string][]string{}, map[balance.Case]bool{}
	s.label = fmt.Sprintf("%.3x-%d", sha256.Sum256([]byte(w.Place.Group)), w.Place.Node)
	if s.Cut || s.RetryTests > 0 || s.ReplayFailed {
		s.seed = 1 + uint32(w.Job.PipelineCreated.Unix()%1e9)
	}
	for _, pattern := range s.KeepWhole.Unused(feed.listing.Paths()) {
		s.log.Warn("the pattern %q of --keep-whole matches no test file; give the path from the current folder", pattern)
	}
	for _, suspect := range feed.suspects {
		s.suspects[suspect] = true
	}
}

func filesOf(checkout jobfiles.Checkout, names []string) []framework.File {
	files := make([]framework.File, len(names))
	for i, name := range names {
		files[i] = framework.File{Name: name, Path: filepath.Join(checkout.Root, checkout.Dir, name)}
		if _, err := os.Lstat(files[i].Path); err != nil || filepath.IsAbs(name) {
			files[i].Path = name
		}
	}
	return files
}

func (s *session) warm() bool { return s.framework.Describe().Warm && !s.oneBatch }

// Parts implements Tests. A warm process gets its files through a pipe, which has no limit.
func (s *session) Parts(d jobfiles.Delivery) []jobfiles.Delivery {
	if s.framework.Describe().Warm {
		return []jobfiles.Delivery{d}
	}
	return d.Parts()
}

// Warning implements Tests. A framework gets absolute paths, so the current folder doesn't matter.
func (*session) Warning(jobfiles.Checkout, jobfiles.Delivery) string { return "" }

// take comes before the parts of a batch are run. A replay isn't cut, and nor is a piece that would need a process for each part.
func (s *session) take(b *Batch) {
	s.batch, s.pieces, s.cuts = b, 0, len(b.Guesses) > 0 && s.feed.worker.Place.Nodes > 1 && (s.warm() || !b.Piece)
}

// Run implements Tests.
func (s *session) Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (code int, err error) {
	s.account, s.stdout, s.stderr = newAccount(filesOf(checkout, d.Files), s.batch.Selections), stdout, stderr
	s.boot, s.retrying, s.faults = false, 0, 0
	defer s.summarize()
	for _, e := range s.account.entries {
		e.cut = s.batch.Piece || len(e.selection.Except) > 0
	}
	for _, guess := range s.batch.Guesses {
		for _, e := range s.account.byName[guess.File] {
			e.guess = guess
		}
	}
	code, err = s.runOpenFiles(ctx)
	if err == nil && s.mayRetry(ctx) {
		code, err = s.retry(ctx, code)
	}
	if err != nil {
		return 0, err
	}
	s.code, s.unjudged = worse(s.code, code), s.adapter != nil && (s.unjudged || s.account.failed())
	s.unexplained = s.failedOutsideCases() || code != 0 && !s.clean
	s.remark()
	s.missed = nil
	if s.failedOutsideCases() || s.halted || s.account.failed() && s.adapter != nil {
		code = cmp.Or(code, 1)
	}
	return code, nil
}

// runOpenFiles returns 0 if a warm process has run them, and now waits for more.
func (s *session) runOpenFiles(ctx context.Context) (code int, err error) {
	for again := !s.halted; again; {
		if s.adapter != nil {
			s.adapter.answer(paths(s.account.open()))
		} else if err := s.start(ctx); err != nil {
			return 0, err
		}
		if s.listen(ctx) {
			break
		}
		own := s.adapter.code
		if code, err = s.reap(); err != nil {
			return 0, err
		}
		if again = s.explainEnd(own); again {
			s.code = worse(s.code, code)
		}
	}
	if open := names(s.account.open()); len(open) > 0 && !s.halted {
		s.fail("%s gave no account of %s, whose tests may not have run: %s", s.framework.Describe().Name, human.Count(len(open), "file"), human.Some(open))
	}
	return code, nil
}

// remark says what the batch's account shows besides its outcomes.
func (s *session) remark() {
	if len(s.missed) > 0 {
		s.fail("%s", s.missedFiles())
	}
	if len(s.account.strays) > 0 && !s.strayed {
		s.strayed = true
		s.log.Warn("the command ran tests outside its batch, such as in %s, so every node may run them; leave paths out of the command, and select them with --glob", human.Some(s.account.strays))
	}
	for _, e := range s.account.entries {
		if e.ignored {
			s.ignored = append(s.ignored, e.Name)
		}
		if e.cut && slices.ContainsFunc(e.order, func(name string) bool { return e.cases[name].outcome == framework.Failed || e.cases[name].flaky() }) {
			s.noteOnce("%s was cut, so only some of its cases ran here. If they depend on each other, keep it whole with --keep-whole %s", e.Name, jobfiles.PatternFor(e.Name))
		}
		if len(e.stoppedCases()) > 0 {
			s.halted = true
			s.fail("%s", s.stop)
		}
	}
}

// fail makes the job red for something other than a failed case.
func (s *session) fail(format string, args ...any) {
	s.faults++
	if failure := fmt.Errorf(format, args...); !slices.ContainsFunc(s.failures, func(other error) bool { return other.Error() == failure.Error() }) {
		s.failures = append(s.failures, failure)
	}
}

func (s *session) failedOutsideCases() bool { return s.faults > 0 }

// noteOnce keeps a message for the end of the log, where people look.
func (s *session) noteOnce(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// finish ends a warm process. It returns the node's exit code, and an error if any test may not have run.
func (s *session) finish(ctx context.Context) (int, error) {
	var err error
	if s.adapter != nil {
		var code int
		s.account = newAccount(nil, nil)
		code, err = s.endProcess(ctx)
		s.code = worse(s.code, code)
	}
	if len(s.ignored) > 0 {
		s.log.Say("%s leaves out %s, as it does in a plain run: %s", s.framework.Describe().Name, human.Count(len(s.ignored), "listed file"), human.Some(s.ignored))
	}
	for _, file := range slices.Sorted(maps.Keys(s.cutFiles)) {
		s.log.Say("put back %s of %s, for other nodes to share", human.Count(len(slices.Compact(slices.Sorted(slices.Values(s.cutFiles[file])))), "case"), file)
	}
	for _, note := range s.notes {
		s.log.Say("%s", note)
	}
	if err != nil || ctx.Err() != nil {
		return s.code, cmp.Or(err, context.Cause(ctx))
	}
	return s.code, errors.Join(s.failures...)
}
