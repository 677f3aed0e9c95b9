package balance

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Limits on what is remembered of failures.
const (
	MaxMessage    = 2000 // bytes of a failure's message
	MaxRemembered = 200  // cases of one batch, and earlier failures that a node watches
)

// Case names a test case.
type Case struct {
	File string `json:"file"`
	Name string `json:"name"`
}

// WholeFile is the Name under which a file is remembered that has failed outside its cases.
const WholeFile = "(the file as a whole)"

// Outcome is how a case that is worth remembering has ended.
type Outcome string

// The outcomes.
const (
	CaseFailed Outcome = "failed"
	CaseFlaky  Outcome = "flaky"  // it failed, and then passed in the same job
	CasePassed Outcome = "passed" // after it had failed in another job of this commit
)

// CaseResult is a case of a batch that has failed, now or earlier.
type CaseResult struct {
	Case
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message,omitempty"` // of its first failure
}

// shorten makes any text fit for the database.
func shorten(text string, bytes int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), bytes)], "\x00", ""), "")
}

// runsOfCommit selects the runs of the group that are of the same commit as the run $1, with that run.
const runsOfCommit = `
	SELECT * FROM test_balancing_runs WHERE id = $1 UNION
	SELECT r.* FROM test_balancing_runs r JOIN test_balancing_runs me USING (job_group_id, commit_sha) WHERE me.id = $1`

// remember stores a batch's failed cases. No passing case is stored, so a case is known to have passed
// on this commit if a node says so later, or if its whole file was in a batch that passed earlier.
func (c *call) remember(ctx context.Context, conn *pgx.Conn, ids map[string]int64) error {
	var statements pgx.Batch
	for _, r := range c.Result.Cases[:min(len(c.Result.Cases), 2*MaxRemembered)] {
		file, name := ids[r.File], shorten(r.Name, MaxName)
		if file != 0 && r.Outcome != CasePassed {
			statements.Queue(`
				INSERT INTO test_balancing_failures (run_id, job_id, file_id, name, message, flaky)
				SELECT $1, $4, $2, $3, $5, $6 OR EXISTS (
					SELECT FROM (`+runsOfCommit+`) r
					JOIN test_balancing_assignments a USING (pipeline_id, job_group_id, pipeline_created_at)
					JOIN test_balancing_batches b ON b.run_id = r.id AND b.node_index = a.node_index AND b.number = a.batch
					WHERE a.file_id = $2 AND a.node_index IS NOT NULL AND b.exit_code = 0
						AND NOT EXISTS (SELECT FROM test_balancing_pieces WHERE run_id = r.id AND file_id = $2))
				ON CONFLICT DO NOTHING`, c.run.id, file, name, c.Job, shorten(r.Message, MaxMessage), r.Outcome == CaseFlaky)
		}
		if file != 0 && r.Outcome != CaseFailed {
			statements.Queue(`
				UPDATE test_balancing_failures SET flaky = true
				WHERE run_id IN (SELECT id FROM (`+runsOfCommit+`) r) AND file_id = $2 AND name = $3`, c.run.id, file, name)
		}
	}
	if statements.Len() == 0 {
		return nil
	}
	return send(ctx, conn, &statements)
}

// suspects lists the cases that have failed on a run's commit, and aren't known to have passed on it.
func suspects(ctx context.Context, conn *pgx.Conn, run int64) ([]Case, error) {
	rows, _ := conn.Query(ctx, `
		SELECT DISTINCT path, name FROM test_balancing_failures JOIN test_balancing_files ON id = file_id
		WHERE run_id IN (SELECT id FROM (`+runsOfCommit+`) r) AND NOT flaky ORDER BY path, name LIMIT $2`, run, MaxRemembered)
	return structs[Case](rows)
}
