package balance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Ending is how an attempt has ended.
type Ending string

// The endings.
const (
	EndedGreen   Ending = "passed"
	EndedRed     Ending = "failed"
	EndedStopped Ending = "stopped" // it was cancelled or killed, or ran out of time
)

// Heartbeat says that an attempt is still alive or, with an Ending, that it has ended.
// Only reports depend on it. Like a step, it can be repeated or arrive late.
type Heartbeat struct {
	Project, Pipeline int64
	Group             string
	Job               int64
	Node              int
	Ending            Ending
}

const quickestBeat, slowestBeat = 10 * time.Second, time.Minute

// BeatAfter is how long an attempt of the given age may be silent before it sends a heartbeat. A claim counts as one.
func BeatAfter(age time.Duration) time.Duration { return min(max(age/4, quickestBeat), slowestBeat) }

// heardSQL is the last sign of life of the batch b.
const heardSQL = "coalesce(b.heard_at, b.started_at)"

// runningSQL is true while the batch b of the node n is running. A killed job reports nothing, so a batch counts as
// lost once two heartbeats have been missed. If its worker is too old to send any, that takes an hour at least.
var runningSQL = fmt.Sprintf(`(b.took IS NULL AND b.job_id = n.job_id AND NOT n.has_left AND n.ended_job IS DISTINCT FROM n.job_id AND
	date_part('epoch', now() - %[1]s) < CASE WHEN n.beating_job = n.job_id
		THEN 5 + 2 * least(greatest(date_part('epoch', %[1]s - n.joined_at) / 4, %[2]g), %[3]g)
		ELSE greatest(3600, 5 * b.expected) END)`, heardSQL, quickestBeat.Seconds(), slowestBeat.Seconds())

// lastedSQL is the seconds that the batch b is known to have run.
var lastedSQL = "coalesce(b.took, date_part('epoch', CASE WHEN " + runningSQL + " THEN now() ELSE " + heardSQL + " END - b.started_at))"

// Beat records a heartbeat. It isn't retried, since the next one will do.
func (s *Store) Beat(ctx context.Context, h Heartbeat) error {
	if !slices.Contains([]Ending{"", EndedGreen, EndedRed, EndedStopped}, h.Ending) {
		return invalid("%.100q is no ending; use passed, failed or stopped", h.Ending)
	}
	if err := checkNames(h.Group); err != nil {
		return err
	}
	const thisAttempt = "run_id = (SELECT id FROM test_balancing_runs WHERE " + thisRun + ") AND node_index = $4 AND job_id = $5"
	return s.once(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		attempt := []any{h.Project, h.Pipeline, h.Group, int64(h.Node), h.Job}
		var statements pgx.Batch
		statements.Queue("SELECT " + asyncCommit)
		if h.Ending != "" { // the node comes before the batch, as in every other call, so that none can deadlock
			statements.Queue("UPDATE test_balancing_nodes SET ended_job = $5, ended_as = $6 WHERE ended_job IS DISTINCT FROM $5 AND "+thisAttempt, append(attempt, string(h.Ending))...)
		}
		statements.Queue("UPDATE test_balancing_batches SET heard_at = now() WHERE took IS NULL AND "+thisAttempt, attempt...)
		return send(ctx, conn, &statements)
	})
}
