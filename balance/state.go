package balance

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/schema"
)

// runRow is a row of test_balancing_runs.
type runRow struct {
	id, group, pipeline int64
	partition           string
	mode                Mode
	nodes, files        int
	digest              []byte
	newFiles            int
	work, knownWork     float64
	prior               policy.Experience

	// These, prior.PerFile and prior.Restarted aren't among runColumns.
	stride    int  // as in policy.Queue
	accounted bool // as in Entry
	cut       bool
}

// nodeColumns are all in schema 1, so that a report can read a database that hasn't been migrated.
const (
	runColumns  = "r.id, r.job_group_id, r.pipeline_id, r.pipeline_created_at, r.mode, r.nodes, r.files, r.list_digest, r.new_files, r.work, r.known_work, r.prior_startup, r.prior_spread"
	nodeColumns = `node_index, job_id, batches, claimed_files, claimed_work, has_left, joined_at IS NOT NULL, running_work,
		coalesce(date_part('epoch', now() - running_since), 0), coalesce(date_part('epoch', now() - joined_at), 0), record`
)

// wholeRun selects a run's assignments by pipeline ($1) and group ($2). It is
// spelled so that the two partial indexes can serve it.
const wholeRun = "(pipeline_id = $1 AND job_group_id = $2 AND node_index IS NULL OR pipeline_id = $1 AND job_group_id = $2 AND node_index IS NOT NULL)"

// scanRun reads runColumns, and any further columns into more.
func scanRun(row pgx.Row, more ...any) (r runRow, err error) {
	var created time.Time
	err = row.Scan(append([]any{&r.id, &r.group, &r.pipeline, &created, &r.mode, &r.nodes, &r.files, &r.digest,
		&r.newFiles, &r.work, &r.knownWork, &r.prior.Startup, &r.prior.Spread}, more...)...)
	r.partition = schema.Partition(created)
	return r, err
}

// state is a run as its nodes' rows show it.
type state struct {
	policy.Progress
	pendingFiles int
	attempts     []newestAttempt // by node, counted from 0
}

type newestAttempt struct {
	joined       bool
	job          int64
	batches      int // that any attempt of the node has claimed
	fastFailures streak
}

// streak sums up the batches in a row that failed far faster than expected.
type streak struct {
	batches, files int
	work           float64
}

func (r runRow) state(ctx context.Context, conn *pgx.Conn) (state, error) {
	rows, _ := conn.Query(ctx, "SELECT "+nodeColumns+" FROM test_balancing_nodes WHERE run_id = $1", r.id)
	return r.scanState(rows)
}

func (r runRow) scanState(rows pgx.Rows) (state, error) {
	s := state{
		Progress:     policy.Progress{Nodes: make([]policy.Node, r.nodes), Work: r.work, Known: r.knownWork, Pending: r.work, Prior: r.prior, Stride: r.stride, Accounted: r.accounted},
		pendingFiles: r.files,
		attempts:     make([]newestAttempt, r.nodes),
	}
	var (
		index, files  int
		work, elapsed float64
		attempt       = newestAttempt{joined: true}
		node          policy.Node
		record        []float64
	)
	_, err := pgx.ForEachRow(rows, []any{
		&index, &attempt.job, &attempt.batches, &files, &work, &node.Left, &node.Joined, &node.Running, &node.Since, &elapsed, &record,
	}, func() error {
		if index < 1 || index > r.nodes { // the row is of another run with the same id, as after a restore
			return fmt.Errorf("%w (it has a node %d in a run of %d)", ErrLostClaims, index, r.nodes)
		}
		node.Record, attempt.fastFailures = decodeRecord(record)
		s.Nodes[index-1], s.attempts[index-1] = node, attempt
		s.pendingFiles -= files
		s.Pending = max(0, s.Pending-work)
		s.Elapsed = max(s.Elapsed, elapsed)
		return nil
	})
	return s, err
}

// A record is stored as an array, to which later versions may only append.
func encodeRecord(r policy.Record, fastFailures streak) []float64 {
	flag := func(set bool) float64 {
		if set {
			return 1
		}
		return 0
	}
	return []float64{
		float64(r.Batches), r.Work, r.Took, r.FirstWork, r.FirstTook, r.LastWork, r.LastTook, r.Startup,
		float64(fastFailures.batches), float64(fastFailures.files), fastFailures.work, flag(r.Warm), flag(r.Overlapped), r.Boot,
	}
}

// decodeRecord takes what an older version didn't store to be zero.
func decodeRecord(stored []float64) (r policy.Record, fastFailures streak) {
	var v [14]float64
	copy(v[:], stored)
	r = policy.Record{
		Batches: int(v[0]), Work: v[1], Took: v[2], FirstWork: v[3], FirstTook: v[4], LastWork: v[5], LastTook: v[6], Startup: v[7],
		Warm: v[11] > 0, Overlapped: v[12] > 0, Boot: v[13],
	}
	return r, streak{batches: int(v[8]), files: int(v[9]), work: v[10]}
}
