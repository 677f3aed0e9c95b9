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
)

// maxRestarts is how many warm processes that have died a node replaces.
const maxRestarts = 3

// session is the Tests of a job with --framework. It keeps a warm framework's
// process from batch to batch, and holds any framework to accounting for each file.
type session struct {
	framework framework.Framework
	args      []string
	accept    []int // exit codes that count as success
	usualGlob bool
	log       joblog.Log
	Cutting

	// These are set before the first batch.
	Recovery
	feed      *Feed
	all       []framework.File
	label     string
	scratch   string
	suspects  map[balance.Case]bool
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
	code                         int      // of the processes that have ended
	failures                     []error  // that aren't a failed case
	missed                       []string // files that no node runs, though the job expects them
	warned, notes                []string
	cutFiles                     map[string]int // how many cases it has put back of each
}

// processReports keeps the reports of a node's processes, which count from 1.
type processReports struct {
	setAside  func(process int, named []string)
	supersede func(process, retry int)
}

// begin tells the session of its run.
func (s *session) begin(feed *Feed, reports processReports) {
	w := feed.worker
	s.feed, s.Recovery, s.reportsOf, s.scratch = feed, w.Recovery, reports, w.Job.Scratch
	s.all, s.cutFiles, s.suspects = filesOf(w.Checkout(), feed.listing.Paths()), map[string]int{}, map[balance.Case]bool{}
	s.label = fmt.Sprintf("%.3x-%d", sha256.Sum256([]byte(w.Place.Group)), w.Place.Node)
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
	s.batch, s.pieces, s.cuts = b, 0, len(b.Guesses) > 0 && (s.warm() || !b.Piece)
}

// Run implements Tests.
func (s *session) Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (code int, err error) {
	s.account, s.stdout, s.stderr = newAccount(filesOf(checkout, d.Files), s.batch.Selections), stdout, stderr
	s.boot, s.retrying, s.faults = false, 0, 0
	for _, e := range s.account.entries {
		e.cut = s.batch.Piece || len(e.selection.Except) > 0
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
		if e.cut && slices.ContainsFunc(e.order, func(name string) bool { return e.cases[name].outcome == framework.Failed || e.cases[name].flaky }) {
			s.noteOnce("%s was cut, so only some of its cases ran here. If they depend on each other, keep it whole with --keep-whole %s", e.Name, jobfiles.PatternFor(e.Name))
		}
		if len(e.stoppedCases()) > 0 {
			s.halted = true
			s.fail("%s", s.stop)
		}
	}
}

func (s *session) start(ctx context.Context) (err error) {
	s.processes++
	s.failed, s.clean, s.caseEnded, s.boot = nil, false, false, s.warm()
	files := s.account.open()
	s.adapter, err = startAdapter(ctx, s.framework, framework.Setup{
		Args: s.args, Files: files, All: s.all, UsualGlob: s.usualGlob,
		Steered: s.Cut || s.FailFast > 0 || s.ReplayFailed || slices.ContainsFunc(files, func(f framework.File) bool { return len(f.Only) > 0 }),
		Process: s.processes, Label: fmt.Sprint(s.label, "-", s.processes),
		Scratch: filepath.Join(s.scratch, fmt.Sprint("process-", s.processes)), Shared: s.scratch,
	}, s.stdout, s.stderr)
	return err
}

// listen takes events until the process asks for more, or has ended. It returns true for the former.
func (s *session) listen(ctx context.Context) (waiting bool) {
	ticks := time.NewTicker(pulseEvery)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			s.tick(ctx)
		case event, alive := <-s.adapter.events:
			switch {
			case !alive:
				return false
			case event.Kind != framework.Next:
				s.hear(ctx, event)
			case ctx.Err() == nil && !s.halted:
				return true
			default:
				s.adapter.answer(nil)
			}
		}
	}
}

func (s *session) hear(ctx context.Context, event framework.Event) {
	switch event.Kind {
	case framework.OneBatch:
		if s.warm() {
			s.log.Say("%s, so ptb starts one process a batch", event.Text)
		}
		if s.warm() && s.Cut {
			s.log.Warn("--cut needs one process a node, so no file is cut")
		}
		s.oneBatch, s.boot = true, false
	case framework.Halted:
		s.halted = true
		s.fail("%s ended the run early, so this node takes no more files", event.Text)
	case framework.Refused:
		s.halted = true
		s.fail("%s", event.Text)
	case framework.Failure:
		s.fail("%s", event.Text)
	case framework.Clean:
		s.clean = true
	case framework.Warning:
		if !slices.Contains(s.warned, event.Text) {
			s.warned = append(s.warned, event.Text)
			s.log.Warn("%s", event.Text)
		}
	case framework.Report:
		s.reports = append(s.reports, event.File)
	case framework.Unlisted:
		s.unlisted(event.File)
	case framework.Found:
		s.found(event)
	case framework.Ask:
		s.asked(ctx, event)
	case framework.Began, framework.Passed, framework.Failed, framework.Skipped, framework.Finished, framework.Ignored, framework.Broken:
		if err := s.account.add(event); err != nil {
			s.fail("%v", err)
		}
		s.caseEnded = s.caseEnded || event.Kind == framework.Passed || event.Kind == framework.Failed
		if event.Kind == framework.Failed {
			s.failed = append(s.failed, event.Case)
		}
		if (event.Kind == framework.Failed || event.Kind == framework.Broken) && s.FailFast > 0 && s.stop == "" {
			s.pulse(ctx)
		}
	}
}

// reap takes the exit code of a process that has ended. A failed case makes it 1 at least, whatever a wrapper made of it.
func (s *session) reap() (int, error) {
	code, err := s.adapter.code, s.adapter.err
	if slices.Contains(s.accept, code) {
		code = 0
	} else if s.unjudged || s.account.failed() {
		code = cmp.Or(code, 1)
	}
	s.reportsOf.setAside(s.processes, s.reports)
	s.adapter, s.reports, s.unjudged = nil, nil, false
	return code, err
}

// endProcess lets a warm process that waits for more write its reports, and run its last hooks.
func (s *session) endProcess(ctx context.Context) (int, error) {
	for waiting := true; waiting; waiting = s.listen(ctx) {
		s.adapter.answer(nil)
	}
	return s.reap()
}

// explainEnd says what a process's end in mid-batch means, and returns true if a new one is to take the rest.
func (s *session) explainEnd(code int) (again bool) {
	name := s.framework.Describe().Name
	if s.halted || !s.warm() && (s.account.inHand == nil || len(s.account.open()) == 0) {
		return false
	}
	culprit := s.account.blame()
	if culprit == "" {
		s.halted = true
		s.fail("%s ended with exit code %d before it had finished, with no file in hand, so this node takes no more files; "+
			"if its output above shows no cause, check that the command starts %[1]s", name, code)
		return false
	}
	s.fail("%s ended with exit code %d in %s; that file's later cases didn't run", name, code, culprit)
	if len(s.failed) > 0 { // a framework often explains its failures only at its end
		s.fail("before that, %s had failed in the same process: %s", human.Count(len(s.failed), "case"), human.Some(s.failed))
	}
	s.code = cmp.Or(s.code, code, 1)
	if !s.warm() {
		return false
	}
	s.restarts++
	if s.restarts > maxRestarts {
		s.halted = true
		s.fail("%d processes have now ended early, so this node takes no more files", s.restarts)
	}
	return !s.halted && len(s.account.open()) > 0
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
	for _, file := range slices.Sorted(maps.Keys(s.cutFiles)) {
		s.log.Say("put back %s of %s, for other nodes to share", human.Count(s.cutFiles[file], "case"), file)
	}
	for _, note := range s.notes {
		s.log.Say("%s", note)
	}
	if err != nil || ctx.Err() != nil {
		return s.code, cmp.Or(err, context.Cause(ctx))
	}
	return s.code, errors.Join(s.failures...)
}
