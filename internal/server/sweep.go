package server

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/cancel"
)

const sweepEvery = 5 * time.Second

// sweep compares the cancellation index with GitLab until the context ends.
func sweep(ctx context.Context, index *cancel.Service, log logrus.FieldLogger) {
	for ctx.Err() == nil {
		wait := sweepEvery
		if err := index.Sweep(ctx); err != nil && ctx.Err() == nil {
			log.WithError(err).Warn("comparing the index with GitLab failed")
			wait = time.Minute // GitLab's limits count by the minute
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}
