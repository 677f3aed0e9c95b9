package database

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/internal/run"
	"gitlab.com/ptb-ci/ptb/schema"
)

// Reader reads one snapshot of the database.
type Reader struct{ Conn *pgx.Conn }

// ErrOldSchema means that the database has to be migrated before this binary can read it.
var ErrOldSchema = run.Errorf(run.Forbidden, "the database's schema is older than this ptb; its admin must run `ptb migrate`")

// Reading makes an operation of a read, which does nothing in an empty database.
// It never migrates, since a newer binary that only looks at a database must not lock the older ones out.
func Reading(do func(context.Context, Reader) error) Operation {
	return func(ctx context.Context, conn *pgx.Conn) error {
		switch status, err := schema.Check(ctx, conn); {
		case err != nil, status.Have == 0:
			return err
		case status.Have < status.Want:
			return ErrOldSchema
		}
		const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0"
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return do(ctx, Reader{conn}) })
	}
}

// Read makes one try at a read.
func (db *DB) Read(ctx context.Context, do func(context.Context, Reader) error) error {
	return db.Once(ctx, Reading(do))
}

// Query describes its statement first, which is safe with PgBouncer inside a transaction, so that rows come in binary.
func (r Reader) Query(ctx context.Context, sql string, args ...any) pgx.Rows {
	rows, _ := r.Conn.Query(ctx, sql, append([]any{pgx.QueryExecModeDescribeExec}, args...)...) // the rows repeat any error
	return rows
}

// Structs reads each row's columns into the fields of a T, in order.
func Structs[T any](rows pgx.Rows) ([]T, error) {
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// Text makes any text fit for the database, in at most the given bytes.
func Text(text string, bytes int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), bytes)], "\x00", ""), "")
}
