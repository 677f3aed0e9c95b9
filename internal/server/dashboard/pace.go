package dashboard

import (
	"context"
	"time"
)

const (
	// restFactor is how many times as long as an update took the dashboard rests before the next one.
	restFactor  = 5
	longestRest = 2 * time.Second
)

// pacer has the updates of open pages take turns, with a rest after each. However many pages are open, they
// then use a sixth of one core at most, and are updated less often in place of slowing the jobs' claims.
type pacer chan struct{}

func newPacer() pacer { return make(pacer, 1) }

// takeTurn reports false if the context ends first.
func (p pacer) takeTurn(ctx context.Context) (done func(), got bool) {
	select {
	case p <- struct{}{}:
	case <-ctx.Done():
		return nil, false
	}
	began := time.Now()
	return func() { time.AfterFunc(min(restFactor*time.Since(began), longestRest), func() { <-p }) }, true
}
