package balance

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/internal/run"
)

// resume narrows a replayed batch to what didn't pass in the last attempt that finished it.
// If all of it passed, it records that for this attempt too, and leaves the batch with no files.
//
// An attempt that was green, or failed with nothing to point at, voids all results up to its own.
// They stay void however many retries then die before they have replayed the batch.
func (c *call) resume(ctx context.Context, conn *pgx.Conn, b *run.Batch) error {
	var passed bool
	var remaining []run.Selection
	err := conn.QueryRow(ctx, `
		WITH earlier AS (
			SELECT exit_code, no_cases, remaining FROM test_balancing_batches
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id >= $5 AND job_id < $4 AND took IS NOT NULL ORDER BY job_id DESC LIMIT 1
		), carried AS (
			UPDATE test_balancing_batches b SET carried_over = true, took = 0, expected = 0, exit_code = 0, no_cases = earlier.no_cases FROM earlier
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id = $4 AND earlier.exit_code = 0
		)
		SELECT coalesce(exit_code = 0, false), remaining FROM earlier`, c.run.id, c.Node, b.Number, c.Job, c.resumeFrom).Scan(&passed, &remaining)
	switch {
	case errors.Is(err, pgx.ErrNoRows): // no attempt has finished it
		return nil
	case err != nil:
		return err
	case passed:
		*b = run.Batch{Number: b.Number, Replay: true, Narrowed: true}
	case len(remaining) > 0:
		b.Narrow(remaining)
	}
	return nil
}

// remainingJSON is what didn't pass of the batch, as it is stored. JSON's null stands for the whole batch.
func (c *call) remainingJSON() string {
	remaining := c.Result.Remaining()
	unstorable := func(s run.Selection) bool {
		return slices.ContainsFunc(slices.Concat([]string{s.File}, s.Only, s.Also), func(name string) bool { return !run.Storable(name) })
	}
	if !c.run.accounted || slices.ContainsFunc(remaining, unstorable) {
		remaining = nil
	}
	text, _ := json.Marshal(remaining) // strings always marshal
	return string(text)
}
