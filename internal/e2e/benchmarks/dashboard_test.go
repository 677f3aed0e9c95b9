package benchmarks

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/run"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testbrowser"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// pageBench is a server whose runs are made through its job API, with made-up times.
type pageBench struct {
	*testsite.Site
	b   *testing.B
	url string
	lab *testgitlab.GitLab
}

func (p pageBench) join(suite *largeSuite, group string, nodes int) (claimers []claimer) {
	for i, job := range p.Plain("true").Parallel(nodes) {
		p.b.Cleanup(p.lab.StartJob(job.Running()))
		client := ts.Must(api.Remote{URL: p.url, JobToken: job.Token(), RetryFor: 5 * time.Minute}.Client())(p.b)
		place := run.Place{Group: group, Node: i + 1, Nodes: nodes}
		claimers = append(claimers, ts.Must(suite.join(p.b.Context(), func() (*api.Client, error) { return client, nil }, place, ""))(p.b))
	}
	return claimers
}

// finishedRun returns the run's id. Its batches are then moved to the times at which they would have started.
func (p pageBench) finishedRun(suite *largeSuite, group string, nodes int) int {
	suite.expectEachFileOnce(p.b, ts.Must(drain(p.b.Context(), p.join(suite, group, nodes)))(p.b).files)
	run := p.DB.Count(p.b, "SELECT max(id) FROM test_balancing_runs")
	p.DB.Exec(p.b, fmt.Sprintf(`
		UPDATE test_balancing_batches b SET started_at = now() - interval '6 hours' + interval '1 s' * coalesce(
			(SELECT sum(took) FROM test_balancing_batches WHERE run_id = b.run_id AND node_index = b.node_index AND number < b.number), 0) WHERE run_id = %d`, run))
	return run
}

// copyRun stores more runs like the given one, with its nodes and batches.
func (p pageBench) copyRun(run, copies int) {
	p.DB.Exec(p.b, fmt.Sprintf(`
		INSERT INTO test_balancing_runs (pipeline_id, job_group_id, pipeline_created_at, mode, nodes, files, list_digest, accounted, ref, commit_sha, project_path)
		SELECT 1000000 + i, job_group_id, pipeline_created_at, mode, nodes, files, list_digest, accounted, 'branch-' || i, md5(i::text), project_path
		FROM test_balancing_runs, generate_series(1, %[2]d) i WHERE id = %[1]d;
		INSERT INTO test_balancing_nodes (run_id, node_index, job_id, has_left, batches, claimed_files, record)
		SELECT r.id, node_index, job_id, has_left, batches, claimed_files, record FROM test_balancing_runs r, test_balancing_nodes WHERE r.id > %[1]d AND run_id = %[1]d;
		INSERT INTO test_balancing_batches (run_id, node_index, number, job_id, files, exit_code, work, expected, took, started_at, timed_files, timed_seconds)
		SELECT r.id, node_index, number, job_id, b.files, exit_code, b.work, expected, took, started_at, timed_files, timed_seconds
		FROM test_balancing_runs r, test_balancing_batches b WHERE r.id > %[1]d AND run_id = %[1]d ORDER BY r.id`, run, copies))
}

func (p pageBench) view(page, words string) time.Duration {
	began := time.Now()
	if status, body := testsite.Request("GET", p.url+"/"+page, nil); status != http.StatusOK || !strings.Contains(body, words) {
		p.b.Errorf("%s answered %d without %q: %.500s", page, status, words, body)
	}
	return time.Since(began)
}

// report prints a page's first view, how long its work in the background takes, and then its usual view, alone and in Chromium.
func (p pageBench) report(browser *testbrowser.Browser, name, page, words string) {
	first, began := p.view(page, words), time.Now()
	p.Eventually("the estimates are done", func() bool {
		time.Sleep(time.Second)
		_, body := testsite.Request("GET", p.url+"/"+page, nil)
		return !strings.Contains(body, "being worked out")
	})
	background := time.Since(began)
	var served, shown []time.Duration
	for range 5 {
		served, began = append(served, p.view(page, words)), time.Now()
		browser.Open(p.url + "/" + page)
		shown = append(shown, time.Since(began))
	}
	fmt.Printf("%-24s first %4d ms, then %4.0f ms, in Chromium %4.0f ms; estimates within %.0f s\n", name, first.Milliseconds(), milliseconds(served, 50), milliseconds(shown, 50), background.Seconds())
	p.b.ReportMetric(first.Seconds(), "s-"+strings.ReplaceAll(name, " ", "-"))
}

// pacedClaims has 50 nodes claim about twice a second each, which is ten times as often as 2,000 nodes with batches of three minutes do.
func (p pageBench) pacedClaims(suite *largeSuite, meanwhile func(context.Context)) (times []time.Duration) {
	claimers := p.join(suite, "claims", 50)
	ctx, stop := context.WithTimeout(p.b.Context(), 8*time.Second)
	defer stop()
	var all sync.WaitGroup
	var mu sync.Mutex
	all.Go(func() { meanwhile(ctx) })
	for _, claim := range claimers {
		all.Go(func() {
			for time.Sleep(rand.N(time.Second)); ctx.Err() == nil; time.Sleep(rand.N(time.Second)) {
				began := time.Now()
				if files, err := claim(p.b.Context()); err != nil || len(files) == 0 {
					return
				}
				mu.Lock()
				times = append(times, time.Since(began))
				mu.Unlock()
			}
		})
	}
	all.Wait()
	return times
}

// viewers keep the given page open, and so fetch it every two seconds.
func (p pageBench) viewers(count int, page string) func(context.Context) {
	return func(ctx context.Context) {
		var all sync.WaitGroup
		for range count {
			all.Go(func() {
				for time.Sleep(rand.N(2 * time.Second)); ctx.Err() == nil; time.Sleep(2 * time.Second) {
					p.view(page, "Batches")
				}
			})
		}
		all.Wait()
	}
}

func BenchmarkDashboard(b *testing.B) {
	p, address := pageBench{Site: direct(b, "fsync=on"), b: b, lab: testgitlab.Start(b)}, ts.FreeAddress()
	p.Configure(testsite.Serving(p.lab))
	server, browser := p.StartServer(address, "--open"), testbrowser.Start(b)
	p.url = "http://" + address

	usual := teachLargeSuite(p.Site, 1000)
	usual.warm = true
	p.copyRun(p.finishedRun(usual, "usual", 8), 9998)
	p.finishedRun(usual, "usual", 8)
	large := teachLargeSuite(p.Site, 220_000)
	large.warm = true
	run := fmt.Sprint("run?id=", p.finishedRun(large, "large", 200))
	job := fmt.Sprint("job?id=", p.DB.Count(b, "SELECT id FROM test_balancing_job_groups WHERE name = 'usual'"))
	p.DB.Exec(b, "VACUUM ANALYZE")
	fmt.Printf("The large run has %d batches, and the database %d.\n", p.DB.Count(b, "SELECT count(*) FROM test_balancing_batches WHERE run_id = (SELECT max(id) FROM test_balancing_runs)"),
		p.DB.Count(b, "SELECT count(*) FROM test_balancing_batches"))

	p.report(browser, "run", run, "220000 files")
	browser.Review("large-run")
	p.report(browser, "run search", run+"&q=THING_123456", "thing_123456_spec.rb")
	p.report(browser, "run wide search", run+"&q=spec", "_spec.rb")
	p.report(browser, "run last page", run+"&files=219990", "_spec.rb")
	p.report(browser, "job", job, "Slowest files")
	browser.Review("large-job")
	p.report(browser, "job search", job+"&q=branch-1234", "branch-1234")
	p.report(browser, "job last page", job+"&from=9990", "branch-1<")
	p.report(browser, "projects", "", "large")
	b.ReportMetric(peakMegabytes(b, server.Cmd.Process.Pid), "MB")

	claims := teachLargeSuite(p.Site, 22_000)
	claims.warm = true
	var alone, viewed []time.Duration
	for range 3 {
		alone = append(alone, p.pacedClaims(claims, func(context.Context) {})...)
		viewed = append(viewed, p.pacedClaims(claims, p.viewers(20, run+"&live=1"))...)
	}
	fmt.Printf("A claim takes %.1f ms (p99 %.0f) alone, and %.1f ms (p99 %.0f) while 20 people watch the large run.\n",
		milliseconds(alone, 50), milliseconds(alone, 99), milliseconds(viewed, 50), milliseconds(viewed, 99))
	b.ReportMetric(milliseconds(viewed, 50)/milliseconds(alone, 50), "x-claim-time")
}
