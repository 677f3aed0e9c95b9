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

// heart tells the coordinator that the node is alive in a long batch, and how it has ended, so that a report
// can tell a running node from a killed one. Its failures are ignored, since the job doesn't depend on it.
type heart struct {
	coordinator api.Coordinator
	place       api.Place
	heard       atomic.Pointer[time.Time] // when the node last gave a sign of life
}

// claimed notes that the node has got a batch, which counts as a heartbeat.
func (h *heart) claimed() { h.heard.Store(new(time.Now())) }

// start beats until the function that it returns is given the node's outcome.
func (h *heart) start(ctx context.Context) (end func(code int, err error)) {
	began := time.Now()
	h.claimed()
	due := func() time.Duration {
		heard := *h.heard.Load()
		return time.Until(heard.Add(balance.BeatAfter(heard.Sub(began))))
	}
	beating, stop := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for ; beating.Err() == nil; pause(beating, due()) {
			if due() <= 0 {
				h.claimed()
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
	_, _ = h.coordinator.Heartbeat(ctx, api.HeartbeatRequest{Group: h.place.Group, Node: h.place.Node, Ending: ending})
}
