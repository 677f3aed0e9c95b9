package database

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// usualLinger is how long a DB without a pool may keep a connection for its next call, unless LingerFor is called.
const usualLinger = 2 * time.Second

// lingering keeps a connection between calls that follow each other closely, as those of a node with
// short batches do, since connecting costs Postgres several times as much as a claim. A node whose
// calls are further apart holds none, and neither does any node once the server is half full.
type lingering struct {
	mu       sync.Mutex
	conn     *pgx.Conn
	closer   *time.Timer
	lastCall time.Time
	noRoom   time.Time // when the server was last found too full
	duration time.Duration
}

// LingerFor changes how long a connection may be kept.
func (db *DB) LingerFor(d time.Duration) {
	db.lingering.mu.Lock()
	defer db.lingering.mu.Unlock()
	db.lingering.duration = d
}

// take returns the connection that was kept, or nil, and whether to try to keep one after this call.
func (l *lingering) take() (conn *pgx.Conn, keep bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil && l.closer.Stop() {
		conn = l.conn
	}
	l.conn = nil
	return conn, time.Since(l.lastCall) < l.duration && time.Since(l.noRoom) > time.Minute
}

// release keeps the connection if that is wanted and none is kept yet, and otherwise closes it.
func (l *lingering) release(conn *pgx.Conn, keep bool) {
	l.mu.Lock()
	l.lastCall = time.Now()
	keep = keep && l.conn == nil && !conn.IsClosed() && conn.PgConn().TxStatus() == 'I'
	if keep {
		l.conn, l.closer = conn, time.AfterFunc(l.duration, func() { hangUp(conn) })
	}
	l.mu.Unlock()
	if !keep {
		hangUp(conn)
	}
}

// allowed asks the server. Asking isn't free, so after a no, take wants no connection kept for a minute.
func (l *lingering) allowed(ctx context.Context, conn *pgx.Conn) bool {
	if hasRoom(ctx, conn) {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noRoom = time.Now()
	return false
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

// hasRoom is true of a connection that leads straight to a server with half of its connections free.
// A pooler's own limit can't be seen from here, and connecting to one is cheap anyway.
func hasRoom(ctx context.Context, conn *pgx.Conn) bool {
	if markIfDirect(ctx, conn) != nil || !isDirect(conn) {
		return false
	}
	var room bool
	err := conn.QueryRow(ctx, `
		SELECT 2 * (SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE datid IS NOT NULL) <= least(
			current_setting('max_connections')::int,
			(SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = current_user),
			(SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database()))`).Scan(&room)
	return err == nil && room
}
