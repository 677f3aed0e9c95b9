// Package server is the optional daemon: webhooks, the sweep of the cancellation index, health and metrics.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/cancel"
	"gitlab.com/ptb-ci/ptb/internal/config"
)

const (
	sweepEvery = 5 * time.Second
	// shutdownWait is for requests in progress and the backlog of webhooks together.
	shutdownWait = 20 * time.Second
)

// Run serves until the context ends.
func Run(ctx context.Context, c *config.Config, withWebhooks bool, log logrus.FieldLogger) (err error) {
	m := &monitor{log: log}
	if c.DatabaseURL != "" {
		if m.store, err = c.Store(); err != nil {
			return err
		}
	}
	if c.Cancel.Redis.URL != "" {
		if m.index, err = cancel.New(c.Cancel, log); err != nil {
			return err
		}
		defer func() { _ = m.index.Close() }()
	}
	if m.store == nil && m.index == nil {
		return errors.New("there is nothing to serve; set database_url for metrics, or redis_url, [cancel] and a secret in [serve] for webhooks")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", m.health)
	mux.Handle("GET /metrics", m.metrics())

	cancelling := len(c.Cancel.Projects) > 0
	var hooks *cancel.Webhooks
	if withWebhooks && cancelling {
		if hooks, err = m.index.Webhooks(c.Serve.WebhookSecret, c.Serve.SigningToken); err != nil {
			return err
		}
		mux.Handle("POST /webhook", hooks)
	}
	listener, err := net.Listen("tcp", c.Serve.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with serve.listen or --listen", err)
	}
	log.WithField("address", listener.Addr().String()).WithField("webhooks", hooks != nil).Info("serving")

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	var running sync.WaitGroup
	running.Go(func() { err = server.Serve(listener); fail(err) })
	if cancelling {
		running.Go(func() { sweep(ctx, m.index, log) })
	}
	<-ctx.Done()

	closing, stop := context.WithTimeout(context.Background(), shutdownWait)
	defer stop()
	if server.Shutdown(closing) == nil && hooks != nil {
		hooks.Close(closing)
	}
	if running.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	log.Info("stopped")
	return nil
}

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
