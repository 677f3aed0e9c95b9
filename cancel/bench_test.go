package cancel

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// newBenchWorld has a running clock.
func newBenchWorld(b *testing.B) *world {
	w := newWorld(b, false, 0)
	w.clock = nil
	return w
}

func benchJob(ref, pipeline, job int) Job {
	id := int64(2_000_000_000 + ref*10 + pipeline)
	return Job{ID: id*5 + int64(job), Name: fmt.Sprint("rspec ", job), Interruptible: true, TimeLeft: time.Hour, Pipeline: Pipeline{
		ID: id, SHA: fmt.Sprintf("%016x%024d", id, 0), Created: time.Now(), Source: sourcePush, Ref: fmt.Sprint("feature/branch-", ref), Project: 278964, ProjectPath: "acme/shop",
		BeforeSHA: fmt.Sprintf("%016x%024d", id-1, 0), ServerURL: "https://gitlab.example.com",
	}}
}

// usedBytes leaves out the streams that wake jobs, which last only ten seconds after a change.
func usedBytes(b *testing.B, w *world) float64 {
	for key := range w.server.Client.Scan(b.Context(), 0, "ptb:changes:*", 10_000).Iterator().Vals(b.Context()) {
		w.server.Client.Del(b.Context(), key)
	}
	return ts.Must(strconv.ParseFloat(w.server.Client.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 64))(b)
}

// filled has two pipelines on each ref, with two jobs in the first and one so far in the second.
func filled(b *testing.B, refs int) (w *world, bytesPerRef float64) {
	w = newBenchWorld(b)
	before := usedBytes(b, w)
	var fillers sync.WaitGroup
	for first := range 16 {
		fillers.Go(func() {
			for ref := first; ref < refs; ref += 16 {
				ts.Must(w.JobRuns(b.Context(), benchJob(ref, 0, 0)))(b)
				ts.Must(w.JobRuns(b.Context(), benchJob(ref, 0, 1)))(b)
				ts.Must(w.JobRuns(b.Context(), benchJob(ref, 1, 0)))(b)
			}
		})
	}
	fillers.Wait()
	return w, (usedBytes(b, w) - before) / float64(refs)
}

// Every event writes: a job starts or ends on a ref that has a redundant pipeline.
func BenchmarkEvents(b *testing.B) {
	const refs, rounds, each = 1_000_000, 20, 1000
	few, _ := filled(b, 1000)
	many, bytesPerRef := filled(b, refs)
	search := searchInPostgres(b, refs)
	rng, ctx := rand.New(rand.NewPCG(1, 1)), b.Context()
	events := func(w *world, refs int) func(int) {
		var job Job
		return func(i int) {
			if i%2 == 0 {
				job = benchJob(rng.IntN(refs), 1, 1)
				ts.Must(w.JobRuns(ctx, job))(b)
			} else {
				ts.Must(w.JobEnded(ctx, job, "success"))(b)
			}
		}
	}
	contenders := []func(int){
		func(int) { ts.Check(b, few.redis.Set(ctx, "key", "value", 0).Err()) }, events(few, 1000), events(many, refs), func(int) { search(rng) },
	}
	micros := make([]float64, len(contenders))
	for range rounds {
		for c, do := range contenders {
			began := time.Now()
			for i := range each {
				do(i)
			}
			micros[c] += float64(time.Since(began).Microseconds()) / rounds / each
		}
	}
	fmt.Printf("SET %.0f µs, an event with 1,000 refs %.0f µs, with 1,000,000 %.0f µs, the search in Postgres %.0f µs\n", micros[0], micros[1], micros[2], micros[3])
	b.ReportMetric(micros[0]/micros[1], "of-SET-rate")
	b.ReportMetric(micros[2]/micros[1], "x-thousand-refs")
	b.ReportMetric(micros[3]/micros[2], "search-x-event")
	b.ReportMetric(bytesPerRef, "B/ref")
}

// A ref remembers each job's name, so large pipelines make it grow. These hashes are too big for Redis's compact encoding.
func BenchmarkBusyRefs(b *testing.B) {
	const refs, pipelines, jobs = 50, 10, 100
	w := newBenchWorld(b)
	before := usedBytes(b, w)
	for i := range refs * pipelines * jobs {
		ts.Must(w.JobRuns(b.Context(), benchJob(i%refs, i/refs/jobs, i/refs%jobs)))(b)
	}
	b.ReportMetric((usedBytes(b, w)-before)/(refs*pipelines*jobs), "B/job")
}

// searchInPostgres reads one ref's active pipelines, by an index made for that query. Like the larger
// Redis, the table has a million refs with two active pipelines each.
func searchInPostgres(b *testing.B, refs int) func(*rand.Rand) {
	db := ts.Plain.Private(b).Database(b)
	db.Exec(b, fmt.Sprintf(`
		CREATE TABLE pipelines AS SELECT i::bigint AS id, 278964 AS project_id, 'feature/branch-' || i / 2 AS ref, md5(i::text) AS sha,
			'running' AS status, now() AS created_at FROM generate_series(0, 2 * %d - 1) i;
		CREATE INDEX ON pipelines (project_id, ref) INCLUDE (status, id, sha)`, refs))
	db.Exec(b, "VACUUM ANALYZE")
	conn := ts.Must(pgx.Connect(b.Context(), db.Direct))(b)
	return func(rng *rand.Rand) {
		p := benchJob(rng.IntN(refs), 1, 1).Pipeline
		tag := ts.Must(conn.Exec(b.Context(), "SELECT id, sha FROM pipelines WHERE project_id = $1 AND ref = $2 AND status = ANY ($3)", p.Project, p.Ref, cancellableStatuses))(b)
		if tag.RowsAffected() != 2 {
			b.Fatal(tag)
		}
	}
}

func TestAnEventIsOneCommand(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	proxy, messages := ts.Must(ts.StartProxy(w.server.Address))(t), 0
	defer proxy.Stop()
	w.use(Settings{Rules: w.rules, Redis: Redis{URL: "redis://:" + ts.RedisPassword + "@" + proxy.Address}})
	p := w.push()
	w.start(p, "warm")
	proxy.Judge(func([]byte) ts.Fault { messages++; return ts.Pass })
	w.start(p, "test")
	if proxy.Judge(nil); messages != 1 {
		t.Errorf("%d round trips", messages)
	}
}
