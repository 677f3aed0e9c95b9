package balance

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestAPoolPreparesStatementsUnlessAPoolerIsBetween(t *testing.T) {
	ts.EachBackend(t, func(t *testing.T, backend ts.Backend) {
		g := newGroup(t, backend.Database(t), run.Queue, 6, 300)
		g.store.DB = ts.Must(database.OpenPool(g.db.URL+"&pool_max_conns=1", time.Minute))(t)
		defer g.store.DB.Close()
		g.expectEachFileOnce(g.drainAll()...)

		// A migration by another host must not break the statements that are prepared.
		g.db.Exec(t, "ALTER TABLE test_balancing_nodes ADD COLUMN later int")
		g.attempt.Pipeline = lastID.Add(1)
		n := g.join(1)
		had := g.run(n)
		g.expectEachFileOnce(append(g.drain(n), had)...)
		ts.Check(t, n.warning)

		var prepared int
		ts.Check(t, g.store.DB.Once(t.Context(), func(ctx context.Context, conn *pgx.Conn) error {
			return conn.QueryRow(ctx, "SELECT count(*) FROM pg_prepared_statements").Scan(&prepared)
		}))
		if (prepared == 0) != (backend == ts.Pooled) {
			t.Errorf("%d statements are prepared", prepared)
		}
	})
}
