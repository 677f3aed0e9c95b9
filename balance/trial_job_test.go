package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A node's first attempts meet faults and failing cases. The later ones meet none, so that the pipeline must turn green.
const faultyAttempts, mostAttempts = 3, 20

// trialJob is a model of internal/job/worker that keeps a record of all that it does.
// Where the worker asks the policy whether to cut, this one throws dice.
type trialJob struct {
	*trial
	task          *trialTask
	node, attempt int // both count from 1
	replayFailed  bool
	outOfTime     bool

	batches []*trialBatch
	passed  map[Case]bool // has each case that ran
	stopped bool          // a pulse has said to stop
	mayHave int           // the last batch that a call may have handed out, whether or not the job heard

	mayHaveLeft bool // it has sent a step that could make it leave, and heard of no batch since
	pointed     bool // the store knows that a batch has failed, or that the job was stopped
	clean       bool // it has left with every batch passed
	failedLate  bool // and the store knows that it has failed since
	green       bool
}

type trialBatch struct {
	*Batch
	cases      []Case // that it selects, in running order
	sent, gone []Case // that the job has tried to put back, and those of them for which it has heard the answer
	result     *Result
	reported   bool // the store is known to have had the result before any newer attempt began
}

func (j *trialJob) String() string { return fmt.Sprintf("node %d's attempt %d", j.node, j.attempt) }

func (j *trialJob) id() int64 { return int64(100*j.attempt + j.node) }

func (j *trialJob) newest() bool { return j.attempt == len(j.jobs[j.node-1]) }

func (j *trialJob) faulty(chance float64) bool {
	return j.attempt <= faultyAttempts && j.chance(chance)
}

func (p *trial) startJob(node, after int) {
	// A job's settings may change between attempts.
	j := &trialJob{trial: p, node: node, attempt: len(p.jobs[node-1]) + 1, replayFailed: p.entry.ReplayFailed != p.chance(0.1), passed: map[Case]bool{}}
	p.jobs[node-1] = append(p.jobs[node-1], j)
	if j.attempt > mostAttempts {
		p.fail("retrying doesn't make node %d green", node)
	}
	p.spawn(after, j.work, func(died bool) {
		p.tell("%v ends: green %t, died %t", j, j.green, died)
		if !j.newest() {
			return
		}
		p.checkGreen()
		if !j.green || j.faulty(0.08) {
			p.startJob(node, p.IntN([]int{1, 100, 1000}[p.IntN(3)]))
		}
	})
}

// live gives other tasks a turn. The job may die here, or GitLab may give it up and retry it while it runs on.
func (j *trialJob) live() {
	j.task.pause()
	switch {
	case j.faulty(j.mortality):
		j.events[sawDeath] = true
		panic(trialDeath{})
	case j.newest() && j.faulty(j.mortality/2):
		j.events[sawOverlap] = true
		j.startJob(j.node, 0)
	}
}

func (j *trialJob) work(k *trialTask) {
	j.task = k
	if j.attempt > 1 {
		j.moveClock(1)
	}
	e := j.entry
	e.Node, e.Job, e.Worker, e.ReplayFailed = j.node, j.id(), "worker", j.replayFailed
	joined := j.exchange("joining", func(ctx context.Context, c *trialCall) { c.admission, c.err = j.store.Enter(ctx, e) })
	if joined.err != nil {
		return
	}
	step := Step{
		Project: e.Project, Pipeline: e.Pipeline, Group: e.Group, Job: e.Job, Node: e.Node,
		Replays: joined.admission.Replays, Files: len(e.Files), Policy: e.Policy, FailFast: j.failFast, ReplayFailed: j.replayFailed,
	}
	if j.outOfTime = j.faulty(j.haste); j.outOfTime { // it takes one batch at most, and leaves the rest pending if it may
		step.Deadline = e.PipelineCreated.Add(-time.Hour)
	}
	for failed := false; ; {
		batch, err := j.next(step)
		if batch == nil {
			j.clean = err == nil && !failed
			j.green = j.clean && !j.failsLate(step.After)
			return
		}
		b := &trialBatch{Batch: batch, cases: j.selected(batch)}
		if j.batches = append(j.batches, b); b.Number != len(j.batches) || len(b.Files) == 0 && !b.Narrowed {
			j.fail("%v asked for batch %d, and got %+v", j, len(j.batches), batch)
		}
		b.result = j.runBatch(b)
		step.After, step.Result, failed = b.Number, b.result, failed || b.result.ExitCode != 0
	}
}

// failsLate may have a warm process fail at its end, as on a coverage threshold.
func (j *trialJob) failsLate(batches int) bool {
	if batches == 0 || !j.faulty(0.08) {
		return false
	}
	p := Pulse{Project: j.entry.Project, Pipeline: j.entry.Pipeline, Group: j.entry.Group, Job: j.id(), Node: j.node, Batch: batches, FailFast: j.failFast, FailedLate: true}
	c := j.exchange("the news of a late failure", func(ctx context.Context, c *trialCall) { c.prospect, c.err = j.store.Pulse(ctx, p) })
	j.failedLate = c.err == nil
	return true
}

// next repeats a step for as long as it is told to wait, as Feed.ask does.
func (j *trialJob) next(step Step) (*Batch, error) {
	j.mayHaveLeft = step.After >= step.Replays
	witnesses := j.withReportedFailures()
	for {
		sent := step
		c := j.exchange(fmt.Sprint("the step after batch ", step.After), func(ctx context.Context, c *trialCall) {
			c.step = &sent
			c.reply, c.err = j.store.Advance(ctx, sent)
		})
		stopped := errors.Is(c.err, ErrFailedFast)
		if step.Result != nil && j.newest() && (c.err == nil || stopped) {
			j.batches[step.After-1].reported = true
			j.pointed = j.pointed || step.Result.ExitCode != 0
		}
		if stopped {
			j.events[sawStop], j.pointed = true, true
		}
		if c.err == nil && c.reply.Batch != nil {
			j.mayHaveLeft = false
			j.checkFailFast(witnesses)
		}
		if c.err != nil || !c.reply.Wait {
			return c.reply.Batch, c.err
		}
		if step.Result != nil {
			step.Result = &Result{ExitCode: step.Result.ExitCode}
		}
		j.moveClock(float64(1 + j.IntN(12)))
		j.task.wakes = j.turn + j.IntN(80)
		j.live()
	}
}

// selected lists the cases that a batch asks for.
func (p *trial) selected(b *Batch) []Case {
	return slices.DeleteFunc(slices.Clone(p.cases), func(c Case) bool {
		return !slices.Contains(b.Files, c.File) || slices.ContainsFunc(b.Selections, func(s Selection) bool {
			return s.File == c.File && (slices.Contains(s.Except, c.Name) || len(s.Only) > 0 && !slices.Contains(s.Only, c.Name))
		})
	})
}

func (j *trialJob) runBatch(b *trialBatch) *Result {
	r := &Result{Files: map[string]FileResult{}, CaseSeconds: map[string]map[string]float64{}, Partial: b.Narrowed || b.Piece || len(b.Selections) > 0}
	var crashed bool
	for _, file := range b.Files {
		crashed = !j.runFile(b, file, r) || crashed
	}
	if crashed || r.Last && !r.Stopped { // no case accounts for that, so all of the batch remains
		r.Remaining = nil
		for _, file := range b.Files {
			r.Remaining = append(r.Remaining, Selection{File: file})
		}
	}
	if r.Untimed = len(r.Files) == 0; len(r.Remaining) > 0 {
		r.ExitCode = 1
	}
	j.tell("%v has run %v of batch %d: %+v", j, j.passed, b.Number, *r)
	return r
}

// runFile adds a file to the result, and reports whether nothing but cases failed in it.
func (j *trialJob) runFile(b *trialBatch, file string, r *Result) (sound bool) {
	waiting := slices.DeleteFunc(slices.Clone(b.cases), func(c Case) bool { return c.File != file })
	rest, times, seconds := Selection{File: file}, map[string]float64{}, 0.0
	for sound = true; len(waiting) > 0; {
		j.live()
		if len(b.Guesses) > 0 && !j.stopped && len(b.sent) == len(b.gone) && len(waiting)+len(times) > 1 && j.chance(0.3) {
			waiting, r.Partial = j.putBack(b, waiting, r), true
			if len(b.sent) > len(b.gone) {
				sound, r.Last = false, true
				j.failures++
			}
			continue
		}
		if (j.entry.Cut || j.failFast > 0) && j.chance(0.1) {
			j.pulse(b, r, nil, len(waiting) > 1)
		}
		if j.stopped {
			r.Stopped, r.Partial, r.Last = true, true, true
			break
		}
		if j.faulty(j.mortality / 2) { // the framework's process dies
			r.Failures.Count++
			j.failures++
			return false
		}
		c := waiting[0]
		waiting, times[c.Name], seconds, r.Seconds = waiting[1:], j.seconds[c], seconds+j.seconds[c], r.Seconds+j.seconds[c]
		j.checkFirstRun(c)
		if j.passed[c] = !j.flaky[c] || !j.faulty(0.6); !j.passed[c] {
			j.events[sawFailure], rest.Only = true, append(rest.Only, c.Name)
			r.Failures = Failures{Count: r.Failures.Count + 1, First: file}
			if j.failures++; j.failFast > 0 {
				j.pulse(b, r, nil, len(waiting) > 0)
			}
		}
	}
	narrowed := b.Narrowed && slices.ContainsFunc(b.Selections, func(s Selection) bool { return s.File == file && len(s.Only) > 0 })
	if !narrowed && len(waiting) == 0 {
		r.Files[file], r.CaseSeconds[file] = FileResult{Seconds: seconds, Failed: len(rest.Only) > 0}, times
	}
	for _, c := range waiting {
		rest.Only = append(rest.Only, c.Name)
	}
	if len(rest.Only) > 0 {
		r.Remaining = append(r.Remaining, rest)
	}
	return sound
}

// putBack makes one or two pieces of some waiting cases, and returns the others. Like the worker, it drops them even if it hears no answer.
func (j *trialJob) putBack(b *trialBatch, waiting []Case, r *Result) (kept []Case) {
	pieces := make([]Piece, 1+j.IntN(2))
	certain := j.IntN(len(waiting))
	for i, c := range waiting {
		if i != certain && j.chance(0.4) {
			kept = append(kept, c)
			continue
		}
		b.sent = append(b.sent, c)
		piece := &pieces[j.IntN(len(pieces))]
		// The fraction keeps any two pieces from being equally long, which would leave their order to Postgres.
		*piece = Piece{Serial: len(b.sent), File: c.File, Cases: append(piece.Cases, c.Name), Seconds: piece.Seconds + j.seconds[c] + j.Float64()}
	}
	if j.pulse(b, r, slices.DeleteFunc(pieces, func(p Piece) bool { return p.Serial == 0 }), len(kept) > 0) {
		b.gone, j.events[sawCut] = slices.Clone(b.sent), true
		if b.Piece {
			j.events[sawRecut] = true
		}
	}
	return kept
}

func (j *trialJob) pulse(b *trialBatch, r *Result, pieces []Piece, mayCut bool) (heard bool) {
	p := Pulse{
		Project: j.entry.Project, Pipeline: j.entry.Pipeline, Group: j.entry.Group, Job: j.id(), Node: j.node, Batch: b.Number,
		Held: b.Expected, MayCut: mayCut && len(b.Guesses) > 0, Pieces: pieces, FailFast: j.failFast, Failures: r.Failures,
	}
	c := j.exchange(fmt.Sprintf("a pulse of batch %d with the pieces %v", b.Number, pieces), func(ctx context.Context, c *trialCall) {
		c.prospect, c.err = j.store.Pulse(ctx, p)
	})
	if c.err == nil {
		j.stopped = c.prospect.Stop != ""
	}
	return c.err == nil
}
