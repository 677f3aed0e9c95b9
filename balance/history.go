package balance

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Run is the earlier name of RunRecord.
type Run = RunRecord

// RunRecord is the record of one group in one pipeline. The run may still be going on.
type RunRecord struct {
	Project     int64
	Group       string
	Mode        Mode
	NewFiles    int
	Startup     float64 // learned; 0 if unknown
	Warm        bool    // one process served each node, so that only a node's first batch had a start-up
	Cut         bool    // its nodes could put cases back
	Left        []bool  // by node, counted from 0
	Batches     []BatchRecord
	Assignments []Assignment // in bytewise order
	CutRecord
	Trend []TrendPoint // the group's runs up to this one, oldest first
	Read  time.Time    // when this was read, by the database's clock
}

// BatchRecord is one attempt at a batch.
type BatchRecord struct {
	Node, Number int
	Job          int64
	Files        int // 0 for a piece
	Started      time.Time
	Expected     float64
	Took         *float64 // nil if no end was recorded
	ExitCode     *int
}

// CarriedOver reports whether the batch didn't run, because --replay failed found that an earlier attempt had passed it.
func (b BatchRecord) CarriedOver() bool {
	return b.Took != nil && *b.Took == 0 && b.Expected == 0 && *b.ExitCode == 0
}

// CutRecord is what only a run with --cut has.
type CutRecord struct {
	Pieces       []PieceRecord
	PartTimes    []PartTime
	LongestCases []LongestCase
}

// PieceRecord is a piece, with the batch that put it back and the batch that it became.
type PieceRecord struct {
	Path                string
	Cases               []string
	Guess               float64 // seconds
	FromNode, FromBatch int
	Node, Batch         int // 0 if it is pending
}

// PartTime is what a batch's part of a cut file took.
type PartTime struct {
	Path        string
	Node, Batch int
	Seconds     float64
}

// LongestCase is the longest case of a long file. It goes by the latest timings, which may be from a later run.
type LongestCase struct {
	Path, Name string
	Seconds    float64
}

// Assignment says where a file went.
type Assignment struct {
	Path        string
	Guess       float64
	Node, Batch int // 0 if it is pending
}

// TrendPoint sums up the first attempts of a run.
type TrendPoint struct {
	Pipeline     int64
	Nodes, Files int
	Seconds      float64 // from the first batch's start to the last one's end
	Busy         float64
}

// History reads a pipeline's runs, by group.
func (s *Store) History(ctx context.Context, pipeline int64) ([]RunRecord, error) {
	return s.history(ctx, nil, pipeline)
}

// ProjectHistory is History for a caller who may see only one project.
func (s *Store) ProjectHistory(ctx context.Context, project, pipeline int64) ([]RunRecord, error) {
	return s.history(ctx, &project, pipeline)
}

func (s *Store) history(ctx context.Context, project *int64, pipeline int64) (runs []RunRecord, err error) {
	err = s.once(ctx, ifTablesExist(func(ctx context.Context, conn *pgx.Conn) error {
		// One snapshot, so that a live run's parts agree.
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(pgx.Tx) error {
			rows, _ := conn.Query(ctx, `
				SELECT `+runColumns+` FROM test_balancing_runs r JOIN test_balancing_job_groups g ON g.id = job_group_id
				WHERE pipeline_id = $1 AND g.project_id = coalesce($2, g.project_id) ORDER BY g.project_id, g.name`, pipeline, project)
			found, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (runRow, error) { return scanRun(row) })
			for _, r := range found {
				history, err := r.history(ctx, conn)
				if err != nil {
					return err
				}
				runs = append(runs, history)
			}
			return err
		})
	}))
	return runs, err
}

func collect[T any](ctx context.Context, conn *pgx.Conn, sql string, ids ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, sql, ids...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

func (r runRow) history(ctx context.Context, conn *pgx.Conn) (RunRecord, error) {
	s, err := r.state(ctx, conn)
	if err != nil {
		return RunRecord{}, err
	}
	h := RunRecord{Mode: r.mode, NewFiles: r.newFiles, Startup: s.Experience().Startup}
	var boots []float64
	for _, n := range s.Nodes {
		h.Left = append(h.Left, n.Left)
		if n.Warm {
			boots = append(boots, n.Boot)
		}
	}
	if len(boots) > 0 {
		slices.Sort(boots)
		h.Warm, h.Startup = true, boots[len(boots)/2]
	}
	if err := conn.QueryRow(ctx, "SELECT project_id, name, now() FROM test_balancing_job_groups WHERE id = $1", r.group).Scan(&h.Project, &h.Group, &h.Read); err != nil {
		return h, err
	}
	if h.Batches, err = collect[BatchRecord](ctx, conn, `
		SELECT node_index, number, job_id, files, started_at, expected, took, exit_code
		FROM test_balancing_batches WHERE run_id = $1 ORDER BY node_index, job_id, number`, r.id); err != nil {
		return h, err
	}
	if h.Assignments, err = collect[Assignment](ctx, conn, `
		SELECT path, duration, coalesce(node_index, 0), coalesce(batch, 0)
		FROM `+r.partition+` JOIN test_balancing_files ON id = file_id WHERE `+wholeRun+` ORDER BY path`, r.pipeline, r.group); err != nil {
		return h, err
	}
	if err := r.readCuts(ctx, conn, &h); err != nil {
		return h, err
	}
	h.Trend, err = collect[TrendPoint](ctx, conn, `
		SELECT pipeline_id, nodes, r.files, date_part('epoch', max(started_at + took * interval '1 s') - min(started_at)), sum(took)
		FROM (SELECT * FROM test_balancing_runs WHERE job_group_id = $1 AND id <= $2 ORDER BY id DESC LIMIT 30) r
		JOIN test_balancing_batches b ON run_id = r.id AND took IS NOT NULL
			AND job_id = (SELECT min(job_id) FROM test_balancing_batches WHERE run_id = r.id AND node_index = b.node_index)
		GROUP BY r.id, pipeline_id, nodes, r.files ORDER BY r.id`, r.group, r.id)
	return h, err
}

func (r runRow) readCuts(ctx context.Context, conn *pgx.Conn, h *RunRecord) (err error) {
	// Schemas before 4 have neither a column named cut, which is why it is looked up in the row's JSON, nor the tables below.
	err = conn.QueryRow(ctx, "SELECT coalesce((to_jsonb(r) ->> 'cut')::bool, false) FROM test_balancing_runs r WHERE id = $1", r.id).Scan(&h.Cut)
	if err != nil || !h.Cut {
		return err
	}
	if h.Pieces, err = collect[PieceRecord](ctx, conn, `
		SELECT path, cases, seconds, from_node, from_batch, coalesce(node_index, 0), coalesce(batch, 0)
		FROM test_balancing_pieces JOIN test_balancing_files ON id = file_id WHERE run_id = $1 ORDER BY path, from_node, from_batch, serial`, r.id); err != nil {
		return err
	}
	if h.PartTimes, err = collect[PartTime](ctx, conn, `
		SELECT path, node_index, batch, seconds FROM test_balancing_part_times JOIN test_balancing_files ON id = file_id
		WHERE run_id = $1 ORDER BY path, node_index, batch`, r.id); err != nil {
		return err
	}
	h.LongestCases, err = collect[LongestCase](ctx, conn, `
		SELECT DISTINCT ON (path) path, name, seconds FROM test_balancing_case_timings JOIN test_balancing_files ON id = file_id
		WHERE job_group_id IN (SELECT timings_id FROM test_balancing_nodes WHERE run_id = $1) ORDER BY path, seconds DESC, name`, r.id)
	return err
}

// BatchesOf lists the files of a node's batches, in the order in which they ran. A piece has the file that it is a part of.
func (r RunRecord) BatchesOf(node int) [][]string {
	batches := [][]string{}
	add := func(number int, path string) {
		for len(batches) < number {
			batches = append(batches, nil)
		}
		batches[number-1] = append(batches[number-1], path)
	}
	for _, a := range r.Assignments {
		if a.Node == node {
			add(a.Batch, a.Path)
		}
	}
	for _, p := range r.Pieces {
		if p.Node == node {
			add(p.Batch, p.Path)
		}
	}
	return batches
}

// SelectionsOf lists the files of which a batch ran only some cases. For a piece it names the
// cases that ran, as Only. For any other file it names those that were put back, as Except.
func (r RunRecord) SelectionsOf(node, batch int) (selections []Selection) {
	gone := map[string][]string{}
	for _, p := range r.Pieces {
		if p.FromNode == node && p.FromBatch == batch {
			gone[p.Path] = append(gone[p.Path], p.Cases...)
		}
	}
	for _, p := range r.Pieces {
		if p.Node == node && p.Batch == batch {
			slices.Sort(gone[p.Path])
			kept := slices.DeleteFunc(slices.Clone(p.Cases), func(name string) bool {
				_, found := slices.BinarySearch(gone[p.Path], name)
				return found
			})
			return []Selection{{File: p.Path, Only: kept}}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(gone)) {
		selections = append(selections, Selection{File: path, Except: gone[path]})
	}
	return selections
}
