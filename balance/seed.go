package balance

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/schema"
)

// seed creates the run. Nodes that arrive meanwhile wait on its unique row, and then find it there.
func seed(ctx context.Context, conn *pgx.Conn, a Attempt, group, timings int64) error {
	if _, err := schema.EnsurePartition(ctx, conn, a.PipelineCreated); err != nil {
		return err
	}
	prior, err := experience(ctx, conn, group, a.Mode)
	if err != nil {
		return err
	}
	return inTransaction(ctx, conn, func(tx pgx.Tx) error {
		var id int64
		err := tx.QueryRow(ctx, `
			INSERT INTO test_balancing_runs (pipeline_id, job_group_id, pipeline_created_at, mode, nodes, files, list_digest, prior_startup, prior_spread)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING RETURNING id`,
			a.Pipeline, group, a.PipelineCreated, string(a.Mode), a.Nodes, len(a.Files), digest(a.Files), prior.Startup, prior.Spread).Scan(&id)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		files := slices.Clone(a.Files)
		ids, err := guess(ctx, tx, timings, files)
		if err != nil {
			return err
		}
		if _, err := conn.PgConn().CopyFrom(ctx, assignments(a, group, files, ids), `
			COPY `+schema.Partition(a.PipelineCreated)+`
			(pipeline_id, pipeline_created_at, job_group_id, file_id, duration, priority, node_index, batch) FROM STDIN BINARY`); err != nil {
			return err
		}
		work := policy.Work(files)
		known := slices.DeleteFunc(files, func(f policy.File) bool { return f.New })
		_, err = tx.Exec(ctx, "UPDATE test_balancing_runs SET new_files = $2, work = $3, known_work = $4 WHERE id = $1",
			id, len(a.Files)-len(known), work, policy.Work(known))
		return err
	})
}

// experience is what the group's latest run in this mode has learned so far.
func experience(ctx context.Context, conn *pgx.Conn, group int64, mode Mode) (policy.Experience, error) {
	last, err := scanRun(conn.QueryRow(ctx, `
		SELECT `+runColumns+` FROM test_balancing_runs r
		WHERE job_group_id = $1 AND mode = $2 ORDER BY id DESC LIMIT 1`, group, string(mode)))
	if errors.Is(err, pgx.ErrNoRows) {
		return policy.Experience{}, nil
	}
	if err != nil {
		return policy.Experience{}, err
	}
	state, err := last.state(ctx, conn)
	return state.Experience(), err
}

// guess sets the files' expected durations, lets moved files take their history along, and returns the paths' ids.
func guess(ctx context.Context, tx pgx.Tx, timings int64, files []policy.File) (map[string]int64, error) {
	history, ids, err := readHistory(ctx, tx, timings, len(files))
	if err != nil {
		return nil, err
	}
	policy.Guess(files, history)

	var unseen []string
	for _, f := range files {
		if ids[f.Path] == 0 {
			unseen = append(unseen, f.Path)
		}
	}
	if err := internPaths(ctx, tx, unseen, ids); err != nil {
		return nil, err
	}
	var moved []sample
	for _, f := range files {
		if f.MovedFrom != "" {
			moved = append(moved, sample{file: ids[f.Path], seconds: f.Seconds, blob: f.Blob, onlyIfNew: true})
		}
	}
	return ids, learn(ctx, tx, timings, moved)
}

// readHistory also returns the ids of those paths that needn't be touched.
func readHistory(ctx context.Context, tx pgx.Tx, timings int64, about int) (map[string]policy.Timing, map[string]int64, error) {
	history, ids := make(map[string]policy.Timing, about), make(map[string]int64, about)
	// Inside a transaction a described statement is safe with PgBouncer, and its rows come in binary.
	rows, _ := tx.Query(ctx, `
		SELECT path, CASE WHEN `+fresh+` THEN id ELSE 0 END, seconds, blob
		FROM test_balancing_timings JOIN test_balancing_files ON id = file_id
		WHERE job_group_id = $1`, pgx.QueryExecModeDescribeExec, timings)
	var path string
	var id int64
	var timing policy.Timing
	_, err := pgx.ForEachRow(rows, []any{&path, &id, &timing.Seconds, &timing.Blob}, func() error {
		history[path], ids[path] = timing, id
		return nil
	})
	return history, ids, err
}

// assignments encodes the run's rows for a binary COPY, in the order of the
// index that they enter. In split mode they are born claimed.
//
// pgx's own CopyFrom boxes and looks up the type of every value, which here
// costs half as much again as the server's work.
func assignments(a Attempt, group int64, files []policy.File, ids map[string]int64) *bytes.Reader {
	const header, rowBytes, null = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00", 82, math.MaxUint32
	be, out := binary.BigEndian, append(make([]byte, 0, len(header)+len(files)*rowBytes+2), header...)
	wide := func(v int64) { out = be.AppendUint64(be.AppendUint32(out, 8), uint64(v)) }
	narrow := func(v uint32) { out = be.AppendUint32(be.AppendUint32(out, 4), v) }
	created := a.PipelineCreated.Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).Microseconds()

	var plan []int
	if a.Mode == Split {
		plan = policy.Split(files, a.Nodes)
	}
	for _, i := range a.Policy.Order(files, a.Nodes) {
		out = be.AppendUint16(out, 8)
		wide(a.Pipeline)
		wide(created)
		wide(group)
		wide(ids[files[i].Path])
		narrow(math.Float32bits(float32(files[i].Seconds)))
		narrow(math.Float32bits(files[i].Priority))
		if plan == nil {
			out = be.AppendUint32(be.AppendUint32(out, null), null)
		} else {
			narrow(uint32(plan[i] + 1))
			narrow(1)
		}
	}
	return bytes.NewReader(be.AppendUint16(out, math.MaxUint16))
}
