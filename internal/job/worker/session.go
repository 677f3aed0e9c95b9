package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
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

	// The worker sets these before the first batch.
	all   []framework.File
	label string
	ended func(reports []string) // hears of each process's end

	adapter   *adapter // nil between processes
	processes int
	restarts  int
	oneBatch  bool     // a warm framework has said that it can't stay
	reports   []string // that the current process writes
	warned    []string
	strayed   bool // the log has said that cases ran outside a batch

	account  *account // of the latest batch
	boot     bool     // that batch included a warm process's start
	halted   bool     // the node takes no more
	code     int      // of the processes that have ended
	failures []error  // that aren't a failed case
	unjudged bool     // a case has failed in the current process, whose exit code is yet to come
	failed   []string // the cases that have failed in the latest process
}

// begin tells the session of its run.
func (s *session) begin(checkout jobfiles.Checkout, listing jobfiles.Listing, place api.Place, ended func([]string)) {
	s.all, s.ended = filesOf(checkout, listing.Paths()), ended
	s.label = fmt.Sprintf("%.3x-%d", sha256.Sum256([]byte(place.Group)), place.Node)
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

// Run implements Tests.
func (s *session) Run(ctx context.Context, checkout jobfiles.Checkout, d jobfiles.Delivery, stdout, stderr *os.File) (code int, err error) {
	s.account, s.boot = newAccount(filesOf(checkout, d.Files)), false
	failuresBefore := len(s.failures)
	for again := !s.halted; again; {
		if s.adapter != nil {
			s.adapter.answer(s.account.open())
		} else if err := s.start(ctx, checkout.Scratch, stdout, stderr); err != nil {
			return 0, err
		}
		if s.listen(ctx) {
			s.unjudged = s.unjudged || s.account.failed()
			break
		}
		own := s.adapter.code
		if code, err = s.reap(); err != nil {
			return 0, err
		}
		again = s.explainEnd(own)
	}
	if open := names(s.account.open()); len(open) > 0 && !s.halted {
		s.fail("%s gave no account of %s, whose tests may not have run: %s", s.framework.Describe().Name, human.Count(len(open), "file"), human.Some(open))
	}
	if len(s.account.strays) > 0 && !s.strayed {
		s.strayed = true
		s.log.Warn("the command ran tests outside its batch, such as in %s, so every node may run them; leave paths out of the command, and select them with --glob", human.Some(s.account.strays))
	}
	if len(s.failures) > failuresBefore || s.halted || s.adapter != nil && s.account.failed() {
		code = cmp.Or(code, 1)
	}
	return code, nil
}

func (s *session) start(ctx context.Context, scratch string, stdout, stderr *os.File) (err error) {
	s.processes++
	s.failed = nil
	s.boot = s.warm()
	s.adapter, err = startAdapter(ctx, s.framework, framework.Setup{
		Args: s.args, Files: s.account.open(), All: s.all, UsualGlob: s.usualGlob,
		Process: s.processes, Label: fmt.Sprint(s.label, "-", s.processes), Scratch: filepath.Join(scratch, fmt.Sprint("process-", s.processes)),
		Shared: scratch,
	}, stdout, stderr)
	return err
}

// listen takes events until the process asks for more, or has ended. It returns true for the former.
func (s *session) listen(ctx context.Context) (waiting bool) {
	for event := range s.adapter.events {
		switch event.Kind {
		case framework.Next:
			if ctx.Err() == nil && !s.halted {
				return true
			}
			s.adapter.answer(nil)
		case framework.OneBatch:
			if s.warm() {
				s.log.Say("%s, so ptb starts one process a batch", event.Text)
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
		case framework.Warning:
			s.warnOnce(event.Text)
		case framework.Report:
			s.reports = append(s.reports, event.File)
		case framework.Failed:
			s.failed = append(s.failed, event.Case)
			s.account.add(event)
		case framework.Began, framework.Passed, framework.Skipped, framework.Finished, framework.Ignored, framework.Broken:
			s.account.add(event)
		}
	}
	return false
}

// reap takes the exit code of a process that has ended. A failed case makes it 1 at least, whatever a wrapper made of it.
func (s *session) reap() (int, error) {
	code, err := s.adapter.code, s.adapter.err
	if slices.Contains(s.accept, code) {
		code = 0
	} else if s.unjudged || s.account.failed() {
		code = cmp.Or(code, 1)
	}
	s.ended(s.reports)
	s.adapter, s.reports, s.unjudged, s.code = nil, nil, false, worse(s.code, code)
	return code, err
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
	s.code = cmp.Or(s.code, 1)
	s.fail("%s ended with exit code %d in %s; that file's later cases didn't run", name, code, culprit)
	if len(s.failed) > 0 { // a framework often explains its failures only at its end
		s.fail("before that, %s had failed in the same process: %s", human.Count(len(s.failed), "case"), human.Some(s.failed))
	}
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

func (s *session) fail(format string, args ...any) {
	if failure := fmt.Errorf(format, args...); !slices.ContainsFunc(s.failures, func(other error) bool { return other.Error() == failure.Error() }) {
		s.failures = append(s.failures, failure)
	}
}

func (s *session) warnOnce(text string) {
	if !slices.Contains(s.warned, text) {
		s.warned = append(s.warned, text)
		s.log.Warn("%s", text)
	}
}

// addTo gives a result the account of the last run, which began at the given time.
// A warm process's boot is paid once, and so is left out of what the coordinator plans by.
func (s *session) addTo(result *api.Result, began time.Time) {
	took, files := since(began), s.account.addTo(result)
	if s.boot {
		result.Boot = max(0, took-files)
	}
	result.Seconds += took - result.Boot
	result.Last, result.Untimed = s.halted, len(result.Files) == 0
}

// finish ends a warm process, which now writes its reports and runs its last hooks. It returns the node's
// exit code, and an error if any test may not have run. That error comes last in the log, where people look.
func (s *session) finish(ctx context.Context) (int, error) {
	var err error
	if s.adapter != nil {
		s.account, s.halted = newAccount(nil), true
		s.adapter.answer(nil)
		s.listen(ctx)
		_, err = s.reap()
	}
	if err != nil || ctx.Err() != nil {
		return s.code, cmp.Or(err, context.Cause(ctx))
	}
	return s.code, errors.Join(s.failures...)
}
