package balance

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/schema"
)

// ErrBroken ends a node that would otherwise fail its way through the whole queue.
var ErrBroken = errors.New("three batches in a row failed far faster than expected, so this node looks broken and claims no more")

// Batch is what a node hands to the test command at once.
type Batch struct {
	Number   int      // from 1, on its node
	Files    []string // in bytewise order
	Expected float64  // seconds; 0 if the run has no basis for a guess
	Replay   bool     // an earlier attempt had it

	ids     []int64
	guesses []float64
	work    float64
	startup float64
}

// Node is an attempt that has joined its run. It isn't safe for concurrent use.
type Node struct {
	store          *Store
	attempt        Attempt
	run            run
	timings        int64 // the id of the timings key
	replays        int   // batches that earlier attempts claimed
	maintenanceDue bool

	batch        *Batch  // the latest
	unsaved      *Result // of that batch
	record       policy.Record
	fastFailures int
	impatient    bool // see turnSQL
	left         bool
	warning      error
}

// NewFiles counts the files of the run that had no history.
func (n *Node) NewFiles() int { return n.run.newFiles }

// Warning returns, once, a failure to learn. Such a failure never stops a node.
func (n *Node) Warning() error {
	err := n.warning
	n.warning = nil
	return err
}

// MaintainIfDue does the daily upkeep if no other job has. It may run beside the node's other calls.
func (n *Node) MaintainIfDue(ctx context.Context) error {
	if !n.maintenanceDue {
		return nil
	}
	return n.store.once(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		mine, err := schema.ClaimMaintenance(ctx, conn)
		if mine {
			_, err = schema.Maintain(ctx, conn)
		}
		return err
	})
}

// Needed reports whether there is anything to replay or claim, without claiming
// it. If not, the node has left the run.
func (n *Node) Needed(ctx context.Context) (bool, error) {
	if n.replays > 0 {
		return true, nil
	}
	err := n.store.retry(ctx, n.store.retryFor, 0, func(ctx context.Context, conn *pgx.Conn) error {
		s, err := n.state(ctx, conn)
		some := s.pendingFiles > 0
		if err == nil && n.attempt.Mode == Split {
			err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+n.run.partition+" WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index = $3)",
				n.run.pipeline, n.run.group, n.attempt.Node).Scan(&some)
		}
		if err != nil || some {
			return err
		}
		return n.leave(ctx, conn, false)
	})
	return !n.left, err
}

// Next saves the result of the last batch, if Finish gave one, and returns the
// next: first those of earlier attempts, then new claims. It returns nil once
// the node has left the run, which is the only state in which it may be green.
func (n *Node) Next(ctx context.Context) (*Batch, error) {
	if n.left {
		return nil, nil
	}
	if n.fastFailures >= 3 || n.attempt.Mode == Split && n.batch != nil {
		return nil, n.stop(ctx)
	}
	var next *Batch
	err := n.store.retry(ctx, n.store.retryFor, n.run.files, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if err := n.save(ctx, conn); err != nil {
			return err
		}
		next, err = n.next(ctx, conn)
		return err
	})
	if err != nil || next == nil {
		return nil, err
	}
	n.batch = next
	return next, nil
}

// stop ends a node whose outcome no longer depends on the database, so an
// outage is only a warning. A run that has lost claims is still an error.
func (n *Node) stop(ctx context.Context) error {
	err := n.store.retry(ctx, min(n.store.retryFor, 5*time.Second), len(n.batch.Files), func(ctx context.Context, conn *pgx.Conn) error {
		if err := n.save(ctx, conn); err != nil {
			return err
		}
		if _, err := n.state(ctx, conn); err != nil {
			return err
		}
		return n.leave(ctx, conn, true)
	})
	if errors.Is(err, ErrLostClaims) || errors.Is(err, ErrShutOut) {
		return err
	}
	n.left, n.warning = true, errors.Join(n.warning, err)
	if n.attempt.Mode != Split {
		return ErrBroken
	}
	return nil
}

func (n *Node) number() int {
	if n.batch == nil {
		return 0
	}
	return n.batch.Number
}

// state reads the run, and checks that it still has this attempt and all that it claimed.
func (n *Node) state(ctx context.Context, conn *pgx.Conn) (state, error) {
	s, err := n.run.state(ctx, conn)
	if err != nil {
		return s, err
	}
	switch mine := s.claims[n.attempt.Node-1]; {
	case mine.job > n.attempt.Job:
		return s, ErrShutOut
	case mine.job < n.attempt.Job, mine.batches < max(n.number(), n.replays):
		return s, ErrLostClaims
	}
	return s, nil
}

func (n *Node) next(ctx context.Context, conn *pgx.Conn) (*Batch, error) {
	for {
		s, err := n.state(ctx, conn)
		if err != nil {
			return nil, err
		}
		claim := n.attempt.Policy.Claim(s.Run, n.attempt.Node-1, n.timeLeft())
		// A batch that is on record was an earlier attempt's, or this one's whose answer got lost.
		claimed := n.number() < s.claims[n.attempt.Node-1].batches
		if claimed || s.pendingFiles > 0 {
			batch, err := n.take(ctx, conn, claim, claimed)
			switch {
			case err != nil:
				return nil, err
			case batch != nil:
				if n.run.knownWork == 0 && !slices.ContainsFunc(s.Nodes, func(o policy.Node) bool { return o.Batches > 0 }) {
					batch.Expected = 0
				}
				return batch, nil
			}
		}
		// Nothing came: the rest is drained, locked by claims in flight, or too long for the time left.
		if err := n.leave(ctx, conn, false); err != nil || n.left {
			return nil, err
		}
		if err := n.checkTime(ctx, conn, claim); err != nil {
			return nil, err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (n *Node) timeLeft() float64 {
	if n.attempt.Deadline.IsZero() {
		return math.Inf(1)
	}
	return time.Until(n.attempt.Deadline).Seconds()
}

// checkTime fails if files are pending and none of them fits the claim.
func (n *Node) checkTime(ctx context.Context, conn *pgx.Conn, claim policy.Claim) error {
	var tooLong bool
	err := conn.QueryRow(ctx, `
		SELECT coalesce(min(duration) > $3::float8, false) FROM `+n.run.partition+`
		WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index IS NULL`, n.run.pipeline, n.run.group, claim.Longest).Scan(&tooLong)
	if tooLong {
		return ErrOutOfTime
	}
	return err
}

// leave records that the node is done, if it may be: it has had all of its
// batches, and either nothing is pending or another node has yet to leave. The
// run's lock keeps two nodes from each relying on the other.
//
// A node that is red already, or that can't take others' files, leaves regardless.
func (n *Node) leave(ctx context.Context, conn *pgx.Conn, regardless bool) error {
	var left bool
	err := inTransaction(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT FROM test_balancing_runs WHERE id = $1 FOR UPDATE", n.run.id); err != nil {
			return err
		}
		tag, err := tx.Exec(ctx, `
			UPDATE test_balancing_nodes SET has_left = true, running_work = 0
			WHERE run_id = $3 AND node_index = $4 AND job_id = $5 AND ($8 OR batches = $6 AND (
				NOT EXISTS (SELECT FROM `+n.run.partition+` WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index IS NULL)
				OR (SELECT count(*) FROM test_balancing_nodes WHERE run_id = $3 AND node_index <> $4 AND has_left) < $7))`,
			n.run.pipeline, n.run.group, n.run.id, n.attempt.Node, n.attempt.Job, n.number(), n.run.nodes-1, regardless)
		left = tag.RowsAffected() == 1
		return err
	})
	n.left = left && err == nil
	return err
}
