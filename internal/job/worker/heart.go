package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
)

// beatLimit is how long a heartbeat may take. The node's end waits for the last one.
const beatLimit = 2 * time.Second

// presenceEvery is how often a job reports to the cancellation index, which may have lost its data.
const presenceEvery = time.Minute

// heart tells the coordinator that the node is alive in a long batch, and how it has ended, so that a report
// can tell a running node from a killed one. Its failures are ignored, since the job doesn't depend on it.
type heart struct {
	coordinator api.Coordinator
	place       api.Place
	presence    *api.Presence             // nil unless the cancellation index hears of the job through its heartbeats
	heard       atomic.Pointer[time.Time] // when the node last gave a sign of life
}

// claimed notes that the node has got a batch, which counts as a heartbeat.
func (h *heart) claimed() { h.heard.Store(new(time.Now())) }

// start beats until the function that it returns is given the node's outcome.
func (h *heart) start(ctx context.Context) (end func(code int, err error)) {
	began := time.Now()
	h.claimed()
	beaten := began
	due := func() time.Duration {
		heard := *h.heard.Load()
		wait := time.Until(heard.Add(balance.BeatAfter(heard.Sub(began))))
		if h.presence != nil { // a claim tells the index nothing
			return min(wait, time.Until(beaten.Add(presenceEvery)))
		}
		return wait
	}
	beating, stop := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for ; beating.Err() == nil; pause(beating, due()) {
			if due() <= 0 {
				h.claimed()
				beaten = time.Now()
				h.beat(beating, "")
			}
		}
	})
	return func(code int, err error) {
		stop()
		done.Wait()
		switch {
		case ctx.Err() != nil:
			h.beat(context.WithoutCancel(ctx), balance.EndedStopped)
		case api.CodeOf(err).Outage(): // nobody would hear it
		case code != 0 || err != nil:
			h.beat(ctx, balance.EndedRed)
		default:
			h.beat(ctx, balance.EndedGreen)
		}
	}
}

func (h *heart) beat(ctx context.Context, ending balance.Ending) {
	ctx, cancel := context.WithTimeout(ctx, beatLimit)
	defer cancel()
	_, _ = h.coordinator.Heartbeat(ctx, api.HeartbeatRequest{Group: h.place.Group, Node: h.place.Node, Ending: ending, Presence: h.presence})
}
