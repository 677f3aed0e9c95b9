package history

import (
	"context"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// FlakyCase sums up a case that has both failed and passed on one commit.
type FlakyCase struct {
	Group    string `json:"group"`
	File     string `json:"file"`
	Name     string `json:"case"`
	Flakes   int    `json:"flakes"`   // jobs in which it failed, on a commit on which it also passed
	Failures int    `json:"failures"` // other jobs in which it failed
	Runs     int    `json:"runs"`     // of its group, in the time for which failures are kept

	// These are of its latest flake.
	At       time.Time `json:"last_at"`
	Pipeline int64     `json:"last_pipeline"`
	Job      int64     `json:"last_job"`
	Commit   string    `json:"last_commit"`
	Message  string    `json:"last_message"`

	Latest []Flake `json:"latest_flakes"` // up to five, newest first
}

// Flake is a job in which a flaky case failed.
type Flake struct {
	Run      int64     `json:"run"`
	Pipeline int64     `json:"pipeline"`
	Job      int64     `json:"job"`
	At       time.Time `json:"at"`
	Message  string    `json:"message"`
}

// Flaky lists a page of a project's flaky cases. They are ranked by their flakes, each of which counts half as much
// for every week of its age. A group's name narrows it to that group. It searches the names of cases, files and groups.
func (s *Store) Flaky(ctx context.Context, project int64, group string, page Page) (cases []FlakyCase, err error) {
	err = s.db.Read(ctx, func(ctx context.Context, r database.Reader) error {
		cases, err = database.Structs[FlakyCase](r.Query(ctx, `
			WITH failures AS (
				SELECT f.*, job_group_id, g.name AS group_name, pipeline_id, commit_sha FROM test_balancing_job_groups g
				JOIN test_balancing_runs r ON r.job_group_id = g.id
				JOIN test_balancing_failures f ON f.run_id = r.id
				WHERE g.project_id = $4 AND $5 IN ('', g.name) AND `+unexpired+`
			), ranked AS (
				SELECT * FROM (
					SELECT job_group_id, group_name, file_id, name, count(*) FILTER (WHERE flaky) AS flakes, count(*) FILTER (WHERE NOT flaky) AS others,
						sum(0.5 ^ (date_part('epoch', now() - failed_at) / (7 * 86400))) FILTER (WHERE flaky) AS score
					FROM failures GROUP BY job_group_id, group_name, file_id, name HAVING bool_or(flaky)
				) counted JOIN test_balancing_files ON id = file_id
				WHERE `+contains("concat_ws(' ', group_name, path, name)")+` ORDER BY score DESC, path, name`+pageSQL+`
			), flakes AS (
				SELECT job_group_id, file_id, name, run_id, pipeline_id, job_id, failed_at, commit_sha, message,
					row_number() OVER (PARTITION BY job_group_id, file_id, name ORDER BY failed_at DESC) AS place
				FROM failures JOIN ranked USING (job_group_id, file_id, name) WHERE flaky
			)
			SELECT group_name, path, name, flakes, others, (SELECT count(*) FROM test_balancing_runs r WHERE job_group_id = ranked.job_group_id AND `+unexpired+`),
				failed_at, pipeline_id, job_id, coalesce(commit_sha, ''), message, (
					SELECT json_agg(json_build_object('run', run_id, 'pipeline', pipeline_id, 'job', job_id, 'at', failed_at, 'message', message) ORDER BY place)
					FROM flakes WHERE (job_group_id, file_id, name) = (ranked.job_group_id, ranked.file_id, ranked.name) AND place <= 5)
			FROM ranked JOIN flakes USING (job_group_id, file_id, name) WHERE place = 1 ORDER BY score DESC, path, name`, page.args(project, database.Text(group, run.MaxName))...))
		return err
	})
	return cases, err
}
