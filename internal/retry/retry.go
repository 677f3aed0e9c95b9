// Package retry repeats a call while the other end is away. A job does that for its server, and the server for Postgres.
package retry

import (
	"context"
	"time"

	"github.com/sethvargo/go-retry"
)

// For repeats a call after each error that is transient, until the given time is up. It returns the last try's error.
// The pauses grow from 50 ms to about 2 s, and are uneven so that many callers don't come back at once.
func For(ctx context.Context, limit time.Duration, transient func(error) bool, call func() error) error {
	pauses := retry.WithJitterPercent(50, retry.WithCappedDuration(2*time.Second, retry.NewExponential(50*time.Millisecond)))
	return retry.Do(ctx, retry.WithMaxDuration(limit, pauses), func(context.Context) error {
		err := call()
		if err != nil && transient(err) {
			return retry.RetryableError(err)
		}
		return err
	})
}
