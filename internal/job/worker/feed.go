package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
)

// Batch is a delivery with its line for the log.
type Batch struct {
	jobfiles.Delivery
	Title string

	// These are as in api.Batch, and count only with a framework.
	Expected        float64
	Piece, Narrowed bool
	Selections      []balance.Selection
	Guesses         []balance.Guess
}

// Feed gets a node's batches from its coordinator, and is the one place that keeps count of them.
// Under PTB_ON_ERROR=run-all, once the coordinator is away, it hands out every file that the node hasn't had.
type Feed struct {
	worker   Worker
	listing  jobfiles.Listing
	replays  int
	alone    bool // it no longer asks the coordinator
	indexed  bool // the cancellation index follows the job
	suspects []balance.Case

	batches []*Batch // handed out
	codes   []int    // of those that have ended
	putBack int      // pieces that the coordinator has stored
	inPart  []string // the files of which the node has had only some cases
}

// Join enters the node in its run. Most nodes find the run seeded, and so send only a digest of their files.
func (w Worker) Join(ctx context.Context, listing jobfiles.Listing) (*Feed, error) {
	w.remark(listing)
	request := api.JoinRequest{
		Place: w.Place, Worker: w.Name, Mode: w.Mode, Dir: w.Dir, TimingsKey: w.TimingsKey, Policy: w.Policy,
		JobName: w.Job.Name, PipelineCreated: w.Job.PipelineCreated, Digest: balance.Digest(listing.Files),
		Accounted: w.session != nil, Warm: w.warm(), Cut: w.session != nil && w.session.Cut,
		FailFast: w.FailFast > 0, ReplayFailed: w.ReplayFailed, Commit: w.Commit, Ref: w.Ref, Beats: w.heart != nil, Presence: w.presence,
	}
	if !w.Job.Began.IsZero() {
		request.Setup = since(w.Job.Began)
	}
	answer, err := w.Coordinator.Join(ctx, request)
	if api.CodeOf(err) == api.NeedFiles {
		request.Digest, request.Files = nil, api.WireFiles(listing.Files)
		answer, err = w.Coordinator.Join(ctx, request)
	}
	f := &Feed{worker: w, listing: listing, replays: answer.Replays, suspects: answer.Suspects, indexed: answer.Indexed}
	if err != nil {
		if err := f.goOnAlone(ctx, err); err != nil {
			return f, err
		}
	}
	w.Summary.begin(fmt.Sprintf("node %d of %d of %s", w.Place.Node, w.Place.Nodes, w.Place.Group))
	if len(listing.Files) == 0 {
		w.Summary.idle = "no file is selected, which PTB_ALLOW_EMPTY allows"
	}
	if !f.alone {
		w.Log.Say("%s, in %s mode (ptb %s); %s in all, %d new", w.Summary.node, w.Mode, w.Version, human.Count(len(listing.Files), "file"), answer.NewFiles)
		w.Summary.page = findPage(answer.Page, w.Server)
		w.Summary.page.say(w.Log)
	}
	for _, warning := range answer.Warnings {
		w.Log.Warn("%s", warning)
	}
	return f, nil
}

// goOnAlone returns nil if the node is now to run everything. Only an outage or an expired
// pipeline allows that: any other error is a mistake, which running everything would hide.
func (f *Feed) goOnAlone(ctx context.Context, err error) error {
	code := api.CodeOf(err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !code.Outage() && code != api.Expired, f.hasWholeShare():
		return err
	case !f.worker.RunAll:
		return fmt.Errorf("getting this node's share: %w", err)
	}
	f.worker.Log.Warn("can't get this node's share: %v\nPTB_ON_ERROR is run-all, so this node runs every file", err)
	f.alone = true
	return nil
}

func (f *Feed) hasWholeShare() bool { return f.worker.Mode == balance.Split && len(f.batches) > 0 }

// Next takes the result of the last batch, if there was one, and returns the next, or nil when the node has done its part.
func (f *Feed) Next(ctx context.Context, last *api.Result) (*Batch, error) {
	if running := len(f.codes) < len(f.batches); running != (last != nil) {
		return nil, errors.New("a batch's result must come before the next batch, and only then")
	}
	if last != nil {
		f.codes = append(f.codes, last.ExitCode)
	}
	for {
		batch, err := f.claim(ctx, last)
		if batch == nil {
			return nil, err
		}
		batch.Batch, batch.NotFiles = len(f.batches)+1, f.listing.NotFiles
		f.batches = append(f.batches, batch)
		if len(batch.Files) > 0 {
			return batch, err
		}
		last, f.codes = &api.Result{}, append(f.codes, 0) // an earlier attempt passed it, as the coordinator has recorded
	}
}

// Pulse tells the coordinator how the batch in hand stands. A node that is alone hears nothing.
func (f *Feed) Pulse(ctx context.Context, r api.PulseRequest) (api.PulseAnswer, error) {
	if f.alone {
		return api.PulseAnswer{}, api.Errorf(api.Unavailable, "this node runs every file")
	}
	for _, piece := range r.Pieces {
		f.inPart = append(f.inPart, piece.File)
	}
	r.Group, r.Node, r.Batch, r.FailFast = f.worker.Place.Group, f.worker.Place.Node, len(f.batches), f.worker.FailFast
	answer, err := f.worker.Coordinator.Pulse(ctx, r)
	if err == nil {
		f.putBack += len(r.Pieces)
	}
	return answer, err
}

// ask repeats a request for as long as the coordinator says that another node could still put cases back.
func (f *Feed) ask(ctx context.Context, request api.NextRequest) (api.NextAnswer, error) {
	var warning string
	for began := time.Now(); ; {
		if deadline := f.worker.Job.Deadline; !deadline.IsZero() {
			request.SecondsLeft = new(time.Until(deadline).Seconds())
		}
		answer, err := f.worker.Coordinator.Next(ctx, request)
		answer.Warning = cmp.Or(warning, answer.Warning)
		if err != nil || !answer.Wait {
			return answer, err
		}
		if warning = answer.Warning; request.Result != nil {
			request.Result = &api.Result{ExitCode: request.Result.ExitCode} // the whole of it is on record now
		}
		pause(ctx, min(max(time.Since(began)/10, 50*time.Millisecond), time.Second))
	}
}

func (f *Feed) claim(ctx context.Context, last *api.Result) (*Batch, error) {
	if f.alone {
		return f.everythingElse(last), nil
	}
	w := f.worker
	request := api.NextRequest{
		Group: w.Place.Group, Node: w.Place.Node, After: len(f.batches), Result: f.withBlobs(last),
		Replays: f.replays, Files: len(f.listing.Files), Policy: w.Policy, Warm: w.warm(), PutBack: f.putBack, FailFast: w.FailFast, ReplayFailed: w.ReplayFailed,
	}
	answer, err := f.ask(ctx, request)
	if code := api.CodeOf(err); f.hasWholeShare() && code.Outage() && code != api.LostClaims && ctx.Err() == nil {
		// The node has run all that it ever would, so its outcome no longer depends on the coordinator.
		answer.Warning, err = err.Error(), nil
	}
	if answer.Warning != "" {
		w.Log.Warn("nothing was learned from the last batch: %s", answer.Warning)
	}
	switch {
	case err != nil:
		if err := f.goOnAlone(ctx, err); err != nil {
			return nil, err
		}
		return f.everythingElse(last), nil
	case answer.Batch == nil:
		return nil, nil
	}
	if w.heart != nil {
		w.heart.claimed()
	}
	return f.accept(answer.Batch)
}

// accept checks that a batch is the one asked for, and has only this job's own files, since they become a command's arguments.
func (f *Feed) accept(b *api.Batch) (*Batch, error) {
	if b.Number != len(f.batches)+1 || len(b.Files) == 0 && !b.Narrowed || slices.ContainsFunc(b.Files, func(name string) bool { return f.listing.Find(name) == nil }) {
		return nil, fmt.Errorf("asked for batch %d, and got a batch %d that isn't of this job's files; check that no proxy caches ptb's answers", len(f.batches)+1, b.Number)
	}
	title := fmt.Sprintf("batch %d: %s", b.Number, human.Count(len(b.Files), "file"))
	if f.worker.Mode == balance.Split {
		title = "this node's share: " + human.Count(len(b.Files), "file")
	}
	if b.Piece && len(b.Selections) > 0 {
		title = fmt.Sprintf("batch %d: %s of %s", b.Number, human.Count(len(b.Selections[0].Only), "case"), b.Files[0])
	}
	switch {
	case b.Narrowed:
		title += ", which didn't pass"
	case b.Expected > 0:
		title += ", about " + human.Seconds(b.Expected)
	default:
		title += ", with no timings yet to say how long"
	}
	if b.Replay {
		title += ", replayed from an earlier attempt"
	}
	for _, s := range b.Selections {
		f.inPart = append(f.inPart, s.File)
	}
	return &Batch{
		Delivery: jobfiles.Delivery{Files: b.Files}, Title: title,
		Expected: b.Expected, Piece: b.Piece, Narrowed: b.Narrowed, Selections: b.Selections, Guesses: b.Guesses,
	}, nil
}

// withBlobs gives a result the fingerprint of each file of its batch, so that history can follow a rename.
func (f *Feed) withBlobs(last *api.Result) *api.Result {
	if last == nil {
		return nil
	}
	reported := make(map[string]api.FileResult, len(last.Files))
	for _, file := range last.Files {
		reported[file.Path] = file
	}
	result := *last
	result.Files, result.NoCases = nil, last.NoCases && !f.worker.Selection.AllowEmpty
	for _, name := range f.batches[len(f.batches)-1].Files {
		file := reported[name]
		file.Path, file.Blob = name, f.listing.Find(name).Blob
		if file.Blob != 0 || file.Seconds != nil {
			result.Files = append(result.Files, file)
		}
	}
	return &result
}

func (f *Feed) everythingElse(last *api.Result) *Batch {
	had := map[string]bool{}
	for _, batch := range f.batches {
		for _, file := range batch.Files {
			had[file] = true
		}
	}
	for _, file := range f.inPart {
		had[file] = false
	}
	rest := slices.DeleteFunc(f.listing.Paths(), func(name string) bool { return had[name] })
	if len(rest) == 0 || last != nil && last.Last {
		return nil
	}
	return &Batch{Delivery: jobfiles.Delivery{Files: rest}, Title: "running all " + human.Count(len(rest), "remaining file")}
}

// ShowBatches says what a retry has left out of its batches. If the node has failed it lists
// them, so that someone without database access can repeat a failure that depends on order.
func (f *Feed) ShowBatches(failed bool) {
	if narrowed := slices.DeleteFunc(slices.Clone(f.batches), func(b *Batch) bool { return !b.Narrowed }); len(narrowed) > 0 {
		f.worker.Log.Say("--replay failed left out what an earlier attempt had passed in %s, so this job's reports and coverage lack those tests", human.Count(len(narrowed), "batch"))
		f.worker.Summary.idle = "an earlier attempt has passed all of this node's files"
	}
	if len(f.batches) == 0 || !failed {
		return
	}
	log, room := f.worker.Log, 1<<20 // GitLab cuts a log off at 4 MB by default
	defer log.Section("ptb_batches", true, "this node's batches in order; to repeat them, give each line's files to the test command")()
	for i, batch := range f.batches {
		outcome := "didn't end"
		if i < len(f.codes) {
			outcome = fmt.Sprint("exit code ", f.codes[i])
		}
		if len(batch.Files) == 0 {
			continue
		}
		if slices.ContainsFunc(batch.Files, func(file string) bool { return slices.Contains(f.inPart, file) }) {
			outcome += ", not all cases"
		}
		line := shell.Join(batch.Arguments())
		room -= len(line)
		if room < 0 {
			log.Say("the rest is too long for a log; `ptb batches --pipeline ID --node %d` prints it", f.worker.Place.Node)
			return
		}
		log.Say("batch %d (%s): %s", i+1, outcome, line)
	}
}
