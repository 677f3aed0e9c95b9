package dashboard

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// The clock is virtual. Twenty pages ask for updates of 100 ms, one after the other, for a minute.
func TestUpdatesTakeASixthOfTheTimeAndShareItFairly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute-time.Millisecond)
		defer stop()
		p, updates := newPacer(), make([]int, 20)
		var pages sync.WaitGroup
		for i := range updates {
			pages.Go(func() {
				for done, got := p.takeTurn(ctx); got; done, got = p.takeTurn(ctx) {
					time.Sleep(100 * time.Millisecond)
					updates[i]++
					done()
				}
			})
		}
		pages.Wait()
		for _, count := range updates {
			if count != 5 {
				t.Fatalf("the pages got %v updates, and should have 5 each", updates)
			}
		}
	})
}
