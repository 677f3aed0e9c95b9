package balance

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Batch is what a node hands to the test command at once.
type Batch struct {
	Number   int      // from 1, on its node
	Files    []string // in bytewise order
	Expected float64  // seconds; 0 if the run has no basis for a guess
	Replay   bool     // an earlier attempt had it

	Piece      bool        // it is cases that a node put back
	Narrowed   bool        // it leaves out what an earlier attempt passed. If that is all of it, it has no files
	Selections []Selection // for the files of which only some cases are to run
	Guesses    []Guess     // for each file, if the node may cut it
}

// Step asks for the batch that follows a given one. It says all that the store needs, so any process can answer it.
type Step struct {
	Project, Pipeline int64
	Group             string
	Job               int64
	Node              int

	After  int     // the number of the batch that has just ended, or 0 at the start
	Result *Result // of that batch

	Replays  int // as the admission gave it. A node that has fewer batches on record has lost claims.
	Files    int // in the run; a large run's calls get more time
	Policy   policy.Policy
	Deadline time.Time // when the node's tests must have ended; zero for never

	PutBack      int  // the pieces that this attempt knows to be stored. A node that has fewer on record has lost them.
	FailFast     int  // stop once the run has this many failures; 0 for never
	ReplayFailed bool // replay only what didn't pass, if the earlier attempt left anything to point at
}

// Reply answers a step.
type Reply struct {
	// Batch is nil once the node has left the run, which is the only state in which it may be green, or if it is to wait.
	Batch *Batch
	// Wait asks the node to repeat the step soon, since another could still put cases back. It comes only in a run that cuts.
	Wait bool
	// Warning is a failure to learn, which never stops a node.
	Warning error
}

// brokenAfter is how many batches in a row may fail far faster than expected.
// On a warm node they must also hold at least brokenAfterFiles files.
const brokenAfter, brokenAfterFiles = 3, 10

// Advance saves a batch's result and returns the next batch: first those of
// earlier attempts, then new claims. A step that is repeated, or that arrives
// late, gets the same batch and changes nothing.
func (s *Store) Advance(ctx context.Context, step Step) (Reply, error) {
	if step.After < 0 || step.After > MaxFiles || step.After == 0 && step.Result != nil {
		return Reply{}, invalid("there is no batch %d to follow", step.After)
	}
	if err := checkNames(step.Group); err != nil {
		return Reply{}, err
	}
	if step.Policy.Warm {
		s.lingering.serveWarmNode()
	}
	c := &call{Step: step}
	err := s.retry(ctx, min(max(step.Files, 0), MaxFiles), c.advance)
	return c.reply, err
}

// call is a step while the store works on it.
type call struct {
	Step
	reply Reply

	// Each try reads these afresh.
	run runRow
	state
	timings    int64     // the id of the node's timings key
	last       lastBatch // the batch numbered After
	resumeFrom int64     // these two are columns of the node's row
	stopped    string

	skipsTurn bool // see turnSQL
}

type lastBatch struct {
	handedOut, ended bool
	work             float64
	files            int
}

func (c *call) mine() *newestAttempt { return &c.attempts[c.Node-1] }

func (c *call) advance(ctx context.Context, conn *pgx.Conn) (err error) {
	c.reply.Wait = false
	if err := c.read(ctx, conn); err != nil {
		return err
	}
	if c.Result != nil && !c.last.ended {
		if err := c.save(ctx, conn); err != nil {
			return err
		}
	}
	switch {
	case c.run.mode == Split && c.After > 0, c.Result != nil && c.Result.Last && c.Result.ExitCode != 0:
		_, err = c.leave(ctx, conn, true)
	case c.looksBroken():
		if _, err = c.leave(ctx, conn, true); err == nil {
			err = ErrBroken
		}
	default:
		if err = c.failFast(ctx, conn); err == nil {
			c.reply.Batch, err = c.next(ctx, conn)
		}
		if err == nil && c.reply.Batch != nil {
			err = c.complete(ctx, conn, c.reply.Batch)
		}
	}
	return err
}

// complete adds to a batch what cutting and resuming need.
func (c *call) complete(ctx context.Context, conn *pgx.Conn, b *Batch) (err error) {
	switch {
	case c.run.cut && b.Replay:
		b.Guesses, err = nil, c.leaveOutPieces(ctx, conn, b)
	case c.run.cut:
		err = c.addCaseTimes(ctx, conn, b)
	}
	if err == nil && b.Replay && c.ReplayFailed {
		err = c.resume(ctx, conn, b)
	}
	return err
}

// looksBroken asks more of a warm node, whose three batches may be three files that simply fail. Its failures must
// add up to a node's whole share, so that failing files can't stop all the nodes while others have yet to run.
func (c *call) looksBroken() bool {
	failed := c.mine().fastFailures
	if c.Policy.Warm && (failed.files < brokenAfterFiles || failed.work < c.run.work/float64(c.run.nodes)) {
		return false
	}
	return failed.batches >= brokenAfter
}

// thisRun finds a run by its project ($1), pipeline ($2) and group's name ($3).
const thisRun = "pipeline_id = $2 AND job_group_id = (SELECT id FROM test_balancing_job_groups WHERE project_id = $1 AND name = $3)"

// read reads the run, and checks that it still has this attempt and all that it claimed.
func (c *call) read(ctx context.Context, conn *pgx.Conn) error {
	var statements pgx.Batch
	statements.Queue(`
		SELECT `+runColumns+`, coalesce(n.timings_id, 0), b.work IS NOT NULL, b.took IS NOT NULL, coalesce(b.work, 0), coalesce(b.files, 0),
			r.prior_per_file, r.prior_restarted, r.stride, r.accounted, r.cut, n.resume_from, coalesce(n.stopped, '')
		FROM test_balancing_runs r
		JOIN test_balancing_nodes n ON n.run_id = r.id AND n.node_index = $4
		LEFT JOIN test_balancing_batches b ON b.run_id = r.id AND b.node_index = $4 AND number = $6 AND b.job_id = $5
		WHERE `+thisRun, c.Project, c.Pipeline, c.Group, int64(c.Node), c.Job, c.After,
	).QueryRow(func(row pgx.Row) (err error) {
		var perFile float64
		var stride int
		var restarted, accounted, cut bool
		c.run, err = scanRun(row, &c.timings, &c.last.handedOut, &c.last.ended, &c.last.work, &c.last.files, &perFile, &restarted, &stride, &accounted, &cut, &c.resumeFrom, &c.stopped)
		c.run.prior.PerFile, c.run.prior.Restarted, c.run.stride, c.run.accounted, c.run.cut = perFile, restarted, stride, accounted, cut
		return err
	})
	statements.Queue("SELECT "+nodeColumns+" FROM test_balancing_nodes WHERE run_id = (SELECT id FROM test_balancing_runs WHERE "+thisRun+")",
		c.Project, c.Pipeline, c.Group,
	).Query(func(rows pgx.Rows) (err error) {
		c.state, err = c.run.scanState(rows)
		return err
	})
	switch err := send(ctx, conn, &statements); {
	case errors.Is(err, pgx.ErrNoRows):
		return ErrLostClaims
	case err != nil:
		return err
	case c.mine().job > c.Job:
		return ErrShutOut
	case c.mine().job < c.Job, c.mine().batches < max(c.After, c.Replays), c.After > 0 && !c.last.handedOut:
		return ErrLostClaims
	}
	return c.checkPutBack(ctx, conn)
}

func (c *call) next(ctx context.Context, conn *pgx.Conn) (*Batch, error) {
	for {
		// A batch that is on record was an earlier attempt's, or this one's whose answer got lost.
		onRecord := c.After < c.mine().batches
		if !onRecord && c.Nodes[c.Node-1].Left { // the answer got lost, and leaving again gives the same one
			left, err := c.leave(ctx, conn, true)
			if err == nil && !left {
				err = ErrShutOut
			}
			return nil, cmp.Or(err, c.redIfStopped())
		}
		claim := c.claim()
		if share, dealt := claim.OwnShare(c.Progress, c.Node-1, c.timeLeft()); dealt && !onRecord {
			if batch, err := c.take(ctx, conn, share, false); err != nil || batch != nil {
				return batch, err
			}
		}
		if c.run.cut {
			if batch, err := c.takePiece(ctx, conn, claim, onRecord); err != nil || batch != nil {
				return batch, err
			}
		}
		if onRecord || c.pendingFiles > 0 {
			if batch, err := c.take(ctx, conn, claim, onRecord); err != nil || batch != nil {
				return batch, err
			}
		}
		// Nothing came: the rest is drained, locked by claims in flight, or too long for the time left.
		var err error
		if c.reply.Wait, err = c.shouldWait(ctx, conn, claim); err != nil || c.reply.Wait {
			return nil, err
		}
		if left, err := c.leave(ctx, conn, false); err != nil || left {
			return nil, cmp.Or(err, c.redIfStopped())
		}
		if err := c.checkTime(ctx, conn); err != nil {
			return nil, err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
		if err := c.read(ctx, conn); err != nil {
			return nil, err
		}
	}
}

func (c *call) claim() policy.Claim { return c.Policy.Claim(c.Progress, c.Node-1, c.timeLeft()) }

func (c *call) timeLeft() float64 {
	if c.Deadline.IsZero() {
		return math.Inf(1)
	}
	return time.Until(c.Deadline).Seconds()
}

// expected is the seconds that a batch should take, or 0 while the run has neither history nor a finished batch.
func (c *call) expected(claim policy.Claim, work float64) float64 {
	if c.run.knownWork == 0 && !slices.ContainsFunc(c.Nodes, func(n policy.Node) bool { return n.Batches > 0 }) {
		return 0
	}
	return claim.Startup + claim.Pace*work
}

// checkTime fails if the node's time is up while files are pending. Only the
// clock decides that: until then, the last node tries files however long they seem.
func (c *call) checkTime(ctx context.Context, conn *pgx.Conn) error {
	if c.timeLeft() > 0 || !c.Nodes[c.Node-1].Joined {
		return nil
	}
	var pending bool
	err := conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM `+c.run.partition+` WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index IS NULL) OR `+piecesPending("$3"),
		c.run.pipeline, c.run.group, c.run.id).Scan(&pending)
	if pending {
		return ErrOutOfTime
	}
	return err
}

// leave records that the node is done, if it may be: it has had all of its
// batches, and either nothing is pending or another node has yet to leave. The
// run's lock keeps two nodes from each relying on the other.
//
// A node that is red already, or that can't take others' files, leaves regardless.
// The last node to leave gets ErrNoCases if no batch of the run had a test case.
func (c *call) leave(ctx context.Context, conn *pgx.Conn, regardless bool) (left bool, err error) {
	var noCases bool
	err = inTransaction(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT FROM test_balancing_runs WHERE id = $1 FOR UPDATE", c.run.id); err != nil {
			return err
		}
		err := tx.QueryRow(ctx, `
			UPDATE test_balancing_nodes SET has_left = true, running_work = 0
			WHERE run_id = $3 AND node_index = $4 AND job_id = $5 AND ($8 OR batches = $6 AND (
				NOT EXISTS (SELECT FROM `+c.run.partition+` WHERE pipeline_id = $1 AND job_group_id = $2 AND node_index IS NULL)
					AND NOT `+piecesPending("$3")+`
				OR (SELECT count(*) FROM test_balancing_nodes WHERE run_id = $3 AND node_index <> $4 AND has_left) < $7))
			RETURNING coalesce(stopped, ''), (SELECT count(*) FROM test_balancing_nodes WHERE run_id = $3 AND node_index <> $4 AND has_left) = $7 AND `+hasNoCases("$3"),
			c.run.pipeline, c.run.group, c.run.id, c.Node, c.Job, c.After, c.run.nodes-1, regardless).Scan(&c.stopped, &noCases)
		left = err == nil
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	})
	if err == nil && noCases {
		err = ErrNoCases
	}
	return left && err == nil, err
}

// hasNoCases is SQL that is true if a run has batches, and the reports of its nodes' latest attempts have no test case at all.
func hasNoCases(runID string) string {
	return `(SELECT coalesce(bool_and(no_cases), false) FROM test_balancing_batches
		JOIN test_balancing_nodes USING (run_id, node_index, job_id) WHERE run_id = ` + runID + `)`
}
