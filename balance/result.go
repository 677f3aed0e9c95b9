package balance

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Result is how a batch went. It may come from the job, so none of it is trusted.
type Result struct {
	ExitCode int
	Seconds  float64
	Files    map[string]FileResult // those that a report named
	// BadReport says that a report was missing, cut off or about other files.
	// The batch's wall time then teaches only files that have no history.
	BadReport bool
	// Blobs are the files' fingerprints, as in policy.File. With them, history follows a file that is renamed.
	Blobs map[string]int64
}

// FileResult is what a report says of a file.
type FileResult struct {
	Seconds float64
	Failed  bool
}

// longest caps a measurement at a week.
const longest = 7 * 24 * 3600

func plausible(seconds float64) float64 {
	if seconds > 1e-6 { // false for NaN too
		return min(seconds, longest)
	}
	return 0
}

// asyncCommit spares a commit the wait for the disk. The claim or the leaving
// that follows it does wait, and that covers every earlier commit too.
const asyncCommit = "set_config('synchronous_commit', 'off', true)"

// save records the step's result, and then learns from it. These are two
// transactions, so that a failure to learn can't lose the result.
func (c *call) save(ctx context.Context, conn *pgx.Conn) error {
	startup := c.claim().Startup
	c.count(*c.Result)

	var statements pgx.Batch
	var first bool
	var files []assigned
	statements.Queue("SELECT " + asyncCommit + ", " + useIndexes)
	statements.Queue(`
		WITH batch AS (
			UPDATE test_balancing_batches SET took = $5, exit_code = $6
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id = $4 AND took IS NULL RETURNING 1
		), node AS (
			UPDATE test_balancing_nodes SET running_work = 0, record = $7
			WHERE run_id = $1 AND node_index = $2 AND job_id = $4 AND EXISTS (TABLE batch)
		)
		SELECT EXISTS (TABLE batch)`,
		c.run.id, c.Node, c.After, c.Job, plausible(c.Result.Seconds), c.Result.ExitCode&0xff, encodeRecord(c.Nodes[c.Node-1].Record, c.mine().fastFailures),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&first) })
	statements.Queue(`
		SELECT (SELECT path FROM test_balancing_files WHERE id = file_id), file_id, duration FROM `+c.run.partition+`
		WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index = $3 AND batch = $4`, c.run.pipeline, c.run.group, c.Node, c.After,
	).Query(func(rows pgx.Rows) error {
		var f assigned
		_, err := pgx.ForEachRow(rows, []any{&f.path, &f.id, &f.guess}, func() error { files = append(files, f); return nil })
		return err
	})
	if err := send(ctx, conn, &statements); err != nil {
		return err
	}
	if !first { // a copy of this step has just done all this
		return c.read(ctx, conn)
	}
	if err := learnQuickly(ctx, conn, c.timings, c.Result.samples(files, startup)); err != nil {
		c.reply.Warning = fmt.Errorf("saving the timings of batch %d: %w", c.After, err)
	}
	return nil
}

// count adds a result to the node's record.
func (c *call) count(r Result) {
	took, reported, passed := plausible(r.Seconds), 0.0, r.ExitCode == 0
	for _, f := range r.Files {
		reported += plausible(f.Seconds)
		passed = passed || !f.Failed
	}
	tooFast := took < c.expected(c.claim(), c.last.work)/5
	node := &c.Nodes[c.Node-1]
	node.Running = 0
	if !passed && tooFast {
		c.mine().fastFailures++
		return
	}
	c.mine().fastFailures = 0
	if passed || reported > 0 { // a crash says nothing of the node's pace
		node.Add(c.last.work, took, reported)
	}
}

// assigned is a file of a batch.
type assigned struct {
	path  string
	id    int64
	guess float64
}

// samples are the report's times or, if it named no file of a batch that
// passed, the wall time apportioned by the guesses.
func (r Result) samples(files []assigned, startup float64) (samples []sample) {
	took, work := plausible(r.Seconds), 0.0
	for _, f := range files {
		work += f.guess
	}
	net := max(took-startup, took/10)
	for _, f := range files {
		s := sample{file: f.id, blob: r.Blobs[f.path]}
		if reported, named := r.Files[f.path]; named {
			s.seconds, s.onlyIfNew = plausible(reported.Seconds), reported.Failed
		} else if len(r.Files) == 0 && r.ExitCode == 0 {
			s.seconds, s.onlyIfNew = net*f.guess/work, r.BadReport
		} else {
			continue
		}
		samples = append(samples, s)
	}
	return samples
}
