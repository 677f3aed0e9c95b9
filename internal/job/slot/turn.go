package slot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/ledger"
	"gitlab.com/ptb-ci/ptb/internal/job/process"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// turn is one go at some files: those of a batch, or the failed cases of a retry. It may take several processes, or share one with other turns.
type turn struct {
	*accounted
	batch  *run.Batch
	ledger *ledger.Ledger
	out    process.Output

	faults      int      // failures that aren't a failed case
	missed      []string // files that no node runs, though the job expects them
	started     []int    // the numbers of the processes that it started
	booted      bool     // a warm process started in this turn
	retrying    time.Duration
	unexplained bool // it has failed in a way that no case or file accounts for

	cuts    bool      // its files may be cut
	thought time.Time // when the slot last thought of cutting
}

func (a *accounted) newTurn(batch *run.Batch, l *ledger.Ledger) *turn {
	return &turn{accounted: a, batch: batch, ledger: l}
}

// run runs the files, retries their failed cases if it may, and returns the exit code that stands for them.
func (t *turn) run(ctx context.Context) (int, error) {
	end, err := t.runOpenFiles(ctx)
	if err == nil && t.mayRetry(ctx) {
		end, err = t.retry(ctx, end)
	}
	if err != nil {
		return 0, err
	}
	t.code = run.WorseCode(t.code, end.code)
	if t.process != nil && t.hasFailedFile() {
		t.process.failedBefore = true
	}
	t.unexplained = t.faults > 0 || end.code != 0 && !end.clean
	t.remark()

	files := t.ledger.Tally()
	files.Faulted = end.code != 0 || t.faults > 0 || t.halted
	return files.Verdict().ExitCode(end.code), nil
}

func (t *turn) hasFailedFile() bool { return t.ledger.Tally().Failed > 0 }

// runOpenFiles returns the end of the last process that has ended in it. A warm one may instead run the files and wait for more.
func (t *turn) runOpenFiles(ctx context.Context) (end exit, err error) {
	t.tellProgress()
	for again := !t.halted; again; {
		if t.process != nil {
			t.process.Answer(framework.Paths(t.ledger.Open()))
		} else if err := t.start(ctx); err != nil {
			return exit{}, err
		}
		if t.listen(ctx) {
			break
		}
		if end, err = t.reap(ctx); err != nil {
			return exit{}, err
		}
		again = t.explainEnd(end)
	}
	if open := t.ledger.Open(); len(open) > 0 && !t.halted {
		var names []string
		for _, file := range open {
			names = append(names, file.Name)
		}
		t.fail("%s gave no account of %s, whose tests may not have run: %s", t.name(), human.Count(len(open), "file"), human.Some(names))
	}
	return end, nil
}

// fail makes the job red for something other than a failed case.
func (t *turn) fail(format string, args ...any) {
	t.faults++
	t.Remarks.Fault(fmt.Errorf(format, args...))
}

// halt is fail for something after which the slot takes no more batches.
func (t *turn) halt(format string, args ...any) {
	t.halted = true
	t.fail(format, args...)
}

// remark says what the ledger shows besides its outcomes.
func (t *turn) remark() {
	if len(t.missed) > 0 {
		cure := "name all test files with --glob"
		if slices.ContainsFunc(t.missed, t.Selection.Matches) {
			cure = "a glob leaves out files that git ignores, that the script made, or that are in a linked folder, so list all test files with --list"
		}
		slices.Sort(t.missed)
		t.fail("%s also selects %s, which no node runs; %s, or leave these out with --exclude", t.name(), human.Some(slices.Compact(t.missed)), cure)
	}
	if len(t.ledger.Strays) > 0 && t.Remarks.First("strays") {
		t.Log.Warn("the command ran tests outside its batch, such as in %s, so every node may run them; leave paths out of the command, and select them with --glob", human.Some(t.ledger.Strays))
	}
	for _, f := range t.ledger.Files {
		if f.Outcome() == run.Ignored {
			t.Remarks.Ignored(f.Name)
		}
		if f.Cut && len(f.Result().Names(run.Failed, run.Flaky)) > 0 {
			t.Remarks.Note("%s was cut, so only some of its cases ran here. If they depend on each other, keep it whole with --keep-whole %s", f.Name, jobfiles.PatternFor(f.Name))
		}
		if f.Stopped() {
			t.halt("%s", t.Heart.News().Stop)
		}
	}
}

func (t *turn) summarize() {
	for _, f := range t.ledger.Files {
		t.Summary.AddFile(f.Result(), func(c run.CaseResult) string { return t.suite.repeat(t.Checkout.Root, f.File, c) })
	}
}
