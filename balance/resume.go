package balance

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
)

// resume narrows a replayed batch to what didn't pass in the last attempt that finished it.
// If all of it passed, it records that for this attempt too, and leaves the batch with no files.
//
// An attempt that was green, or failed with nothing to point at, voids all results up to its own.
// They stay void however many retries then die before they have replayed the batch.
func (c *call) resume(ctx context.Context, conn *pgx.Conn, b *Batch) error {
	var passed bool
	var remaining []Selection
	err := conn.QueryRow(ctx, `
		WITH earlier AS (
			SELECT exit_code, no_cases, remaining FROM test_balancing_batches
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id >= $5 AND job_id < $4 AND took IS NOT NULL ORDER BY job_id DESC LIMIT 1
		), carried AS (
			UPDATE test_balancing_batches b SET took = 0, expected = 0, exit_code = 0, no_cases = earlier.no_cases FROM earlier
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id = $4 AND earlier.exit_code = 0
		)
		SELECT coalesce(exit_code = 0, false), remaining FROM earlier`, c.run.id, c.Node, b.Number, c.Job, c.resumeFrom).Scan(&passed, &remaining)
	switch {
	case errors.Is(err, pgx.ErrNoRows): // no attempt has finished it
		return nil
	case err != nil:
		return err
	case passed:
		*b = Batch{Number: b.Number, Replay: true, Narrowed: true}
	case len(remaining) > 0:
		b.narrow(remaining)
	}
	return nil
}

// narrow keeps only what remains of a batch. A list that names another batch's file can't be trusted, and changes nothing.
func (b *Batch) narrow(remaining []Selection) {
	var files []string
	var selections []Selection
	for _, s := range remaining {
		if _, found := slices.BinarySearch(b.Files, s.File); !found {
			return
		}
		if i := slices.IndexFunc(b.Selections, func(cut Selection) bool { return cut.File == s.File }); i >= 0 && len(s.Only) == 0 {
			s = b.Selections[i]
		}
		if files = append(files, s.File); len(s.Only)+len(s.Except) > 0 {
			selections = append(selections, s)
		}
	}
	slices.Sort(files)
	if files = slices.Compact(files); len(files) < len(b.Files) || slices.ContainsFunc(remaining, func(s Selection) bool { return len(s.Only) > 0 }) {
		b.Files, b.Selections, b.Guesses, b.Expected, b.Narrowed = files, selections, nil, 0, true
	}
}

// storable is a result's Remaining as it is stored: nil stands for the whole batch.
func storable(remaining []Selection) []Selection {
	for _, s := range remaining {
		if checkNames(slices.Concat([]string{s.File}, s.Only, s.Also, s.Except)...) != nil {
			return nil
		}
	}
	return remaining
}
