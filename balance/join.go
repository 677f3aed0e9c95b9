package balance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/schema"
)

// A run that uses something new asks for the protocol that brought it, and so
// refuses older binaries. All other runs stay open to them.
const (
	firstProtocol  = 1
	workerProtocol = 2 // a join checks the job's name, and a framework may account for the files
	protocol       = workerProtocol
)

// Admission is what an attempt learns when it joins.
type Admission struct {
	NewFiles       int // of the run, that had no history
	Replays        int // batches that the node's earlier attempts claimed
	MaintenanceDue bool
	Link           Link
	// Suspects have failed on this commit. A result says which of them have now passed.
	Suspects []Case
}

// Enter seeds the entry's run if no node has yet, checks that this node agrees
// with the others, and shuts out the node's older attempts. It can be repeated.
// An entry with only a digest may wait a few seconds for another node that has been asked for the files.
func (s *Store) Enter(ctx context.Context, e Entry) (admission Admission, err error) {
	if e.Digest == nil {
		defer s.seeders.release(e.runName())
	}
	if err := e.validate(); err != nil {
		return admission, err
	}
	join := func(ctx context.Context, conn *pgx.Conn) (err error) {
		admission, err = e.join(ctx, conn)
		return err
	}
	err = s.retry(ctx, len(e.Files), join)
	if errors.Is(err, errNotSeeded) && s.seeders.await(ctx, e.Attempt) {
		err = s.retry(ctx, len(e.Files), join)
	}
	return admission, err
}

func (e Entry) join(ctx context.Context, conn *pgx.Conn) (a Admission, err error) {
	if _, err := schema.Migrate(ctx, conn); err != nil {
		return a, err
	}
	var now time.Time // the server's, since this host's clock may be wrong
	var linkKey []byte
	if err := conn.QueryRow(ctx, "SELECT now(), due_at <= now(), link_key FROM test_balancing_maintenance, test_balancing_secret").Scan(&now, &a.MaintenanceDue, &linkKey); err != nil {
		return a, err
	}
	if now.Sub(e.PipelineCreated) > schema.Retention {
		return a, ErrExpired
	}
	group, err := internGroup(ctx, conn, e.Project, e.Group)
	if err != nil {
		return a, err
	}
	timings, err := internGroup(ctx, conn, e.Project, e.TimingsKey)
	if err != nil {
		return a, err
	}
	run, err := e.findRun(ctx, conn, group)
	if errors.Is(err, pgx.ErrNoRows) {
		if e.Digest != nil {
			return a, errNotSeeded
		}
		if err := seed(ctx, conn, e, group, timings); err != nil {
			return a, fmt.Errorf("seeding the run: %w", err)
		}
		run, err = e.findRun(ctx, conn, group)
	}
	if err != nil {
		return a, err
	}
	if err := e.agreesWith(ctx, conn, run); err != nil {
		return a, err
	}
	a.NewFiles, a.Link = run.newFiles, newLink(linkKey, run.id, run.pipeline, run.group)
	a.Replays, err = e.takeNode(ctx, conn, run.id, timings)
	if err == nil && run.accounted {
		a.Suspects, err = suspects(ctx, conn, run.id)
	}
	return a, err
}

func (e Entry) findRun(ctx context.Context, conn *pgx.Conn, group int64) (runRow, error) {
	var oldestProtocol int
	var dir string
	var accounted, cut bool
	run, err := scanRun(conn.QueryRow(ctx, `
		SELECT `+runColumns+`, oldest_protocol, coalesce(dir, ''), accounted, cut FROM test_balancing_runs r
		WHERE pipeline_id = $1 AND job_group_id = $2`, e.Pipeline, group), &oldestProtocol, &dir, &accounted, &cut)
	run.accounted, run.cut = accounted, cut
	if oldestProtocol > protocol {
		return run, ErrTooOld
	}
	if dir != "" && e.Dir != "" && dir != e.Dir {
		return run, fmt.Errorf("%w on the folder: this one has %q, the first had %q; give all the same PTB_DIR, or give each folder its own job or --group", ErrMismatch, e.Dir, dir)
	}
	return run, err
}

func (e Entry) oldestProtocol() int {
	if e.OwnPlace || e.Accounted || e.FailFast || e.ReplayFailed {
		return workerProtocol
	}
	return firstProtocol
}

// takeNode makes this attempt the node's newest, and returns how many batches the node has claimed.
// A worker's repeated call changes nothing, even if it arrives after the node has left.
func (e Entry) takeNode(ctx context.Context, conn *pgx.Conn, run, timings int64) (batches int, err error) {
	err = conn.QueryRow(ctx, `
		INSERT INTO test_balancing_nodes AS n (run_id, node_index, job_id, job_name, worker, timings_id, protocol, beating_job, entered_at, setup)
		VALUES ($1, $2, $3, nullif($4, ''), nullif($5, ''), $6, $7, CASE WHEN $8 THEN $3::bigint END, now(), $9)
		ON CONFLICT (run_id, node_index) DO UPDATE
			SET job_id = $3, job_name = coalesce(excluded.job_name, n.job_name), worker = excluded.worker, timings_id = $6, beating_job = excluded.beating_job,
				has_left = false, joined_at = NULL, running_work = 0, running_since = NULL, record = NULL,
				retried_at = now(), stopped = NULL, failed_late = false, held_until = NULL, may_cut_until = NULL,
				resume_from = CASE WHEN NOT n.failed_late AND (NOT n.has_left OR n.stopped IS NOT NULL OR EXISTS (
					SELECT FROM test_balancing_batches WHERE run_id = $1 AND node_index = $2 AND job_id = n.job_id AND exit_code IS DISTINCT FROM 0)
				) THEN n.resume_from ELSE $3 END
			WHERE (n.job_id < $3 OR n.job_id = $3 AND excluded.worker IS NULL) AND coalesce(n.job_name = excluded.job_name, true)
		RETURNING batches`, run, e.Node, e.Job, e.JobName, e.Worker, timings, protocol, e.Beats, plausible(e.Setup)).Scan(&batches)
	if !errors.Is(err, pgx.ErrNoRows) {
		return batches, err
	}
	var job int64
	var name, worker string
	err = conn.QueryRow(ctx, `
		SELECT job_id, coalesce(job_name, ''), coalesce(worker, ''), batches FROM test_balancing_nodes
		WHERE run_id = $1 AND node_index = $2`, run, e.Node).Scan(&job, &name, &worker, &batches)
	switch {
	case err != nil:
		return 0, err
	case name != "" && e.JobName != "" && name != e.JobName:
		return 0, fmt.Errorf("%w: the job %q is already node %d of %q, and this job is %q; give each job its own --node, or its own --group",
			ErrTaken, name, e.Node, e.Group, e.JobName)
	case job != e.Job:
		return 0, ErrShutOut
	case worker != e.Worker:
		return 0, fmt.Errorf("%w: this job asked for the files of %q a second time, and they are handed out once; give each call of ptb its own --group", ErrTaken, e.Group)
	}
	return batches, nil
}

func (e Entry) agreesWith(ctx context.Context, conn *pgx.Conn, r runRow) error {
	switch {
	case r.nodes != e.Nodes:
		return fmt.Errorf("%w on the node count: this one says %d, the first said %d; give each job a name of its own", ErrMismatch, e.Nodes, r.nodes)
	case r.mode != e.Mode:
		return fmt.Errorf("%w on the mode: this one is in %s mode, the first was in %s mode; give all the same PTB_MODE", ErrMismatch, e.Mode, r.mode)
	case r.accounted && !e.Accounted:
		return fmt.Errorf("%w on the framework: this one has none, and the first had one; give all the same --framework", ErrMismatch)
	case e.Accounted && !r.accounted:
		return fmt.Errorf("%w on the framework: this one has one, and the first had none; give all the same --framework, "+
			"upgrade ptb on any host that is too old for it, and run a new pipeline", ErrMismatch)
	case r.cut != e.Cut:
		return fmt.Errorf("%w on cutting: only some have --cut; give it to all or to none", ErrMismatch)
	case bytes.Equal(r.digest, e.Digest):
		return nil
	case e.Digest != nil:
		return ErrNeedFiles // to name the difference
	case bytes.Equal(r.digest, Digest(e.Files)):
		return nil
	}
	rows, _ := conn.Query(ctx, `
		SELECT path FROM `+r.partition+` JOIN test_balancing_files ON id = file_id
		WHERE `+wholeRun+` ORDER BY path`, r.pipeline, r.group)
	theirs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	ours := policy.Paths(e.Files)
	return fmt.Errorf("%w on the files: this one lists %d, the first listed %d. Only here: %s. Only there: %s. "+
		"Every node must list the same files: use the same PTB_ variables, and have git ignore generated files. Two calls in one job each need their own --group",
		ErrMismatch, len(ours), len(theirs), missingFrom(theirs, ours), missingFrom(ours, theirs))
}

// missingFrom names the first few of others that the sorted list lacks.
func missingFrom(list, others []string) string {
	return human.Some(slices.DeleteFunc(slices.Clone(others), func(name string) bool {
		_, found := slices.BinarySearch(list, name)
		return found
	}))
}
