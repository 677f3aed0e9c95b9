package history

import (
	"context"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/internal/database"
)

// Activity sums up the runs of pipelines created in the last day.
type Activity struct {
	Runs, UnfinishedRuns, PendingFiles int64
	Batches, FailedBatches, Replays    int64
	BusySeconds, ExpectedSeconds       float64 // of the batches that have ended
	Bytes                              int64   // of all ptb's tables
	MaintainedAt                       float64 // Unix time; 0 for never
}

// Activity reads the figures.
func (s *Store) Activity(ctx context.Context) (a Activity, err error) {
	err = s.db.Read(ctx, func(ctx context.Context, r database.Reader) error {
		rows := r.Query(ctx, `
			WITH runs AS (
				SELECT id, nodes > n.gone AS unfinished, files - n.claimed AS pending
				FROM test_balancing_runs r, LATERAL (
					SELECT count(*) FILTER (WHERE has_left) AS gone, coalesce(sum(claimed_files), 0) AS claimed
					FROM test_balancing_nodes WHERE run_id = r.id) n
				WHERE pipeline_created_at > now() - interval '1 day'
			)
			SELECT r.*, b.*,
				(SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
					WHERE relkind = 'r' AND relname LIKE 'test\_balancing\_%' AND pg_table_is_visible(oid)),
				(SELECT coalesce(date_part('epoch', done_at), 0) FROM test_balancing_maintenance)
			FROM (
				SELECT count(*), count(*) FILTER (WHERE unfinished), coalesce(sum(pending), 0)::bigint FROM runs
			) r, (
				SELECT count(*), count(*) FILTER (WHERE exit_code <> 0), count(*) - count(DISTINCT (run_id, node_index, number)),
					coalesce(sum(took), 0), coalesce(sum(expected) FILTER (WHERE took IS NOT NULL), 0)
				FROM test_balancing_batches WHERE run_id IN (SELECT id FROM runs)
			) b`)
		a, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[Activity])
		return err
	})
	return a, err
}
