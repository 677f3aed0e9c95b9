package balance

import (
	"context"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// Faulted is SQL that is true if the newest attempt of the node n has failed in a way that its batches needn't show.
const Faulted = "(n.failed_late OR n.ended_as IS NOT DISTINCT FROM 'failed')"

var standingsSQL = `
	SELECT g.name, r.files, run.no_cases, run.pieces, place, coalesce(n.job_id, 0), coalesce(n.claimed_files, 0),
		b.passed_files, b.failed_files, b.passed_pieces, b.failed_pieces, coalesce(` + Faulted + `, false)
	FROM test_balancing_runs r
	JOIN test_balancing_job_groups g ON g.id = r.job_group_id
	CROSS JOIN LATERAL (SELECT ` + hasNoCases("r.id") + ` AS no_cases, count(*) AS pieces FROM test_balancing_pieces WHERE run_id = r.id OFFSET 0) run
	CROSS JOIN generate_series(1, r.nodes) place
	LEFT JOIN test_balancing_nodes n ON n.run_id = r.id AND n.node_index = place
	CROSS JOIN LATERAL (
		SELECT coalesce(sum(files) FILTER (WHERE exit_code = 0 AND NOT piece), 0) AS passed_files,
			coalesce(sum(files) FILTER (WHERE exit_code <> 0 AND NOT piece), 0) AS failed_files,
			count(*) FILTER (WHERE exit_code = 0 AND piece) AS passed_pieces, count(*) FILTER (WHERE exit_code <> 0 AND piece) AS failed_pieces
		FROM test_balancing_batches WHERE run_id = r.id AND node_index = place AND job_id = n.job_id
	) b
	WHERE g.project_id = $1 AND r.pipeline_id = $2 ORDER BY g.name, place`

// Standings implements run.Coordinator.
func (c Coordinator) Standings(ctx context.Context) (all []run.Standing, err error) {
	err = c.store.DB.Retry(ctx, 0, database.Reading(func(ctx context.Context, r database.Reader) error {
		var standing run.Standing
		var node run.Attempt
		var place, passedPieces, failedPieces int
		all = nil
		_, err := pgx.ForEachRow(r.Query(ctx, standingsSQL, c.caller.Project, c.caller.Pipeline), []any{
			&standing.Group, &standing.Files, &standing.NoCases, &standing.Pieces.Parts, &place, &node.Job, &node.Files.Parts,
			&node.Files.Passed, &node.Files.Failed, &passedPieces, &failedPieces, &node.Files.Faulted,
		}, func() error {
			if place == 1 {
				all = append(all, standing)
			}
			last := &all[len(all)-1]
			last.Nodes = append(last.Nodes, node)
			last.Pieces.Passed += passedPieces
			last.Pieces.Failed += failedPieces
			return nil
		})
		return err
	}))
	return all, c.Explain(ctx, err)
}
