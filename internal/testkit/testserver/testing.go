package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Must fails the test on an error: Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Need skips the test if a program is missing, except in CI, where it fails.
// With -short it always skips, since those tests must need only Go, git, Postgres and Redis.
func Need(t testing.TB, program string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("skipped: -short leaves out what needs %s", program)
	}
	if _, err := exec.LookPath(program); err != nil {
		Missing(t, program)
	}
}

// Missing skips the test for lack of a tool, except in CI, where it fails.
func Missing(t testing.TB, tool string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing", tool)
	}
	t.Skipf("skipped: %s is missing; `make test` installs what it can", tool)
}

// Backend is a way to reach Postgres.
type Backend string

// The backends.
const (
	Plain  Backend = "plain"
	Pooled Backend = "pgbouncer"
	Newest Backend = "newest" // conda-forge's
)

// EachBackend runs a test on each, in parallel.
func EachBackend(t *testing.T, test func(*testing.T, Backend)) {
	t.Parallel()
	for _, b := range []Backend{Plain, Pooled, Newest} {
		t.Run(string(b), func(t *testing.T) { t.Parallel(); test(t, b) })
	}
}

// Site is a server, and the address by which its backend reaches it.
type Site struct {
	*Postgres
	Front  string
	pooler *PgBouncer
}

func (s *Site) stop() {
	if s.pooler != nil {
		s.pooler.Stop()
	}
	s.Stop()
}

func (b Backend) start(t testing.TB, settings ...string) *Site {
	t.Helper()
	bin := ""
	switch b {
	case Newest:
		if testing.Short() {
			t.Skip("skipped: -short leaves out the newest PostgreSQL")
		}
		bin = os.Getenv("PTB_TEST_NEWEST_POSTGRES")
		if _, err := os.Stat(filepath.Join(bin, "initdb")); err != nil {
			t.Skip("skipped: the newest PostgreSQL is missing; `make test` installs it if micromamba is there")
		}
	case Pooled:
		Need(t, "pgbouncer")
	case Plain:
	}
	return b.front(t, Must(StartPostgres(bin, settings...))(t))
}

func (b Backend) front(t testing.TB, pg *Postgres) *Site {
	site := &Site{Postgres: pg, Front: pg.Address}
	if b == Pooled {
		site.pooler = Must(pg.StartPgBouncer())(t)
		site.Front = site.pooler.Address
	}
	return site
}

// Private starts a server for one test, which may crash it.
func (b Backend) Private(t testing.TB, settings ...string) *Site {
	t.Helper()
	site := b.start(t, settings...)
	t.Cleanup(site.stop)
	return site
}

// Standby starts a replica of a private server.
func (b Backend) Standby(t testing.TB, of *Site) *Site {
	site := b.front(t, Must(of.StartStandby())(t))
	t.Cleanup(site.stop)
	return site
}

var shared = struct {
	sync.Mutex
	sites map[Backend]*Site
}{sites: map[Backend]*Site{}}

// Database makes an empty database on a server that the package's tests share.
// Their TestMain must call StopShared.
func (b Backend) Database(t testing.TB) Database {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.sites[b] == nil {
		shared.sites[b] = b.start(t)
	}
	return shared.sites[b].Database(t)
}

// StopShared ends the shared servers.
func StopShared() {
	for _, site := range shared.sites {
		site.stop()
	}
}

// Database is an empty database.
type Database struct {
	URL    string // through Proxy, and then the backend
	Direct string
	Proxy  *Proxy
}

// Database makes one on this server.
func (s *Site) Database(t testing.TB) Database {
	t.Helper()
	direct, proxy := Must(s.NewDatabase())(t), Must(StartProxy(s.Front))(t)
	t.Cleanup(proxy.Stop)
	return Database{URL: s.Via(direct, proxy.Address), Direct: direct, Proxy: proxy}
}

// Exec runs statements directly.
func (d Database) Exec(t testing.TB, sql string) {
	t.Helper()
	Check(t, Exec(d.Direct, sql))
}

// Count runs a query for one number directly.
func (d Database) Count(t testing.TB, sql string) int {
	t.Helper()
	return Must(Value[int](d.Direct, sql))(t)
}

// NewRedis starts a server for one test.
func NewRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	r := Must(StartRedis(config...))(t)
	t.Cleanup(r.Stop)
	return r
}

// OpenDir is a temporary folder that every user can enter, which t.TempDir isn't.
func OpenDir(t testing.TB) string {
	t.Helper()
	dir := Must(os.MkdirTemp("", "ptb-test-"))(t) //nolint:usetesting // see above
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Check(t, os.Chmod(dir, 0o755))
	return dir
}
