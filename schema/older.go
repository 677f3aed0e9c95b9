package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// additions are the columns and tables that migrations have added and that reads use, each column with the value that old rows got.
var additions = []struct {
	version  int
	table    string
	newTable bool
	columns  string
}{
	{2, "batches", false, "false AS no_cases"},
	{2, "nodes", false, "NULL::bigint AS timings_id"},
	{2, "timings", false, "0::float8 AS hidden"},
	{3, "runs", false, "false AS accounted"},
	{4, "runs", false, "false AS cut, NULL::text AS commit_sha, NULL::text AS ref"},
	{4, "nodes", false, "false AS failed_late"},
	{4, "pieces", true, "0::bigint AS run_id, 0 AS from_node, 0 AS from_batch, 0 AS serial, 0::bigint AS file_id, '{}'::text[] AS cases, 0::float8 AS seconds, 0 AS node_index, 0 AS batch"},
	{4, "case_timings", true, "0::bigint AS job_group_id, 0::bigint AS file_id, ''::text AS name, 0::real AS seconds, now() AS updated_at"},
	{4, "failures", true, "0::bigint AS run_id, 0::bigint AS job_id, 0::bigint AS file_id, ''::text AS name, false AS flaky, ''::text AS message, now() AS failed_at"},
	{5, "runs", false, "NULL::text AS project_path, NULL::text AS project_url"},
	{5, "nodes", false, "NULL::timestamptz AS entered_at, NULL::real AS setup, NULL::bigint AS beating_job, NULL::bigint AS ended_job, NULL::text AS ended_as"},
	{5, "batches", false, "NULL::timestamptz AS heard_at, NULL::bigint[] AS timed_files, NULL::real[] AS timed_seconds, NULL::bigint[] AS failed_files"},
	{5, "secret", true, "NULL::bytea AS link_key"},
}

// AsIfMigrated makes a SELECT that is written for the newest schema work on this one, since a read never migrates.
// It hides each table that lacks something behind a WITH query of the same name.
func (s Status) AsIfMigrated(query string) string {
	columns, from := map[string][]string{}, map[string]string{}
	for _, added := range additions {
		if table := "test_balancing_" + added.table; added.version > s.Have {
			columns[table] = append(columns[table], added.columns)
			if added.newTable {
				from[table] = "(SELECT WHERE false) nothing"
			}
		}
	}
	if len(columns) == 0 {
		return query
	}
	var tables []string
	for _, table := range slices.Sorted(maps.Keys(columns)) {
		tables = append(tables, fmt.Sprintf("%s AS NOT MATERIALIZED (SELECT *, %s FROM %s)", table, strings.Join(columns[table], ", "), cmp.Or(from[table], table)))
	}
	if rest, hasOwn := strings.CutPrefix(strings.TrimSpace(query), "WITH "); hasOwn {
		query = ", " + rest
	}
	return "WITH " + strings.Join(tables, ", ") + " " + query
}
