package balance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Result is how a batch went. It may come from the job, so none of it is trusted.
type Result struct {
	ExitCode int
	Seconds  float64
	Files    map[string]FileResult // those that a report named
	// Boot is what a warm process took to start. It is paid once, so it isn't in Seconds, which batches are planned by.
	Boot float64
	// Retrying is the seconds spent on running failed cases again. They aren't in Seconds either.
	Retrying float64
	// Partial says that only a part of the batch's files ran here, so that its time says nothing of the node's pace.
	Partial bool
	// Failures counts towards failing fast. A failed batch counts as one at least, unless it is Stopped.
	Failures Failures
	// Stopped says that failing fast has cut the batch short.
	Stopped bool
	// Cases are those that are worth remembering.
	Cases []CaseResult
	// Remaining is what didn't pass of a batch that failed. If it is empty, that is the whole batch.
	Remaining []Selection
	// CaseSeconds has the times of single cases by path, for the files that may be long.
	CaseSeconds map[string]map[string]float64
	// BadReport says that a report was missing, cut off or about other files.
	// The batch's wall time then teaches only files that have no history.
	BadReport bool
	// Untimed says that the framework timed no file, as when all results came from its cache. The wall time then teaches nothing.
	Untimed bool
	// Last says that the node takes no more. It counts only for a batch that failed, whose node is red.
	Last bool
	// NoCases says that its reports were read, and had no test case.
	NoCases bool
	// Blobs are the files' fingerprints, as in policy.File. With them, history follows a file that is renamed.
	Blobs map[string]int64
}

// FileResult is what a report says of a file.
type FileResult = policy.Reported

// longest caps a measurement at a week.
const longest = 7 * 24 * 3600

func plausible(seconds float64) float64 {
	if seconds > 1e-6 { // false for NaN too
		return min(seconds, longest)
	}
	return 0
}

// finished is the result with only plausible numbers in it.
func (r Result) finished() policy.Finished {
	b := policy.Finished{Took: plausible(r.Seconds), Passed: r.ExitCode == 0, Report: make(map[string]FileResult, len(r.Files)), BadReport: r.BadReport}
	for path, f := range r.Files {
		b.Report[path] = FileResult{Seconds: plausible(f.Seconds), Failed: f.Failed}
	}
	return b
}

// asyncCommit spares a commit the wait for the disk. The claim or the leaving
// that follows it does wait, and that covers every earlier commit too.
const asyncCommit = "set_config('synchronous_commit', 'off', true)"

// save records the step's result, and then learns from it. These are two
// transactions, so that a failure to learn can't lose the result.
func (c *call) save(ctx context.Context, conn *pgx.Conn) error {
	batch, overhead := c.Result.finished(), c.claim().Startup+c.Prior.PerFile*float64(c.last.files)
	batch.Accounted = c.run.accounted
	c.count(batch)
	var unreported pgtype.Float8
	if !c.Policy.Warm && !c.Result.Partial { // a warm batch shows nothing of what a start-up costs
		unreported.Float64, unreported.Valid = batch.Unreported(c.last.files)
	}

	remaining, _ := json.Marshal(storable(c.Result.Remaining)) // strings always marshal
	timed, seconds, failed := timesToKeep(batch, c.last.files)

	var statements pgx.Batch
	var first bool
	var files []policy.File
	ids := make(map[string]int64, c.last.files)
	readFiles := func(rows pgx.Rows) error {
		var f policy.File
		var id int64
		_, err := pgx.ForEachRow(rows, []any{&f.Path, &id, &f.Seconds}, func() error {
			files, ids[f.Path] = append(files, f), id
			return nil
		})
		return err
	}
	statements.Queue("SELECT " + asyncCommit + ", " + useIndexes)
	if c.run.cut || c.FailFast > 0 { // a late pulse locks the node before the batch, and the two must not wait for each other
		statements.Queue("SELECT FROM test_balancing_nodes WHERE run_id = $1 AND node_index = $2 FOR UPDATE", c.run.id, c.Node)
	}
	c.queueFailures(&statements, c.Result.failures(c.After))
	statements.Queue(`
		WITH batch AS (
			UPDATE test_balancing_batches SET took = $5, exit_code = $6, no_cases = $8, unreported = $9, remaining = nullif($10, 'null')::jsonb,
				timed_files = $11, timed_seconds = $12, failed_files = $13
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id = $4 AND took IS NULL
				AND EXISTS (SELECT FROM test_balancing_nodes WHERE run_id = $1 AND node_index = $2 AND job_id = $4 FOR UPDATE)
			RETURNING 1
		), node AS (
			UPDATE test_balancing_nodes SET running_work = 0, record = $7, held_until = NULL, may_cut_until = NULL
			WHERE run_id = $1 AND node_index = $2 AND job_id = $4 AND EXISTS (TABLE batch)
		)
		SELECT EXISTS (TABLE batch)`,
		c.run.id, c.Node, c.After, c.Job, batch.Took+plausible(c.Result.Boot)+plausible(c.Result.Retrying), c.Result.ExitCode&0xff, encodeRecord(c.Nodes[c.Node-1].Record, c.mine().fastFailures),
		c.Result.NoCases && batch.Passed, unreported, string(remaining), timed, seconds, failed,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&first) })
	statements.Queue(`
		SELECT (SELECT path FROM test_balancing_files WHERE id = file_id), file_id, duration FROM `+c.run.partition+`
		WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index = $3 AND batch = $4`, c.run.pipeline, c.run.group, c.Node, c.After,
	).Query(readFiles)
	if c.last.files == 0 {
		statements.Queue(`
			SELECT (SELECT path FROM test_balancing_files WHERE id = file_id), file_id, seconds FROM test_balancing_pieces
			WHERE run_id = $1 AND node_index = $2 AND batch = $3`, c.run.id, c.Node, c.After).Query(readFiles)
	}
	if err := send(ctx, conn, &statements); err != nil {
		return err
	}
	if !first { // a copy of this step has just done all this, or a newer attempt has taken over
		return c.read(ctx, conn)
	}
	taught := lesson{timings: c.timings, group: c.run.group, ids: ids, blobs: c.Result.Blobs}
	if !c.Result.Untimed {
		taught.samples = batch.Samples(files, overhead)
	}
	if err := c.learn(ctx, conn, taught); err != nil {
		c.reply.Warning = fmt.Errorf("saving the timings and failures of batch %d: %w", c.After, err)
	}
	return nil
}

func (c *call) learn(ctx context.Context, conn *pgx.Conn, taught lesson) error {
	if c.run.cut && len(taught.samples) > 0 {
		if err := c.learnFromCuts(ctx, conn, &taught); err != nil {
			return err
		}
	} else if err := c.keepCasesOfGiants(ctx, conn, taught); err != nil {
		return err
	}
	if err := taught.learnQuickly(ctx, conn); err != nil {
		return err
	}
	return c.remember(ctx, conn, taught.ids)
}

// failures is what the batch of the given number counts towards failing fast.
func (r Result) failures(number int) Failures {
	switch {
	case r.ExitCode == 0:
		return Failures{}
	case r.Failures.Count > 0 || r.Stopped:
		return r.Failures
	}
	return Failures{Count: 1, First: fmt.Sprint("its batch ", number)}
}

// count adds a result to the node's record.
func (c *call) count(b policy.Finished) {
	took, reported, passed := b.Took, 0.0, b.Passed
	for _, f := range b.Report {
		reported += f.Seconds
		passed = passed || !f.Failed
	}
	tooFast := took < c.expected(c.claim(), c.last.work)/5
	node, failed := &c.Nodes[c.Node-1], &c.mine().fastFailures
	node.Running, node.Boot = 0, cmp.Or(plausible(c.Result.Boot), node.Boot)
	node.Note(c.Policy.Warm, took, reported)
	if c.Result.Partial {
		return
	}
	if !passed && tooFast {
		*failed = streak{batches: failed.batches + 1, files: failed.files + c.last.files, work: failed.work + c.last.work}
		return
	}
	*failed = streak{}
	if passed || reported > 0 { // a crash says nothing of the node's pace
		node.Add(c.last.work, took, c.Prior.Explained(reported, c.last.files))
	}
}
