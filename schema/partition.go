package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	day = 24 * time.Hour

	// Retention is how long after its creation a pipeline can run or be replayed.
	Retention = 30 * day

	partitionLayout = "20060102"
	partitionPrefix = "test_balancing_assignments_"
)

// Partition names the table that holds the assignments of a pipeline created
// at the given time. A query that names it neither plans nor locks the others.
func Partition(created time.Time) string {
	return partitionPrefix + created.UTC().Format(partitionLayout)
}

// EnsurePartition makes that table if it is missing, and reports whether it did.
func EnsurePartition(ctx context.Context, conn *pgx.Conn, created time.Time) (made bool, err error) {
	const exists = "SELECT EXISTS (SELECT FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid))"
	name, from := Partition(created), created.UTC().Truncate(day)
	var found bool
	if err := conn.QueryRow(ctx, exists, name).Scan(&found); err != nil || found {
		return false, err
	}
	err = pgx.BeginTxFunc(ctx, conn, readCommitted, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, ddlLock); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, exists, name).Scan(&found); err != nil || found {
			return err
		}
		// CREATE ... PARTITION OF would lock out every claim; ATTACH doesn't. Each row is
		// updated once, so vacuum must come early for new rows to reuse the dead ones' space.
		_, err := tx.Exec(ctx, fmt.Sprintf(`
			CREATE TABLE %[1]s (LIKE test_balancing_assignments)
				WITH (autovacuum_vacuum_scale_factor = 0.02);
			ALTER TABLE test_balancing_assignments ATTACH PARTITION %[1]s FOR VALUES FROM ('%s') TO ('%s')`,
			name, from.Format(time.RFC3339), from.Add(day).Format(time.RFC3339)))
		return err
	})
	if err != nil {
		return false, fmt.Errorf("making partition %s: %w", name, err)
	}
	return !found, nil
}

// dropPartitions drops those whose whole day lies before the cutoff. A plain
// DROP would lock the parent, so each is detached concurrently first. One that
// an interrupted call left halfway is finished.
func dropPartitions(ctx context.Context, conn *pgx.Conn, cutoff time.Time) (dropped int, err error) {
	type partition struct {
		Name                string
		Attached, Detaching bool
	}
	rows, _ := conn.Query(ctx, `
		SELECT relname, relispartition, coalesce(inhdetachpending, false)
		FROM pg_class LEFT JOIN pg_inherits ON inhrelid = oid
		WHERE relkind = 'r' AND relname ~ ('^' || $1 || '[0-9]{8}$') AND relname < $2 AND pg_table_is_visible(oid)
		ORDER BY 3 DESC, 1`, partitionPrefix, Partition(cutoff))
	expired, err := pgx.CollectRows(rows, pgx.RowToStructByPos[partition])
	if err != nil {
		return 0, err
	}
	for _, p := range expired {
		how := " CONCURRENTLY"
		if p.Detaching {
			how = " FINALIZE"
		}
		if p.Attached {
			_, err = conn.Exec(ctx, "ALTER TABLE test_balancing_assignments DETACH PARTITION "+p.Name+how)
		}
		if err == nil {
			_, err = conn.Exec(ctx, "DROP TABLE "+p.Name)
		}
		const notInPrerequisiteState = "55000"
		if hasCode(err, undefinedTable) || hasCode(err, notInPrerequisiteState) {
			return dropped, nil // another process is at the same work
		}
		if err != nil {
			return dropped, fmt.Errorf("dropping partition %s: %w", p.Name, err)
		}
		dropped++
	}
	return dropped, nil
}
