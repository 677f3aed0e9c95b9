package balance

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

type sample struct {
	file      int64
	seconds   float64
	blob      int64
	onlyIfNew bool // it is doubtful, and counts only if the file has no history
}

// learn queues the statement that folds samples into the moving averages.
//
// The first is taken at face
// value. A later one moves the average 30% of the way, and counts as at most
// twice and at least half of it, so one outlier can't wreck it. Two in a row
// past the same limit are a real change, and the nearer becomes the average.
func learn(statements *pgx.Batch, timings int64, samples []sample) {
	if len(samples) == 0 {
		return
	}
	var files, blobs []int64
	var seconds []float64
	var onlyIfNew []bool
	for _, s := range samples {
		files, blobs, seconds, onlyIfNew = append(files, s.file), append(blobs, s.blob), append(seconds, s.seconds), append(onlyIfNew, s.onlyIfNew)
	}
	statements.Queue(`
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
}

// learnQuickly is for a node that waits for its next batch: it waits neither for the disk nor long for a lock.
func learnQuickly(ctx context.Context, conn *pgx.Conn, timings int64, samples []sample) error {
	if len(samples) == 0 {
		return nil
	}
	var statements pgx.Batch
	statements.Queue("SELECT " + asyncCommit + ", set_config('lock_timeout', '1s', true)")
	learn(&statements, timings, samples)
	return send(ctx, conn, &statements)
}

func learnIn(ctx context.Context, tx pgx.Tx, timings int64, samples []sample) error {
	var statements pgx.Batch
	learn(&statements, timings, samples)
	return tx.SendBatch(ctx, &statements).Close()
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
			return learnIn(ctx, tx, timings, samples)
		})
	})
}

// Export returns the learned seconds by path.
func (s *Store) Export(ctx context.Context, project int64, key string) (map[string]float64, error) {
	timings := map[string]float64{}
	return timings, s.once(ctx, ifTablesExist(func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			SELECT f.path, t.seconds FROM test_balancing_timings t
			JOIN test_balancing_job_groups g ON g.id = t.job_group_id
			JOIN test_balancing_files f ON f.id = t.file_id
			WHERE g.project_id = $1 AND g.name = $2`, project, key)
		var path string
		var seconds float64
		_, err := pgx.ForEachRow(rows, []any{&path, &seconds}, func() error { timings[path] = seconds; return nil })
		return err
	}))
}
