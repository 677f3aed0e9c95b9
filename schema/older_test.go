package schema

import (
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// A read on any older schema must see the rows that it would see after the migration.
func TestReadsSeeOlderSchemasAsIfMigrated(t *testing.T) {
	t.Parallel()
	files := ts.Must(migrations.ReadDir("migrations"))(t)
	db := ts.Plain.Database(t)
	seen := func(version int, table string) string {
		return ts.Must(ts.Value[string](db.Direct, Status{Have: version}.AsIfMigrated("WITH own AS (TABLE test_balancing_"+table+") SELECT coalesce(jsonb_agg(own), '[]')::text FROM own")))(t)
	}
	for version := 1; version < len(files); version++ {
		db.Exec(t, string(ts.Must(migrations.ReadFile("migrations/"+files[version-1].Name()))(t)))
		if version == 1 {
			db.Exec(t, `
				INSERT INTO test_balancing_runs (pipeline_id, job_group_id, pipeline_created_at, mode, nodes, files, list_digest) VALUES (1, 1, now(), 'split', 1, 1, '');
				INSERT INTO test_balancing_nodes (run_id, node_index, job_id) VALUES (1, 1, 1);
				INSERT INTO test_balancing_batches (run_id, node_index, number, job_id, files, work, expected) VALUES (1, 1, 1, 1, 1, 1, 1);
				INSERT INTO test_balancing_timings (job_group_id, file_id, seconds, last_seconds) VALUES (1, 1, 1, 1)`)
		}
		for _, added := range additions {
			rows := seen(version, added.table)
			t.Cleanup(func() {
				if db.Count(t, "SELECT (jsonb_agg(t) @> $json$"+rows+"$json$ OR $json$"+rows+"$json$ = '[]')::int FROM test_balancing_"+added.table+" t") != 1 {
					t.Errorf("in schema %d, %s was read as %s", version, added.table, rows)
				}
			})
		}
	}
	db.Exec(t, string(ts.Must(migrations.ReadFile("migrations/"+files[len(files)-1].Name()))(t)))
}
