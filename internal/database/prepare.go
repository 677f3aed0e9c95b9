package database

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// keepsStatements is the key that marks a connection on which statements are prepared.
const keepsStatements = "ptb.keepsStatements"

// markIfDirect marks a lasting connection that leads straight to Postgres.
//
// A pooler such as PgBouncer may give each transaction another session, which lacks
// the statements that were prepared in the last. It shows itself by greeting
// the client with a process id of its own invention, not that of the session.
func markIfDirect(ctx context.Context, conn *pgx.Conn) error {
	var session int64
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&session); err != nil {
		return fmt.Errorf("%w: %w", errDisconnected, err)
	}
	if session == int64(conn.PgConn().PID()) {
		conn.PgConn().CustomData()[keepsStatements] = true
	}
	return nil
}

// UseIndexes is SQL that keeps the planner from scanning and sorting a run for each file, as it would because a run is younger than the table's statistics.
const UseIndexes = "set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)"

// keepPlansSQL has one plan serve all runs. That plan must use indexes, since it may have been made while the tables were small.
const keepPlansSQL = "SELECT set_config('plan_cache_mode', 'force_generic_plan', true), " + UseIndexes

func isDirect(conn *pgx.Conn) bool { return conn.PgConn().CustomData()[keepsStatements] != nil }

// Send runs statements as one transaction, in one round trip. On a marked
// connection Postgres parses and plans each of them only the first time.
func Send(ctx context.Context, conn *pgx.Conn, statements *pgx.Batch) error {
	if isDirect(conn) {
		statements.QueuedQueries = slices.Insert(statements.QueuedQueries, 0, &pgx.QueuedQuery{SQL: keepPlansSQL})
		for _, statement := range statements.QueuedQueries {
			// pgx remembers a statement whose name is its text, and then uses it in place of that text.
			if _, err := conn.Prepare(ctx, statement.SQL, statement.SQL); err != nil {
				return err
			}
		}
	}
	return conn.SendBatch(ctx, statements).Close()
}
