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
	"github.com/jackc/pgx/v5/pgxpool"

	"gitlab.com/ptb-ci/ptb/schema"
)

var errDisconnected = errors.New("the connection was lost")

// Store is ptb's database. No call depends on what an earlier one left in memory.
type Store struct {
	config    *pgx.ConnConfig
	retryFor  time.Duration
	pool      *pgxpool.Pool // nil if each call makes a connection of its own
	lingering lingering     // without a pool
	seeders   seeders
}

// poolSize is enough to keep a server of several cores busy. The URL's pool_max_conns changes it.
const poolSize = 10

func parseURL(url string) (*pgxpool.Config, error) {
	pooled, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx's message may quote the password.
		return nil, errors.New("database_url isn't valid; it should look like postgres://user:password@host/database, with special characters percent-encoded")
	}
	if !strings.Contains(url, "pool_max_conns") {
		pooled.MaxConns = poolSize
	}
	config := pooled.ConnConfig
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	// Unnamed statements work through PgBouncer in transaction mode.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "ptb")
	config.RuntimeParams["client_encoding"] = "UTF8"
	return pooled, nil
}

// CheckURL finds mistakes in a database's URL without connecting.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

// Open prepares a store whose calls retry transient failures for the given time.
// It holds a connection only during a call, or for a moment between close ones, since a host may have hundreds of jobs whose tests are running.
func Open(url string, retryFor time.Duration) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	return &Store{config: config.ConnConfig, retryFor: retryFor}, nil
}

// OpenPool prepares a store for a server, whose calls share a few lasting connections. It doesn't connect.
func OpenPool(url string, retryFor time.Duration) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config.AfterConnect = markIfDirect
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return &Store{config: config.ConnConfig, retryFor: retryFor, pool: pool}, err
}

// Separate prepares a second store for a server's slow reads, with a few connections of its own, so that they never keep a claim waiting for one.
func (s *Store) Separate(connections int32) (*Store, error) {
	config := s.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = connections, 0, 0
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return &Store{config: s.config, retryFor: s.retryFor, pool: pool}, err
}

// Close drops the store's connections.
func (s *Store) Close() {
	if s.pool != nil {
		s.pool.Close()
	}
	if conn, _ := s.lingering.take(); conn != nil {
		hangUp(conn)
	}
}

// inTransaction gives statements that follow a lock a fresh snapshot, whatever
// the server's default, and frees the locks of a client that has vanished.
func inTransaction(ctx context.Context, conn *pgx.Conn, do func(pgx.Tx) error) error {
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL jit = off"
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, do)
}

type operation func(ctx context.Context, conn *pgx.Conn) error

// once runs an operation with no retry.
func (s *Store) once(ctx context.Context, do operation) error {
	conn, release, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err = do(ctx, conn); err != nil && conn.IsClosed() {
		return fmt.Errorf("%w: %w", errDisconnected, err)
	}
	return err
}

func (s *Store) connect(ctx context.Context) (conn *pgx.Conn, release func(), err error) {
	if s.pool == nil {
		conn, keep := s.lingering.take()
		if conn == nil {
			if conn, err = pgx.ConnectConfig(ctx, s.config); err != nil {
				return nil, nil, err
			}
			keep = keep && s.lingering.allowed(ctx, conn)
			if conn.IsClosed() {
				return nil, nil, errDisconnected
			}
		}
		return conn, func() { s.lingering.release(conn, keep) }, nil
	}
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	return pooled.Conn(), pooled.Release, nil
}

// migrated runs an operation once, on a schema that is up to date.
func (s *Store) migrated(ctx context.Context, do operation) error {
	return s.once(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := schema.Migrate(ctx, conn); err != nil {
			return err
		}
		return do(ctx, conn)
	})
}

// retry repeats an operation that is safe to repeat, until the store's time for
// retries is up. A try that hangs is cut off; one that handles many files gets longer.
func (s *Store) retry(ctx context.Context, files int, do operation) error {
	limit := max(s.retryFor/3, time.Second) + time.Duration(files)*200*time.Microsecond
	giveUp := time.Now().Add(s.retryFor)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := s.try(ctx, limit, do)
		if err == nil || ctx.Err() != nil || !transient(err) {
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("%w after %s of retries: %w", ErrUnavailable, s.retryFor, err)
		}
		if err := sleep(ctx, min(pause/2+rand.N(pause), time.Until(giveUp))); err != nil {
			return err
		}
	}
}

// try limits the wait for a connection, and then the operation. With one limit for both, a call that
// had queued long for a busy pool would be cut off in mid-statement, which costs the pool that connection.
func (s *Store) try(ctx context.Context, limit time.Duration, do operation) error {
	connecting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.once(connecting, func(_ context.Context, conn *pgx.Conn) error {
		working, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return do(working, conn)
	})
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

// MaintainIfDue does that upkeep if it is due, and no other process has taken it on.
func (s *Store) MaintainIfDue(ctx context.Context) error {
	return s.once(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		mine, err := schema.ClaimMaintenance(ctx, conn)
		if mine {
			_, err = schema.Maintain(ctx, conn)
		}
		return err
	})
}
