package balance

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Pulse is a node's word in mid-batch, in a run that cuts files or fails fast. Like a step, it can be repeated or arrive late.
type Pulse struct {
	Project, Pipeline int64
	Group             string
	Job               int64
	Node, Batch       int

	Held   float64 // the seconds that the node expects to need for what it keeps of the batch
	MayCut bool    // it could yet put something back
	Pieces []Piece // that it puts back now

	FailFast int
	Failures Failures // of the batch so far

	// FailedLate says that the node has failed in a way that no one batch accounts for, as in a suite's last hook. Any run may have such a pulse.
	FailedLate bool
}

// Prospect answers a pulse.
type Prospect struct {
	Outlook policy.Outlook
	Stop    string // why the node must stop after the case in hand, if it must
}

// Pulse stores the pieces, all or none, and tells the node how its run stands.
func (s *Store) Pulse(ctx context.Context, p Pulse) (prospect Prospect, err error) {
	if p.Batch < 1 || p.Batch > MaxFiles {
		return prospect, invalid("there is no batch %d", p.Batch)
	}
	if err := errors.Join(checkNames(p.Group), checkPieces(p.Pieces)); err != nil {
		return prospect, err
	}
	c := &call{Step: Step{Project: p.Project, Pipeline: p.Pipeline, Group: p.Group, Job: p.Job, Node: p.Node, After: p.Batch, FailFast: p.FailFast}}
	err = s.retry(ctx, len(p.Pieces), func(ctx context.Context, conn *pgx.Conn) (err error) {
		if err := c.read(ctx, conn); err != nil {
			return err
		}
		if err := inTransaction(ctx, conn, func(tx pgx.Tx) error { return c.notePulse(ctx, tx, p) }); err != nil {
			return err
		}
		if c.run.cut {
			if prospect.Outlook, err = c.outlook(ctx, conn); err != nil {
				return err
			}
		}
		prospect.Stop, err = c.reasonToStop(ctx, conn)
		return err
	})
	return prospect, err
}

// notePulse holds the node's row. So a newer attempt either finds the pieces when it replays the batch, or has shut this one out first.
func (c *call) notePulse(ctx context.Context, tx pgx.Tx, p Pulse) error {
	var job int64
	if err := tx.QueryRow(ctx, "SELECT job_id FROM test_balancing_nodes WHERE run_id = $1 AND node_index = $2 FOR UPDATE", c.run.id, c.Node).Scan(&job); err != nil {
		return err
	}
	if job != c.Job {
		return ErrShutOut
	}
	if p.FailedLate {
		_, err := tx.Exec(ctx, "UPDATE test_balancing_nodes SET failed_late = true WHERE run_id = $1 AND node_index = $2", c.run.id, c.Node)
		return err
	}
	var inHand, replay bool
	err := tx.QueryRow(ctx, `
		SELECT bool_or(job_id = $4 AND took IS NULL), bool_or(job_id < $4) FROM test_balancing_batches
		WHERE run_id = $1 AND node_index = $2 AND number = $3`, c.run.id, c.Node, c.After, c.Job).Scan(&inHand, &replay)
	switch {
	case err != nil, !inHand: // a late copy changes nothing
		return err
	case len(p.Pieces) > 0 && (replay || !c.run.cut):
		return invalid("only a new batch of a run with --cut can be cut")
	}
	var statements pgx.Batch
	if len(p.Pieces) == 0 {
		statements.Queue("SELECT " + asyncCommit)
	}
	c.queueHold(&statements, c.After, p.Held, p.MayCut && !replay)
	c.queueFailures(&statements, p.Failures)
	c.queuePieces(&statements, p.Pieces)
	if err := tx.SendBatch(ctx, &statements).Close(); err != nil {
		return fmt.Errorf("noting how batch %d stands: %w", c.After, err)
	}
	return nil
}
