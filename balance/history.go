package balance

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Run is the earlier name of RunRecord.
type Run = RunRecord

// RunRecord is the record of one group in one pipeline. The run may still be going on.
type RunRecord struct {
	Project                 int64
	ProjectPath, ProjectURL string // empty if an older binary seeded the run
	Group                   string
	Summary                 RunSummary
	Mode                    Mode
	NewFiles                int
	PendingFiles            int
	Startup                 float64      // learned; 0 if unknown
	Spread                  float64      // of its nodes' paces, as earlier runs had taught it
	Accounted               bool         // a framework accounted for the files
	Warm                    bool         // one process served each node, so that only a node's first batch had a start-up
	Cut                     bool         // its nodes could put cases back
	Left                    []bool       // by node, counted from 0
	Nodes                   []NodeRecord // those that have joined, in order
	Batches                 []BatchRecord
	Pieces                  []PieceRecord
	Failures                []FailureRecord // up to MaxFailuresRead; those that aren't flaky come first
	Trend                   []TrendPoint    // the group's whole runs up to this one, oldest first
	Read                    time.Time       // when this was read, by the database's clock

	// These grow with the files, so Store.Run leaves them to ReadFiles or ReadSomeFiles.
	Assignments  []Assignment // in bytewise order
	Times        []FileTimes
	EarlierTimes []FileTimes // of the group's last few runs before this one
	Cases        []CaseTime

	partition string
}

// NodeRecord is a node that has joined its run.
type NodeRecord struct {
	Node    int
	Job     int64      // of its newest attempt
	Entered *time.Time // when its first attempt joined; nil if that was an older binary's
	Setup   float64    // the seconds that its job had run before that
	Ending  Ending     // of its newest attempt; empty if that hasn't said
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
	Running      bool
	Lasted       float64 // the seconds that it is known to have run, whether or not it has ended
}

// CarriedOver reports whether the batch didn't run, because --replay failed found that an earlier attempt had passed it.
func (b BatchRecord) CarriedOver() bool {
	return b.Took != nil && *b.Took == 0 && b.Expected == 0 && *b.ExitCode == 0
}

// PieceRecord is a piece, with the batch that put it back and the batch that it became.
type PieceRecord struct {
	Path                string
	Cases               []string
	Guess               float64 // seconds
	FromNode, FromBatch int
	Node, Batch         int // 0 if it is pending
}

// MaxFailuresRead is the most failed cases that a RunRecord has.
const MaxFailuresRead = 2000

// FailureRecord is a case that failed in a job.
type FailureRecord struct {
	Case
	Job     int64
	Flaky   bool // it has also passed on that commit
	Message string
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
	err = s.once(ctx, reading(func(ctx context.Context, r reader) error {
		runs, err = r.runs(ctx, "pipeline_id = $1 AND g.project_id = coalesce($2, g.project_id)", pipeline, project)
		for i := 0; i < len(runs) && err == nil; i++ {
			err = errors.Join(r.readFiles(ctx, &runs[i]), r.readTrend(ctx, &runs[i]))
		}
		return err
	}))
	return runs, err
}

// ErrNoRun means that no run has the id, or that the run has expired.
var ErrNoRun = errors.New("there is no such run")

// Run reads one run, without its files and its trend.
func (s *Store) Run(ctx context.Context, id int64) (RunRecord, error) {
	var runs []RunRecord
	err := s.once(ctx, reading(func(ctx context.Context, r reader) (err error) {
		runs, err = r.runs(ctx, "r.id = $1 AND "+unexpired, id)
		return err
	}))
	if err != nil || len(runs) == 0 {
		return RunRecord{}, cmp.Or(err, ErrNoRun)
	}
	return runs[0], nil
}

// runs reads the runs r, of the groups g, that meet a condition.
func (r reader) runs(ctx context.Context, condition string, args ...any) ([]RunRecord, error) {
	var found []runRow
	runs, err := pgx.CollectRows(r.query(ctx, `
		SELECT `+runColumns+`, g.project_id, coalesce(project_path, ''), coalesce(project_url, ''), g.name, accounted, cut, now()
		FROM test_balancing_runs r JOIN test_balancing_job_groups g ON g.id = job_group_id
		WHERE `+condition+` ORDER BY g.project_id, g.name`, args...), func(row pgx.CollectableRow) (h RunRecord, err error) {
		run, err := scanRun(row, &h.Project, &h.ProjectPath, &h.ProjectURL, &h.Group, &h.Accounted, &h.Cut, &h.Read)
		h.Mode, h.NewFiles, h.partition, found = run.mode, run.newFiles, run.partition, append(found, run)
		return h, err
	})
	for i := 0; i < len(runs) && err == nil; i++ {
		err = r.readProgress(ctx, found[i], &runs[i])
	}
	return runs, err
}

func (r reader) readProgress(ctx context.Context, run runRow, h *RunRecord) error {
	s, err := run.state(ctx, r.conn)
	if err != nil {
		return err
	}
	h.PendingFiles, h.Startup, h.Spread = s.pendingFiles, s.Experience().Startup, run.prior.Spread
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
	if h.Summary, err = pgx.CollectOneRow(r.query(ctx, summarySQL, []int64{run.id}), pgx.RowToStructByPos[RunSummary]); err != nil {
		return err
	}
	if h.Nodes, err = structs[NodeRecord](r.query(ctx, `
		SELECT node_index, job_id, entered_at, coalesce(setup, 0),
			CASE WHEN failed_late THEN 'failed' WHEN ended_job = job_id THEN ended_as ELSE '' END
		FROM test_balancing_nodes WHERE run_id = $1 ORDER BY node_index`, run.id)); err != nil {
		return err
	}
	if h.Batches, err = structs[BatchRecord](r.query(ctx, `
		SELECT node_index, number, b.job_id, files, started_at, expected, took, exit_code, `+runningSQL+`, `+lastedSQL+`
		FROM test_balancing_batches b JOIN test_balancing_nodes n USING (run_id, node_index) WHERE run_id = $1 ORDER BY node_index, b.job_id, number`, run.id)); err != nil {
		return err
	}
	if h.Pieces, err = structs[PieceRecord](r.query(ctx, `
		SELECT path, cases, seconds, from_node, from_batch, coalesce(node_index, 0), coalesce(batch, 0)
		FROM test_balancing_pieces JOIN test_balancing_files ON id = file_id WHERE run_id = $1 ORDER BY path, from_node, from_batch, serial`, run.id)); err != nil {
		return err
	}
	h.Failures, err = structs[FailureRecord](r.query(ctx, `
		SELECT path, name, job_id, flaky, message FROM test_balancing_failures JOIN test_balancing_files ON id = file_id
		WHERE run_id = $1 ORDER BY flaky, path, name, job_id LIMIT $2`, run.id, MaxFailuresRead))
	return err
}

func (r reader) readTrend(ctx context.Context, h *RunRecord) error {
	runs, err := r.summaries(ctx, r.query(ctx, "SELECT id FROM test_balancing_runs WHERE job_group_id = $1 AND id <= $2 ORDER BY id DESC LIMIT 30", h.Summary.GroupID, h.Summary.ID))
	for _, run := range runs {
		if run.Whole {
			h.Trend = append(h.Trend, TrendPoint{Pipeline: run.Pipeline, Nodes: run.Nodes, Files: run.Files, Seconds: run.Seconds, Busy: run.Busy})
		}
	}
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
