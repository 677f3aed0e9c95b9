package stages

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

// source hands out this node's batches: from the database, or under
// PTB_ON_ERROR=run-all, if that fails, every file that the node hasn't had.
type source struct {
	job     *balancedJob
	listing jobfiles.Listing
	node    *balance.Node // nil once the source has fallen back

	batches []*worker.Batch // handed out
	codes   []int           // of those that have ended
	done    bool            // the node has done its part
	failure error           // why it never will
}

// join reports whether the script is needed at all.
func (s *source) join(ctx context.Context) (needed bool, err error) {
	j := s.job
	url, err := j.config.Database()
	var store *balance.Store
	if err == nil {
		store, err = balance.Open(url, j.config.DatabaseRetry)
	}
	if err == nil {
		s.node, err = store.Join(ctx, balance.Attempt{
			Project: j.job.Project, Pipeline: j.job.Pipeline, PipelineCreated: j.job.PipelineCreated,
			Group: j.job.Group, TimingsKey: j.timingsKey, Job: j.job.ID, Node: j.job.Node, Nodes: j.job.Nodes,
			Mode: j.mode, Policy: j.policy, Files: s.listing.Files, Deadline: deadline(j.job),
		})
	}
	if err == nil {
		needed, err = s.node.Needed(ctx)
	}
	if err != nil {
		return true, s.fallBack(ctx, err)
	}
	j.log.Say("node %d of %d of %s, in %s mode (ptb %s); %s in all, %d new",
		j.job.Node, j.job.Nodes, j.job.Group, j.mode, j.version, human.Count(len(s.listing.Files), "file"), s.node.NewFiles())
	return needed, nil
}

// fallBack returns nil if the node is now to run everything.
func (s *source) fallBack(ctx context.Context, err error) error {
	mendable := !jobsFault(err) || errors.Is(err, balance.ErrExpired)
	if ctx.Err() != nil || !mendable || s.job.mode == balance.Split && len(s.batches) > 0 {
		return err
	}
	s.job.admin.WithError(err).Warn("a node couldn't get its share")
	if !s.job.runAll {
		return fmt.Errorf("getting this node's share: %w", err)
	}
	s.job.log.Warn("can't get this node's share: %v\nPTB_ON_ERROR is run-all, so this node runs every file", err)
	s.node = nil
	return nil
}

// Next implements worker.Source.
func (s *source) Next(ctx context.Context, last *balance.Result) (*worker.Batch, error) {
	if s.done || s.failure != nil {
		return nil, s.failure
	}
	if running := len(s.codes) < len(s.batches); running != (last != nil) {
		return nil, errors.New("a batch's result must come before the next batch, and only then")
	}
	if last != nil {
		if s.codes = append(s.codes, last.ExitCode); s.node != nil {
			s.node.Finish(*last)
		}
	}
	batch, err := s.claim(ctx)
	if s.failure, s.done = err, err == nil && batch == nil; batch != nil {
		batch.Batch, batch.NotFiles = len(s.batches)+1, s.listing.NotFiles
		s.batches = append(s.batches, batch)
	}
	return batch, err
}

func (s *source) claim(ctx context.Context) (*worker.Batch, error) {
	if s.node == nil {
		return s.everythingElse(), nil
	}
	b, err := s.node.Next(ctx)
	if warning := s.node.Warning(); warning != nil {
		s.job.log.Warn("nothing was learned from the last batch: %v", warning)
	}
	if err != nil {
		if err := s.fallBack(ctx, err); err != nil {
			return nil, err
		}
		return s.everythingElse(), nil
	}
	if b == nil {
		return nil, nil
	}
	title := fmt.Sprintf("batch %d: %s", b.Number, human.Count(len(b.Files), "file"))
	if s.job.mode == balance.Split {
		title = "this node's share: " + human.Count(len(b.Files), "file")
	}
	if b.Expected > 0 {
		title += ", about " + human.Seconds(b.Expected)
	} else {
		title += ", with no timings yet to say how long"
	}
	if b.Replay {
		title += ", replayed from an earlier attempt"
	}
	return &worker.Batch{Delivery: jobfiles.Delivery{Files: b.Files}, Title: title}, nil
}

func (s *source) everythingElse() *worker.Batch {
	had := map[string]bool{}
	for _, batch := range s.batches {
		for _, file := range batch.Files {
			had[file] = true
		}
	}
	var rest []string
	for _, f := range s.listing.Files {
		if !had[f.Path] {
			rest = append(rest, f.Path)
		}
	}
	if len(rest) == 0 {
		return nil
	}
	return &worker.Batch{Delivery: jobfiles.Delivery{Files: rest}, Title: "running all " + human.Count(len(rest), "remaining file")}
}

// maintain does the daily upkeep beside the tests, if it is due. What it
// returns gives that a moment to end, and then leaves the rest to a later job.
func (s *source) maintain(ctx context.Context) (finish func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func(node *balance.Node) {
		defer close(done)
		if node == nil {
			return
		}
		if err := node.MaintainIfDue(ctx); err != nil && ctx.Err() == nil {
			s.job.admin.WithError(err).Warn("the daily maintenance failed; run `ptb maintain` to see whether it still does")
		}
	}(s.node)
	return func() {
		defer time.AfterFunc(300*time.Millisecond, cancel).Stop()
		<-done
		cancel()
	}
}

func (s *source) summarize() {
	if len(s.batches) == 0 {
		s.job.log.Say("nothing to run: the other nodes have all the files, so the tests are skipped here")
	}
}

// showBatches lets someone without database access repeat a failure that depends on order.
func (s *source) showBatches() {
	if len(s.batches) == 0 {
		return
	}
	log, room := s.job.log, 1<<20 // GitLab cuts a log off at 4 MB by default
	defer log.Section("ptb_batches", true, "this node's batches in order; to repeat them, give each line's files to the test command")()
	for i, batch := range s.batches {
		outcome := "didn't end"
		if i < len(s.codes) {
			outcome = fmt.Sprint("exit code ", s.codes[i])
		}
		line := shell.Join(batch.Arguments())
		if room -= len(line); room < 0 {
			log.Say("the rest is too long for a log; `ptb batches --pipeline %d --node %d` prints it", s.job.job.Pipeline, s.job.job.Node)
			return
		}
		log.Say("batch %d (%s): %s", i+1, outcome, line)
	}
}
