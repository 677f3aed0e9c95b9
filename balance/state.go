package balance

import (
	"context"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// state is a run as its nodes' rows show it.
type state struct {
	policy.Run
	pendingFiles int
	claims       []nodeClaims // by node, counted from 0
}

type nodeClaims struct {
	job     int64 // 0 if the node hasn't joined
	batches int
}

func (r run) state(ctx context.Context, conn *pgx.Conn) (state, error) {
	s := state{
		Run:          policy.Run{Nodes: make([]policy.Node, r.nodes), Work: r.work, Known: r.knownWork, Pending: r.work, Prior: r.prior},
		pendingFiles: r.files,
		claims:       make([]nodeClaims, r.nodes),
	}
	rows, _ := conn.Query(ctx, `
		SELECT node_index, job_id, batches, claimed_files, claimed_work, has_left, joined_at IS NOT NULL, running_work,
			coalesce(date_part('epoch', now() - running_since), 0), coalesce(date_part('epoch', now() - joined_at), 0), record
		FROM test_balancing_nodes WHERE run_id = $1`, r.id)
	var (
		index, files  int
		work, elapsed float64
		claims        nodeClaims
		node          policy.Node
		record        []float64
	)
	_, err := pgx.ForEachRow(rows, []any{
		&index, &claims.job, &claims.batches, &files, &work, &node.Left, &node.Joined, &node.Running, &node.Since, &elapsed, &record,
	}, func() error {
		node.Record = decodeRecord(record)
		s.Nodes[index-1], s.claims[index-1] = node, claims
		s.pendingFiles, s.Pending, s.Elapsed = s.pendingFiles-files, max(0, s.Pending-work), max(s.Elapsed, elapsed)
		return nil
	})
	return s, err
}

// A record is stored as an array, to which later versions may only append.
func encodeRecord(r policy.Record) []float64 {
	return []float64{float64(r.Batches), r.Work, r.Took, r.FirstWork, r.FirstTook, r.LastWork, r.LastTook, r.Startup}
}

func decodeRecord(v []float64) policy.Record {
	if v == nil {
		return policy.Record{}
	}
	return policy.Record{Batches: int(v[0]), Work: v[1], Took: v[2], FirstWork: v[3], FirstTook: v[4], LastWork: v[5], LastTook: v[6], Startup: v[7]}
}
