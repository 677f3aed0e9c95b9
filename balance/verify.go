package balance

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Standing is how far the latest attempts of a run's nodes have got.
type Standing struct {
	Group   string
	Files   int
	NoCases bool           // in the reports of any batch
	Pieces  int            // of cut files, that haven't passed in the latest attempt of any node
	Nodes   []NodeStanding // by node, counted from 0
}

// NodeStanding counts the files of a node's latest attempt.
type NodeStanding struct {
	Job            int64 // 0 if no attempt has joined
	Claimed        int   // by any of its attempts
	Passed, Failed int   // by how their batches ended
	FailedLate     bool  // in a way that no one batch accounts for
}

// Standings reads those of a pipeline's runs, by group.
func (s *Store) Standings(ctx context.Context, project, pipeline int64) (all []Standing, err error) {
	const pieces = `(SELECT count(*) FROM test_balancing_pieces p WHERE run_id = r.id AND NOT EXISTS (
		SELECT FROM test_balancing_batches JOIN test_balancing_nodes USING (run_id, node_index, job_id)
		WHERE run_id = r.id AND node_index = p.node_index AND number = p.batch AND exit_code = 0))`
	err = s.retry(ctx, 0, reading(func(ctx context.Context, r reader) error {
		rows := r.query(ctx, `
			SELECT g.name, r.files, cases.none, cases.pieces, place, coalesce(n.job_id, 0), coalesce(n.claimed_files, 0), coalesce(b.passed, 0), coalesce(b.failed, 0), coalesce(n.failed_late, false)
			FROM test_balancing_runs r
			JOIN test_balancing_job_groups g ON g.id = r.job_group_id
			CROSS JOIN LATERAL (SELECT `+hasNoCases("r.id")+` AS none, `+pieces+` AS pieces OFFSET 0) cases
			CROSS JOIN generate_series(1, r.nodes) place
			LEFT JOIN test_balancing_nodes n ON n.run_id = r.id AND n.node_index = place
			CROSS JOIN LATERAL (
				SELECT sum(files) FILTER (WHERE exit_code = 0) AS passed, sum(files) FILTER (WHERE exit_code <> 0) AS failed
				FROM test_balancing_batches WHERE run_id = r.id AND node_index = place AND job_id = n.job_id
			) b
			WHERE g.project_id = $1 AND r.pipeline_id = $2 ORDER BY g.name, place`, project, pipeline)
		var run Standing
		var node NodeStanding
		var place int
		all = nil
		_, err = pgx.ForEachRow(rows, []any{&run.Group, &run.Files, &run.NoCases, &run.Pieces, &place, &node.Job, &node.Claimed, &node.Passed, &node.Failed, &node.FailedLate}, func() error {
			if place == 1 {
				all = append(all, run)
			}
			last := &all[len(all)-1]
			last.Nodes = append(last.Nodes, node)
			return nil
		})
		return err
	}))
	return all, err
}
