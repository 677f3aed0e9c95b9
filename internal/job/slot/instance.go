package slot

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/process"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// maxRestarts is how many warm processes that have died a slot replaces.
const maxRestarts = 3

// instance is a process of the framework, with what it has said of itself.
type instance struct {
	*process.Process
	number  int      // among the node's processes
	reports []string // that it writes
	failed  []string // its failed cases

	booted       bool // its first case has ended, which shows that the application has started
	clean        bool // it has said that nothing but cases failed
	failedBefore bool // one of its earlier batches has failed, and its exit code is yet to come
}

// exit is how a process has ended.
type exit struct {
	instance
	own  int // its exit code
	code int // the one that counts
}

// start gives a new process the files that haven't been accounted for.
func (t *turn) start(ctx context.Context) error {
	files, number := t.ledger.Open(), t.Reports.next()
	started, err := process.Start(ctx, t.suite, framework.Setup{
		Args: t.suite.Args, Files: files, All: t.suite.all, Seed: t.suite.seed,
		Steered: t.Cut || t.FailFast > 0 || t.ReplayFailed || slices.ContainsFunc(files, func(f framework.File) bool { return len(f.Only) > 0 }),
		Process: number, Label: fmt.Sprint(t.suite.label, "-", number),
		Scratch: filepath.Join(t.Checkout.Scratch, fmt.Sprint("process-", number)), Shared: t.Checkout.Scratch,
	}, t.out)
	if err == nil {
		t.process = &instance{Process: started, number: number}
		t.started = append(t.started, number)
		t.booted = t.warm()
	}
	return err
}

// reap is for a process that has ended. A failed case makes its exit code 1 at least, whatever a wrapper made of it.
func (t *turn) reap(ctx context.Context) (exit, error) {
	ended := t.process
	t.process = nil
	t.Reports.setAside(ctx, ended.number, ended.reports)
	own, err := ended.Exit()
	end := exit{instance: *ended, own: own, code: own}
	if slices.Contains(t.Accept, own) {
		end.code = 0
	}
	if ended.failedBefore || t.hasFailedFile() {
		end.code = cmp.Or(end.code, 1)
	}
	return end, err
}

// endProcess lets a warm process that waits for more write its reports, and run its last hooks.
func (t *turn) endProcess(ctx context.Context) (exit, error) {
	faults := t.faults
	hasFailed := t.process.failedBefore || t.hasFailedFile()
	for waiting := true; waiting; waiting = t.listen(ctx) {
		t.process.Answer(nil)
	}
	end, err := t.reap(ctx)
	// Any of the process's batches may have caused such a failure. So `ptb verify` must hear of it, and a retry must replay them all.
	if failedLate := t.faults > faults || end.code != 0 && (!hasFailed || !end.clean); failedLate && !t.feed.alone {
		_ = t.Coordinator.Fail(ctx, t.Place) // the job is red in any case
	}
	return end, err
}

// explainEnd says what a process's end in mid-batch means, and returns true if a new one is to take the rest.
func (t *turn) explainEnd(end exit) (again bool) {
	if t.halted || !t.warm() && (len(t.ledger.InHand()) == 0 || len(t.ledger.Open()) == 0) {
		return false
	}
	culprits := t.ledger.Blame()
	if len(culprits) == 0 {
		t.halt("%s ended with exit code %d before it had finished, while it was running no file, so this node takes no more files; "+
			"if its output above shows no cause, check that the command starts %[1]s", t.name(), end.own)
		return false
	}
	for _, culprit := range culprits {
		t.fail("%s ended with exit code %d in %s; that file's later cases didn't run", t.name(), end.own, culprit)
	}
	if len(end.failed) > 0 { // a framework often explains its failures only at its end
		t.fail("before that, %s had failed in the same process: %s", human.Count(len(end.failed), "case"), human.Some(end.failed))
	}
	t.code = run.WorseCode(t.code, cmp.Or(end.own, 1))
	if !t.warm() {
		return false
	}
	if t.restarts++; t.restarts > maxRestarts {
		t.halt("%d processes have now ended early, so this node takes no more files", t.restarts)
	}
	return !t.halted && len(t.ledger.Open()) > 0
}
