package balance

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Node is a convenience for a program that has the database at hand: it
// remembers the step that an attempt has reached. It isn't safe for concurrent use.
type Node struct {
	store     *Store
	attempt   Attempt
	admission Admission
	step      Step
	files     []string // of the latest batch
	left      bool
	warning   error
}

// Join enters the attempt's run, as Enter does.
func (s *Store) Join(ctx context.Context, a Attempt) (*Node, error) {
	return s.join(ctx, Entry{Attempt: a})
}

func (s *Store) join(ctx context.Context, e Entry) (*Node, error) {
	admission, err := s.Enter(ctx, e)
	if err != nil {
		return nil, err
	}
	a := e.Attempt
	return &Node{store: s, attempt: a, admission: admission, step: Step{
		Project: a.Project, Pipeline: a.Pipeline, Group: a.Group, Job: a.Job, Node: a.Node,
		Replays: admission.Replays, Files: len(a.Files), Policy: a.Policy, Deadline: a.Deadline,
	}}, nil
}

// NewFiles counts the files of the run that had no history.
func (n *Node) NewFiles() int { return n.admission.NewFiles }

// Warning returns, once, a failure to learn. Such a failure never stops a node.
func (n *Node) Warning() error {
	err := n.warning
	n.warning = nil
	return err
}

// MaintainIfDue does the daily upkeep if no other job has. It may run beside the node's other calls.
func (n *Node) MaintainIfDue(ctx context.Context) error {
	if !n.admission.MaintenanceDue {
		return nil
	}
	return n.store.MaintainIfDue(ctx)
}

// Needed reports whether there is anything to replay or claim, without claiming
// it. If not, the node has left the run.
func (n *Node) Needed(ctx context.Context) (bool, error) {
	if n.admission.Replays > 0 {
		return true, nil
	}
	c := &call{Step: n.step}
	err := n.store.retry(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		err := c.read(ctx, conn)
		some := c.pendingFiles > 0
		if err == nil && c.run.mode == Split {
			err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+c.run.partition+" WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index = $3)",
				c.run.pipeline, c.run.group, c.Node).Scan(&some)
		}
		if err == nil && !some {
			n.left, err = c.leave(ctx, conn, false)
		}
		return err
	})
	return !n.left, err
}

// Finish notes the result of the latest batch. The next call of Next saves it.
func (n *Node) Finish(r Result) {
	if r.Blobs == nil {
		r.Blobs = map[string]int64{}
		for _, path := range n.files {
			if i, found := slices.BinarySearchFunc(n.attempt.Files, path, func(f policy.File, path string) int { return strings.Compare(f.Path, path) }); found {
				r.Blobs[path] = n.attempt.Files[i].Blob
			}
		}
	}
	n.step.Result = &r
}

// Next saves the result of the last batch, if Finish gave one, and returns the
// next, as Advance does. It returns nil once the node has left the run.
func (n *Node) Next(ctx context.Context) (*Batch, error) {
	if n.left {
		return nil, nil
	}
	reply, err := n.store.Advance(ctx, n.step) // it never says to wait, since Join can't ask for cutting
	if n.attempt.Mode == Split && n.step.After > 0 && !errors.Is(err, ErrLostClaims) && !errors.Is(err, ErrShutOut) && !errors.Is(err, ErrNoCases) {
		// The node has run its whole share, so its outcome no longer depends on the database.
		reply.Warning, err = errors.Join(reply.Warning, err), nil
	}
	n.warning = errors.Join(n.warning, reply.Warning)
	if reply.Batch == nil {
		n.left = err == nil || errors.Is(err, ErrBroken)
		return nil, err
	}
	n.step.After, n.step.Result, n.files = reply.Batch.Number, nil, reply.Batch.Files
	return reply.Batch, nil
}
