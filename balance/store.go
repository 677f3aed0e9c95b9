// Package balance shares a run's files among its nodes through Postgres: it
// seeds the run, hands out and replays batches, and learns durations.
package balance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"gitlab.com/ptb-ci/ptb/schema"
)

// ErrUnavailable wraps a failure that retrying didn't cure.
var ErrUnavailable = errors.New("the database is unavailable")

var errDisconnected = errors.New("the connection was lost")

// Store is ptb's database. It holds a connection only during a call, since a
// host may have hundreds of jobs whose tests are running.
type Store struct {
	config   *pgx.ConnConfig
	retryFor time.Duration
	held     *pgx.Conn // benchmarks keep one connection open
}

// Open prepares a store whose calls retry transient failures for the given time. It doesn't connect.
func Open(url string, retryFor time.Duration) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// pgx's message may quote the password.
		return nil, errors.New("database_url isn't valid; it should look like postgres://user:password@host/database, with special characters percent-encoded")
	}
	// Unnamed statements work through PgBouncer in transaction mode.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "ptb")
	config.RuntimeParams["client_encoding"] = "UTF8"
	return &Store{config: config, retryFor: retryFor}, nil
}

// inTransaction gives statements that follow a lock a fresh snapshot, whatever
// the server's default, and frees the locks of a client that has vanished.
func inTransaction(ctx context.Context, conn *pgx.Conn, step func(pgx.Tx) error) error {
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL jit = off"
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, step)
}

type step func(ctx context.Context, conn *pgx.Conn) error

// once runs a step on a connection of its own, with no retry.
func (s *Store) once(ctx context.Context, do step) error {
	if s.held != nil {
		return do(ctx, s.held)
	}
	connecting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := pgx.ConnectConfig(connecting, s.config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if err = do(ctx, conn); err != nil && conn.IsClosed() {
		return fmt.Errorf("%w: %w", errDisconnected, err)
	}
	return err
}

// migrated runs a step once, on a schema that is up to date.
func (s *Store) migrated(ctx context.Context, do step) error {
	return s.once(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := schema.Migrate(ctx, conn); err != nil {
			return err
		}
		return do(ctx, conn)
	})
}

// retry repeats a step that is safe to repeat, for as long as patience lasts.
// A try that hangs is cut off; one that handles many files gets longer.
func (s *Store) retry(ctx context.Context, patience time.Duration, files int, do step) error {
	limit := max(patience/3, time.Second) + time.Duration(files)*200*time.Microsecond
	giveUp := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		try, cancel := context.WithTimeout(ctx, limit)
		err := s.once(try, do)
		cancel()
		if err == nil || ctx.Err() != nil || !transient(err) {
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("%w after %s of retries: %w", ErrUnavailable, patience, err)
		}
		if err := sleep(ctx, min(pause/2+rand.N(pause), time.Until(giveUp))); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func transient(err error) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// The connection, a deadlock, resources, a shutdown, a standby, an idle transaction, a lock.
		return slices.ContainsFunc([]string{"08", "40", "53", "57", "25006", "25P03", "55P03"}, func(code string) bool {
			return strings.HasPrefix(pgErr.Code, code)
		})
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return connecting || errors.Is(err, errDisconnected) || errors.Is(err, context.DeadlineExceeded)
}

// Migrate brings the schema up to date, and returns how it found it.
func (s *Store) Migrate(ctx context.Context) (found schema.Status, err error) {
	err = s.once(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		found, err = schema.Migrate(ctx, conn)
		return err
	})
	return found, err
}

// Maintain does the upkeep that schema.Maintain describes.
func (s *Store) Maintain(ctx context.Context) (done schema.Upkeep, err error) {
	err = s.migrated(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		done, err = schema.Maintain(ctx, conn)
		return err
	})
	return done, err
}
