package worker

import (
	"context"
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

const (
	// A node pulses every second at first. That slows to a twentieth of its time so far, up to slowestPulse, to spare the database.
	pulseEvery, slowestPulse = time.Second, 5 * time.Second
	// Between two cases a node thinks of cutting at most this often, so that a file of many quick cases isn't slowed.
	thinkEvery = 50 * time.Millisecond
	// A pulse that puts nothing back can be missed, so the tests wait no longer than this for it.
	pulseLimit = 2 * time.Second
)

// steering is what a session keeps in order to cut files and to fail fast.
type steering struct {
	outlook        policy.Outlook
	heard, thought time.Time // when the outlook came, and when the node last thought of cutting
	quietUntil     time.Time // after a pulse that failed
	pieces         int       // that the batch has put back
	cuts           bool      // the batch may be cut
	stop           string    // why the node is to stop after the case in hand
}

// found plans a file that the adapter has loaded.
func (s *session) found(event framework.Event) {
	for _, e := range s.account.byName[event.File] {
		e.plan = newPlan(event)
		if missing := e.plan.narrow(e.selection); len(missing) > 0 {
			s.fail("%s has no case named %s, though another process found it there, so the ids of its cases differ between nodes or runs. "+
				"Give them ids that don't depend on chance, time or the order of a set. Until then --retry-tests and --replay failed can't work for them, and with --cut the file must be in --keep-whole",
				e.Name, human.Some(missing))
		}
		// Sizes stand in for guesses in a first run. A framework that can be cut only now has nothing better to go by.
		e.plan.guess(e.guess, s.batch.Expected == 0 && s.warm())
	}
	s.thought = time.Time{}
}

// asked tells the adapter which cases of a file to leave out.
func (s *session) asked(ctx context.Context, event framework.Event) {
	entries := s.account.byName[event.File]
	if len(entries) == 0 || entries[0].plan == nil {
		s.adapter.answer(nil)
		return
	}
	e := entries[0]
	if time.Since(s.thought) > thinkEvery {
		s.cut(ctx, e)
	}
	if s.stop != "" {
		for _, u := range e.plan.in(waiting) {
			e.plan.drop(u, abandoned)
		}
	}
	dropped := e.plan.answer(event.Case)
	if !s.warm() { // it won't ask again
		for _, u := range e.plan.in(waiting) {
			u.state = started
		}
	}
	s.adapter.answer(dropped)
}

// tick is what the node does every second, whatever the tests are doing.
func (s *session) tick(ctx context.Context) {
	if time.Since(s.heard)+pulseEvery/2 > min(max(time.Since(s.began)/20, pulseEvery), slowestPulse) {
		s.pulse(ctx)
	}
	if e := s.account.inHand; e != nil && s.warm() {
		s.cut(ctx, e)
	}
}

// mayCut reports whether any of a file could yet be put back.
func (s *session) mayCut(e *entry) bool {
	switch {
	case !s.cuts, s.stop != "", s.oneBatch, e.closed, s.KeepWhole.Cover(e.Name), len(s.account.byName[realPath(e.Path)]) > 1:
		return false
	case e.plan == nil:
		return true
	}
	waiting := casesOf(e.plan.in(waiting))
	return len(waiting) > 0 && !slices.ContainsFunc(casesOf(e.plan.units), unfit)
}

// held is the seconds that the node expects to need for its batch, except for one file.
func (s *session) held(except *entry) (seconds float64) {
	for _, e := range s.account.entries {
		switch {
		case e == except, e.closed:
		case e.plan != nil:
			_, each, busy := e.plan.left(s.caseEnded)
			seconds += busy + sum(each)
		case s.batch.Expected > 0 || !s.warm():
			seconds += e.guess.Seconds
		}
	}
	return seconds
}

func sum(all []float64) (total float64) {
	for _, one := range all {
		total += one
	}
	return total
}

// cut puts back some of a file's cases if they would keep the node too long.
func (s *session) cut(ctx context.Context, e *entry) {
	defer func() { s.thought = time.Now() }()
	if e.plan == nil || !s.mayCut(e) {
		return
	}
	// Until a case has ended, a long one may be the application's boot.
	units, each, busy := e.plan.left(s.caseEnded)
	later := s.held(e)
	// The other nodes have worked on since the last pulse. Only if that calls for a cut is it worth asking again.
	guessed := s.outlook
	guessed.Seconds = max(0, guessed.Seconds-since(s.heard)*float64(guessed.Nodes-1))
	if guessed.Nodes > 0 && len(guessed.Cut(each, busy, later, e.plan.load)) == 0 || !s.pulse(ctx) || s.stop != "" {
		return
	}
	var pieces []balance.Piece
	var gone []*unit
	for _, indexes := range s.outlook.Cut(each, busy, later, e.plan.load) {
		s.pieces++
		piece := balance.Piece{Serial: s.pieces, File: e.Name}
		for _, i := range indexes {
			piece.Cases, piece.Seconds, gone = append(piece.Cases, units[i].names...), piece.Seconds+each[i], append(gone, units[i])
		}
		pieces = append(pieces, piece)
	}
	if len(pieces) > 0 {
		s.putBack(ctx, e, pieces, gone)
	}
}

// putBack drops the units, unless the node is to run everything anyway. If it can't be sure that
// the pieces are stored, it is red, and its retry replays whatever isn't in a piece.
func (s *session) putBack(ctx context.Context, e *entry, pieces []balance.Piece, gone []*unit) {
	request := s.pulseRequest()
	request.Pieces = pieces
	for _, piece := range pieces {
		request.Held -= piece.Seconds
	}
	answer, err := s.feed.Pulse(ctx, request)
	switch {
	case err == nil:
		s.outlook, s.heard, s.stop = answer.Outlook, time.Now(), answer.Stop
	case s.feed.worker.RunAll && api.CodeOf(err).Outage():
		s.cuts = false
		return
	default:
		s.cuts, s.halted = false, true
		s.fail("putting cases of %s back in the queue: %v", e.Name, err)
	}
	e.cut = true
	for _, u := range gone {
		e.plan.drop(u, elsewhere)
	}
	s.cutFiles[e.Name] = append(s.cutFiles[e.Name], casesOf(gone)...)
}

func (s *session) pulseRequest() (r api.PulseRequest) {
	if s.Cut {
		r.Held, r.MayCut = s.held(nil), slices.ContainsFunc(s.account.entries, s.mayCut)
	}
	if s.RetryTests == 0 { // otherwise a failure counts only once its retries have failed too
		r.Failures = s.account.failures()
	}
	return r
}

// pulse tells the coordinator how the batch stands, and reports whether it answered.
func (s *session) pulse(ctx context.Context) bool {
	if !s.Cut && s.FailFast == 0 || len(s.account.entries) == 0 || time.Now().Before(s.quietUntil) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pulseLimit)
	defer cancel()
	answer, err := s.feed.Pulse(ctx, s.pulseRequest())
	if err != nil { // the next claim meets the same fault, and reports it
		s.quietUntil = time.Now().Add(5 * pulseLimit)
		return false
	}
	s.outlook, s.heard, s.stop = answer.Outlook, time.Now(), answer.Stop
	return true
}
