package balance

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/schema"
)

// Mode says who loops over a node's batches.
type Mode string

// The modes.
const (
	Split Mode = "split" // nobody: the one batch is the node's whole share
	Queue Mode = "queue" // ptb queue, inside the script
	Rerun Mode = "rerun" // the driver, around the script
)

// Errors that callers tell apart.
var (
	ErrMismatch   = errors.New("the nodes of this job disagree")
	ErrExpired    = errors.New("this pipeline is older than the 30 days for which ptb keeps who ran what, so it can't be replayed; run a new pipeline")
	ErrShutOut    = errors.New("a newer attempt of this node has taken over its files")
	ErrLostClaims = errors.New("the database has lost claims that this run made, as after a failover to a replica that was behind; run a new pipeline")
	ErrOutOfTime  = errors.New("files are still pending, no other node is left to run them, and they would pass this job's timeout; raise parallel: or the timeout, and run a new pipeline")
)

// Attempt is one job: one try of one node of a run.
type Attempt struct {
	Project         int64
	Pipeline        int64
	PipelineCreated time.Time
	Group           string
	TimingsKey      string
	Job             int64
	Node, Nodes     int // Node counts from 1
	Mode            Mode
	Policy          policy.Policy
	Files           []policy.File // in bytewise order, each once
	Deadline        time.Time     // when its tests must have ended; zero for never
}

// run is a row of test_balancing_runs.
type run struct {
	id, group, pipeline int64
	partition           string
	mode                Mode
	nodes, files        int
	digest              []byte
	newFiles            int
	work, knownWork     float64
	prior               policy.Experience
}

const runColumns = "r.id, r.job_group_id, r.pipeline_id, r.pipeline_created_at, r.mode, r.nodes, r.files, r.list_digest, r.new_files, r.work, r.known_work, r.prior_startup, r.prior_spread"

func scanRun(row pgx.Row) (r run, err error) {
	var created time.Time
	err = row.Scan(&r.id, &r.group, &r.pipeline, &created, &r.mode, &r.nodes, &r.files, &r.digest,
		&r.newFiles, &r.work, &r.knownWork, &r.prior.Startup, &r.prior.Spread)
	r.partition = schema.Partition(created)
	return r, err
}

// Join seeds the attempt's run if no node has yet, checks that this node agrees
// with the others, and shuts out the node's older attempts.
func (s *Store) Join(ctx context.Context, a Attempt) (*Node, error) {
	n := &Node{store: s, attempt: a}
	if err := s.retry(ctx, s.retryFor, len(a.Files), n.join); err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Node) join(ctx context.Context, conn *pgx.Conn) error {
	a := n.attempt
	if _, err := schema.Migrate(ctx, conn); err != nil {
		return err
	}
	var now time.Time // the server's, since this host's clock may be wrong
	if err := conn.QueryRow(ctx, "SELECT now(), due_at <= now() FROM test_balancing_maintenance").Scan(&now, &n.maintenanceDue); err != nil {
		return err
	}
	if now.Sub(a.PipelineCreated) > schema.Retention {
		return ErrExpired
	}
	group, err := internGroup(ctx, conn, a.Project, a.Group)
	if err != nil {
		return err
	}
	if n.timings, err = internGroup(ctx, conn, a.Project, a.TimingsKey); err != nil {
		return err
	}
	find := func() (run, error) {
		return scanRun(conn.QueryRow(ctx, "SELECT "+runColumns+" FROM test_balancing_runs r WHERE pipeline_id = $1 AND job_group_id = $2", a.Pipeline, group))
	}
	if n.run, err = find(); errors.Is(err, pgx.ErrNoRows) {
		if err := seed(ctx, conn, a, group, n.timings); err != nil {
			return fmt.Errorf("seeding the run: %w", err)
		}
		n.run, err = find()
	}
	if err != nil {
		return err
	}
	if err := n.run.agrees(ctx, conn, a); err != nil {
		return err
	}
	err = conn.QueryRow(ctx, `
		INSERT INTO test_balancing_nodes AS n (run_id, node_index, job_id) VALUES ($1, $2, $3)
		ON CONFLICT (run_id, node_index) DO UPDATE
			SET job_id = $3, has_left = false, joined_at = NULL, running_work = 0, running_since = NULL, record = NULL
			WHERE n.job_id <= $3
		RETURNING batches`, n.run.id, a.Node, a.Job).Scan(&n.replays)
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrShutOut
	}
	return err
}

func digest(files []policy.File) []byte {
	hash, line := sha256.New(), []byte{}
	for _, f := range files {
		line = append(append(line[:0], f.Path...), '\n')
		hash.Write(line)
	}
	return hash.Sum(nil)
}

func (r run) agrees(ctx context.Context, conn *pgx.Conn, a Attempt) error {
	switch {
	case r.nodes != a.Nodes:
		return fmt.Errorf("%w on the node count: this one says %d, the first said %d; give each job a name of its own", ErrMismatch, a.Nodes, r.nodes)
	case r.mode != a.Mode:
		return fmt.Errorf("%w on the mode: this one is in %s mode, the first was in %s mode; give all the same PTB_MODE", ErrMismatch, a.Mode, r.mode)
	case bytes.Equal(r.digest, digest(a.Files)):
		return nil
	}
	rows, _ := conn.Query(ctx, `
		SELECT path FROM `+r.partition+` JOIN test_balancing_files ON id = file_id
		WHERE `+wholeRun+` ORDER BY path`, r.pipeline, r.group)
	theirs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	ours := policy.Paths(a.Files)
	return fmt.Errorf("%w on the files: this one lists %d, the first listed %d. Only here: %s. Only there: %s. "+
		"Every node must list the same files: use the same PTB_ variables, and have git ignore generated files",
		ErrMismatch, len(ours), len(theirs), missingFrom(theirs, ours), missingFrom(ours, theirs))
}

// wholeRun selects a run's assignments by pipeline ($1) and group ($2). It is
// spelled so that the two partial indexes can serve it.
const wholeRun = "(pipeline_id = $1 AND job_group_id = $2 AND node_index IS NULL OR pipeline_id = $1 AND job_group_id = $2 AND node_index IS NOT NULL)"

// missingFrom names the first few of others that the sorted list lacks.
func missingFrom(list, others []string) string {
	return human.Some(slices.DeleteFunc(slices.Clone(others), func(name string) bool {
		_, found := slices.BinarySearch(list, name)
		return found
	}))
}
