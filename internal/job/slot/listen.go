package slot

import (
	"context"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// listen takes events until the process asks for more, or has ended. It returns true for the former.
func (t *turn) listen(ctx context.Context) (waiting bool) {
	var ticks <-chan time.Time
	if t.Cut {
		ticker := t.Clock.NewTicker(time.Second)
		defer ticker.Stop()
		ticks = ticker.Chan()
	}
	for {
		select {
		case <-ticks:
			t.tick(ctx)
		case event, alive := <-t.process.Events():
			switch {
			case !alive:
				return false
			case event.Kind != framework.Next:
				t.hear(ctx, event)
			case ctx.Err() == nil && !t.halted:
				return true
			default:
				t.process.Answer(nil)
			}
		}
	}
}

func (t *turn) hear(ctx context.Context, event framework.Event) {
	switch event.Kind {
	case framework.OneBatch:
		t.cannotStay(event.Text)
	case framework.Halted:
		t.halt("%s ended the run early, so this node takes no more files", event.Text)
	case framework.Refused:
		t.halt("%s", event.Text)
	case framework.Failure:
		t.fail("%s", event.Text)
	case framework.Clean:
		t.process.clean = true
	case framework.Warning:
		if t.Remarks.First(event.Text) {
			t.Log.Warn("%s", event.Text)
		}
	case framework.Report:
		t.process.reports = append(t.process.reports, event.File)
	case framework.Unlisted:
		if name, missed := t.suite.missed(t.Node, event.File); missed {
			t.missed = append(t.missed, name)
		}
	case framework.Ask:
		t.process.Answer(t.asked(ctx, event))
	default:
		t.record(ctx, event)
	}
}

func (t *turn) cannotStay(reason string) {
	if t.warm() {
		t.Log.Say("%s, so ptb starts one process a batch", reason)
	}
	if t.warm() && t.Cut {
		t.Log.Warn("--cut needs one process a node, so no file is cut")
	}
	t.oneBatch = true
	t.booted = false
}

// record enters an event about a file or a case in the ledger.
func (t *turn) record(ctx context.Context, event framework.Event) {
	if event.Kind == framework.Failed {
		event.Text = t.suite.secrets.Mask(event.Text)
		t.process.failed = append(t.process.failed, event.Case)
	}
	if err := t.ledger.Add(event); err != nil {
		t.fail("%v", err)
	}
	switch event.Kind {
	case framework.Found:
		t.found(event)
	case framework.Passed, framework.Failed:
		t.process.booted = true
	}
	if failure := event.Kind == framework.Failed || event.Kind == framework.Broken; failure && t.FailFast > 0 && !t.mustStop() {
		t.beatNow(ctx) // the next case mustn't start if this failure has reached the limit
	}
}
