package balance

import (
	"context"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/schema"
)

// reader reads one snapshot of a database of any schema version. It never migrates:
// a newer binary that only looks at a database must not upgrade it.
type reader struct {
	conn   *pgx.Conn
	status schema.Status
}

// reading does nothing in an empty database.
func reading(do func(context.Context, reader) error) operation {
	return func(ctx context.Context, conn *pgx.Conn) error {
		status, err := schema.Check(ctx, conn)
		if err != nil || status.Have == 0 {
			return err
		}
		const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0"
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return do(ctx, reader{conn, status}) })
	}
}

// query describes its statement first, which is safe with PgBouncer inside a transaction, so that rows come in binary.
func (r reader) query(ctx context.Context, sql string, args ...any) pgx.Rows {
	rows, _ := r.conn.Query(ctx, r.status.AsIfMigrated(sql), append([]any{pgx.QueryExecModeDescribeExec}, args...)...) // the rows repeat any error
	return rows
}

// structs reads each row's columns into the fields of a T, in order.
func structs[T any](rows pgx.Rows) ([]T, error) {
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// Page is a part of a list. A Search keeps the entries that contain it, in any letter case.
type Page struct {
	Search        string
	Offset, Limit int // a Limit of 0 means all
}

// pageSQL takes a Page's Offset and Limit as $1 and $2.
const pageSQL = " OFFSET $1 LIMIT nullif($2, 0)"

// contains is SQL that is true if the text contains a Page's Search, which is $3.
func contains(text string) string {
	return "($3 = '' OR strpos(lower(" + text + "), lower($3)) > 0 OR strpos(" + text + ", $3) > 0)" // lower knows only ASCII in some collations
}

// args puts the page's three arguments before a query's own.
func (p Page) args(own ...any) []any {
	return append([]any{p.Offset, p.Limit, shorten(p.Search, MaxName)}, own...)
}
