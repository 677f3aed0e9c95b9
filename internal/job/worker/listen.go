package worker

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// maxRestarts is how many warm processes that have died a node replaces.
const maxRestarts = 3

// start gives a new process the files that haven't been accounted for.
func (s *session) start(ctx context.Context) (err error) {
	s.processes++
	s.failed, s.clean, s.caseEnded, s.boot = nil, false, false, s.warm()
	files := s.account.open()
	s.adapter, err = startAdapter(ctx, s.framework, framework.Setup{
		Args: s.args, Files: files, All: s.all, Seed: s.seed,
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
		if event.Kind == framework.Failed {
			event.Text = s.secrets.Mask(event.Text)
		}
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
	faults, hasFailed := s.faults, s.unjudged || s.account.failed()
	for waiting := true; waiting; waiting = s.listen(ctx) {
		s.adapter.answer(nil)
	}
	code, err := s.reap()
	// Any of the process's batches may have caused such a failure. So `ptb verify` must hear of it, and a retry must replay them all.
	if s.faults > faults || code != 0 && (!hasFailed || !s.clean) {
		_, _ = s.feed.Pulse(ctx, api.PulseRequest{FailedLate: true}) // the job is red in any case
	}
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
		s.fail("%s ended with exit code %d before it had finished, while it was running no file, so this node takes no more files; "+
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
