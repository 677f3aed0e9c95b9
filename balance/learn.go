package balance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Result is how a batch went. It may come from the job, so none of it is trusted.
type Result struct {
	ExitCode int
	Seconds  float64
	Files    map[string]FileResult // those that a report named
	// BadReport says that a report was missing, cut off or about other files.
	// The batch's wall time then teaches only files that have no history.
	BadReport bool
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

// Finish notes the result of the latest batch. The next call of Next saves it.
func (n *Node) Finish(r Result) {
	r.Seconds = plausible(r.Seconds)
	n.unsaved = &r

	var reported float64
	passed := r.ExitCode == 0
	for _, path := range n.batch.Files {
		if f, named := r.Files[path]; named {
			reported, passed = reported+plausible(f.Seconds), passed || !f.Failed
		}
	}
	if !passed && r.Seconds < n.batch.Expected/5 {
		n.fastFailures++
		return
	}
	n.fastFailures = 0
	if passed || reported > 0 { // a crash says nothing of the node's pace
		n.record.Add(n.batch.work, r.Seconds, reported)
	}
}

// save writes the unsaved result. It may be repeated, and learns only once.
func (n *Node) save(ctx context.Context, conn *pgx.Conn) error {
	if n.unsaved == nil {
		return nil
	}
	err := inTransaction(ctx, conn, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `
			WITH node AS (
				UPDATE test_balancing_nodes SET running_work = 0, record = $7
				WHERE run_id = $1 AND node_index = $2 AND job_id = $4
			)
			UPDATE test_balancing_batches SET took = $5, exit_code = $6
			WHERE run_id = $1 AND node_index = $2 AND number = $3 AND job_id = $4 AND took IS NULL`,
			n.run.id, n.attempt.Node, n.batch.Number, n.attempt.Job, n.unsaved.Seconds, n.unsaved.ExitCode&0xff, encodeRecord(n.record))
		if err != nil || tag.RowsAffected() == 0 {
			return err
		}
		// The claim that follows waits for the disk, and that covers this commit too.
		if _, err := tx.Exec(ctx, "SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '1s'"); err != nil {
			return err
		}
		return learn(ctx, tx, n.timings, n.samples(*n.unsaved))
	})
	if err != nil && conn.IsClosed() {
		return err
	}
	if err != nil {
		n.warning = fmt.Errorf("saving the timings of batch %d: %w", n.batch.Number, err)
	}
	n.unsaved = nil
	return nil
}

type sample struct {
	file      int64
	seconds   float64
	blob      int64
	onlyIfNew bool // it is doubtful, and counts only if the file has no history
}

// samples are the report's times or, if it named no file of a batch that
// passed, the wall time apportioned by the guesses.
func (n *Node) samples(r Result) (samples []sample) {
	b := n.batch
	net := max(r.Seconds-b.startup, r.Seconds/10)
	for i, path := range b.Files {
		s := sample{file: b.ids[i]}
		if at, found := slices.BinarySearchFunc(n.attempt.Files, path, func(f policy.File, path string) int { return strings.Compare(f.Path, path) }); found {
			s.blob = n.attempt.Files[at].Blob
		}
		if f, named := r.Files[path]; named {
			s.seconds, s.onlyIfNew = plausible(f.Seconds), f.Failed
		} else if len(r.Files) == 0 && r.ExitCode == 0 {
			s.seconds, s.onlyIfNew = net*b.guesses[i]/b.work, r.BadReport
		} else {
			continue
		}
		samples = append(samples, s)
	}
	return samples
}

// learn folds samples into the moving averages. The first is taken at face
// value. A later one moves the average 30% of the way, and counts as at most
// twice and at least half of it, so one outlier can't wreck it. Two in a row
// past the same limit are a real change, and the nearer becomes the average.
func learn(ctx context.Context, tx pgx.Tx, timings int64, samples []sample) error {
	if len(samples) == 0 {
		return nil
	}
	var files, blobs []int64
	var seconds []float64
	var onlyIfNew []bool
	for _, s := range samples {
		files, blobs, seconds, onlyIfNew = append(files, s.file), append(blobs, s.blob), append(seconds, s.seconds), append(onlyIfNew, s.onlyIfNew)
	}
	_, err := tx.Exec(ctx, `
		INSERT INTO test_balancing_timings AS t (job_group_id, file_id, seconds, last_seconds, blob)
		SELECT $1, s.file_id, s.seconds, s.seconds, s.blob
		FROM unnest($2::bigint[], $3::float8[], $4::bigint[], $5::bool[]) AS s (file_id, seconds, blob, only_if_new)
		WHERE NOT (only_if_new AND EXISTS (SELECT FROM test_balancing_timings WHERE job_group_id = $1 AND file_id = s.file_id))
		ORDER BY s.file_id
		ON CONFLICT (job_group_id, file_id) DO UPDATE SET
			seconds = CASE
				WHEN least(t.last_seconds, excluded.seconds) > 2 * t.seconds THEN least(t.last_seconds, excluded.seconds)
				WHEN greatest(t.last_seconds, excluded.seconds) < t.seconds / 2 THEN greatest(t.last_seconds, excluded.seconds)
				ELSE 0.7 * t.seconds + 0.3 * least(greatest(excluded.seconds, t.seconds / 2), 2 * t.seconds)
			END,
			last_seconds = excluded.seconds,
			blob = coalesce(nullif(excluded.blob, 0), t.blob),
			updated_at = now()`, timings, files, seconds, blobs, onlyIfNew)
	return err
}

// Import learns from seconds by path, as it would from a job's report.
func (s *Store) Import(ctx context.Context, project int64, key string, files map[string]FileResult) error {
	return s.migrated(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		timings, err := internGroup(ctx, conn, project, key)
		if err != nil {
			return err
		}
		return inTransaction(ctx, conn, func(tx pgx.Tx) error {
			ids := make(map[string]int64, len(files))
			if err := internPaths(ctx, tx, slices.Collect(maps.Keys(files)), ids); err != nil {
				return err
			}
			samples := make([]sample, 0, len(files))
			for path, f := range files {
				samples = append(samples, sample{file: ids[path], seconds: plausible(f.Seconds), onlyIfNew: f.Failed})
			}
			return learn(ctx, tx, timings, samples)
		})
	})
}

// Export returns the learned seconds by path.
func (s *Store) Export(ctx context.Context, project int64, key string) (map[string]float64, error) {
	timings := map[string]float64{}
	return timings, s.migrated(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			SELECT f.path, t.seconds FROM test_balancing_timings t
			JOIN test_balancing_job_groups g ON g.id = t.job_group_id
			JOIN test_balancing_files f ON f.id = t.file_id
			WHERE g.project_id = $1 AND g.name = $2`, project, key)
		var path string
		var seconds float64
		_, err := pgx.ForEachRow(rows, []any{&path, &seconds}, func() error { timings[path] = seconds; return nil })
		return err
	})
}
