package history

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer ts.StopShared()
	m.Run()
}

// reads makes each kind of read, and returns their errors.
func reads(ctx context.Context, db *database.DB) []error {
	s, queue := New(db), &balance.Store{DB: db}
	_, history := s.History(ctx, 1)
	_, activity := s.Activity(ctx)
	_, flaky := s.Flaky(ctx, 1, "", Page{})
	_, export := queue.Export(ctx, 1, "rspec")
	_, standings := queue.For(run.Caller{Project: 1, Pipeline: 1}).Standings(ctx)
	return []error{history, activity, flaky, export, standings}
}

func TestReadsNeverMigrateAndSayWhatToUpgrade(t *testing.T) {
	server := ts.Plain.Database(t)
	db := ts.Must(database.Open(server.URL, 0))(t)
	defer db.Close()
	ts.Check(t, errors.Join(reads(t.Context(), db)...))
	if tables := server.Count(t, "SELECT count(*) FROM pg_class WHERE relname LIKE 'test_balancing%'"); tables > 0 {
		t.Errorf("reading made %d tables and indexes", tables)
	}
	ts.Must(db.Migrate(t.Context()))(t)
	for version, words := range map[int]string{5: "run `ptb migrate`", 99: "upgrade ptb on this host"} {
		server.Exec(t, fmt.Sprint("UPDATE test_balancing_schema SET version = ", version))
		for i, err := range reads(t.Context(), db) {
			if err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("on schema %d, read %d gives %v", version, i, err)
			}
		}
	}
}
