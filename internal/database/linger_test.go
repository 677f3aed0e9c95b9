package database

import (
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer ts.StopShared()
	m.Run()
}

func TestAConnectionLingersOnlyBetweenCloseCallsOnAServerWithRoom(t *testing.T) {
	t.Parallel()
	db := ts.Plain.Private(t, "max_connections=10").Database(t)
	kept := func(store *DB, sinceLastCall time.Duration) bool {
		store.lingering.lastCall = time.Now().Add(-sinceLastCall)
		ts.Must(store.Health(t.Context()))(t)
		defer store.Close()
		return store.lingering.conn != nil
	}
	const justNow = -time.Hour // however slow this machine is
	store := ts.Must(Open(db.URL, 0))(t)
	if kept(store, time.Minute) || !kept(store, justNow) {
		t.Error("only a call that follows another closely should keep its connection")
	}
	if store.LingerFor(2 * time.Minute); !kept(store, time.Minute) {
		t.Error("a warm node should keep its connection across a batch of a minute")
	}
	db.Exec(t, "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I CONNECTION LIMIT 1', current_database()); END $$")
	if kept(store, justNow) {
		t.Error("a connection was kept on a server that is full")
	}
}
