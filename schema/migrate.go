// Package schema owns the shape of ptb's tables in Postgres: migrations, daily
// partitions and retention.
//
// Nothing here keeps state in a session, so all of it works through PgBouncer
// in transaction mode, and any number of processes may call it at once.
package schema

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Migrations are numbered from 1, and a released one never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

const (
	// ddlLock makes concurrent migrations and new partitions take turns.
	ddlLock        = "SELECT pg_advisory_xact_lock(hashtext('ptb schema'))"
	oldestPostgres = 150000
	undefinedTable = "42P01"
)

// readCommitted overrides the server's default: a statement that follows a lock must see what its last holder wrote.
var readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

// ErrNewer means that a later version has migrated the database.
var ErrNewer = errors.New("it is too old; upgrade ptb on this host")

// Status compares a database's schema with this binary's.
type Status struct {
	Have int // 0 for an empty database
	Want int
}

// Check reads the schema's version, and fails if this binary is too old to use it.
func Check(ctx context.Context, conn *pgx.Conn) (Status, error) {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return Status{}, err
	}
	status := Status{Want: len(files)}
	var server int
	if err := conn.QueryRow(ctx, "SELECT current_setting('server_version_num')::int").Scan(&server); err != nil {
		return status, err
	}
	if server < oldestPostgres {
		return status, fmt.Errorf("the server is PostgreSQL %d; ptb needs 15 or newer", server/10000)
	}
	err = conn.QueryRow(ctx, "SELECT version FROM test_balancing_schema").Scan(&status.Have)
	if err != nil && !hasCode(err, undefinedTable) {
		return status, fmt.Errorf("reading the schema's version: %w", err)
	}
	if status.Have > status.Want {
		return status, fmt.Errorf("the database has schema %d and this ptb has %d, so %w", status.Have, status.Want, ErrNewer)
	}
	return status, nil
}

// Migrate brings the schema up to date in one transaction, and returns how it found it.
func Migrate(ctx context.Context, conn *pgx.Conn) (Status, error) {
	status, err := Check(ctx, conn)
	if err != nil || status.Have == status.Want {
		return status, err
	}
	if err := pgx.BeginTxFunc(ctx, conn, readCommitted, func(tx pgx.Tx) error { return apply(ctx, tx) }); err != nil {
		return status, fmt.Errorf("migrating the schema: %w", err)
	}
	return status, nil
}

func apply(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, ddlLock+`;
		CREATE TABLE IF NOT EXISTS test_balancing_schema AS SELECT 0 AS version, 1 AS oldest_reader`); err != nil {
		return err
	}
	var have int
	if err := tx.QueryRow(ctx, "SELECT version FROM test_balancing_schema").Scan(&have); err != nil {
		return err
	}
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	for _, file := range files[min(have, len(files)):] {
		sql, err := migrations.ReadFile("migrations/" + file.Name())
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, string(sql)+"UPDATE test_balancing_schema SET version = version + 1"); err != nil {
			return fmt.Errorf("%s: %w", strings.TrimSuffix(file.Name(), ".sql"), err)
		}
	}
	return nil
}

func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}
