package benchmarks

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// direct is a site with no proxy before its database.
func direct(b *testing.B, settings ...string) *testsite.Site {
	db := ts.Plain.Private(b, settings...).Database(b)
	db.URL = db.Direct
	return testsite.NewOn(b, db)
}

// span is from the first script's start to the last one's end.
func span(results []tr.Result) float64 {
	first, last := results[0].Main().Began, results[0].Main().Ended
	for _, r := range results {
		if r.Main().Began.Before(first) {
			first = r.Main().Began
		}
		if r.Main().Ended.After(last) {
			last = r.Main().Ended
		}
	}
	return last.Sub(first).Seconds()
}

const threeLineDriver = `#!/usr/bin/env bash
[[ $1 == run ]] || exit 0
bash "$2" || exit "$BUILD_FAILURE_EXIT_CODE"
`

func BenchmarkUnbalancedJob(b *testing.B) {
	const rounds = 40
	s, redis := direct(b), ts.NewRedis(b)
	ts.Check(b, os.WriteFile(s.Dir+"/driver", []byte(threeLineDriver), 0o755))
	job, ours := s.Plain("true"), s.Driver
	job.AfterScript = []string{"true"}
	var perCall [3]float64
	for range rounds {
		for i, c := range []struct {
			driver   tr.Driver
			settings string
		}{{tr.Subcommands(s.Dir + "/driver"), ""}, {ours, ""}, {ours, testsite.Cancelling(redis.URL())}} {
			s.Configure(c.settings)
			s.Driver, job.Pipeline = c.driver, job.Again()
			calls := s.Green(job)[0].Calls
			for _, call := range calls {
				perCall[i] += call.Ended.Sub(call.Began).Seconds() * 1000 / float64(rounds*len(calls))
			}
		}
	}
	b.ReportMetric(perCall[0], "shell-ms/call")
	b.ReportMetric(perCall[1]-perCall[0], "more-ms/call")
	b.ReportMetric(perCall[2]-perCall[0], "more-with-Redis-ms/call")
}

// The items come from a list, and the test command does nothing, so the time is ptb's and the runner's alone.
func BenchmarkTenTimesTheSize(b *testing.B) {
	measure := func(files, nodes int) (seconds, megabytes float64) {
		s := direct(b, "fsync=on")
		for i := range files {
			s.Files = append(s.Files, fmt.Sprintf("spec/features/area_%03d/thing_%06d_spec.rb", i/1000, i))
		}
		s.Write("list", strings.Join(s.Files, "\n"))
		s.TeachAll(6)
		s.DB.Exec(b, "VACUUM ANALYZE")
		s.Configure(`database_retry = "10m"`)
		job := s.Job(testsite.SplitScript).With("PTB_GLOB=", "PTB_LIST=list")
		jobs := job.Parallel(nodes)
		// The first node seeds the run, and so does the most.
		first := s.Green(jobs[0])[0].Main()
		s.Concurrent = 4
		rest := s.Green(jobs[1:]...)
		fmt.Printf("%d files on %d nodes: the seeding node %.2f s and %d MB; all others, four at a time, %.1f s\n",
			files, nodes, first.Ended.Sub(first.Began).Seconds(), first.MaxRSS>>20, span(rest))
		return first.Ended.Sub(first.Began).Seconds(), float64(first.MaxRSS) / (1 << 20)
	}
	seconds, megabytes := measure(22_000, 50)
	bigSeconds, bigMegabytes := measure(220_000, 200)
	b.ReportMetric(bigSeconds/seconds, "x-time")
	b.ReportMetric(bigMegabytes/megabytes, "x-memory")
	b.ReportMetric(bigMegabytes, "MB")
}

// The costs to a job of a stop, and of Redis hanging.
func BenchmarkCancellationInAJob(b *testing.B) {
	s, redis := direct(b), ts.NewRedis(b)
	proxy := ts.Must(ts.StartProxy(redis.Address))(b)
	defer proxy.Stop()
	s.Suite(1).Configure(testsite.Cancelling(strings.Replace(redis.URL(), redis.Address, proxy.Address, 1)))
	var slowestStop time.Duration
	for i := range 10 {
		name := fmt.Sprint("g", i)
		old := s.Start(s.Job([]string{"true", `trap "" TERM`}[i%2], testsite.Gate(name)))
		s.AwaitGate(name)
		prepare := s.Green(s.Plain("true"))[0].Calls[1]
		slowestStop = max(slowestStop, (<-old).Main().Ended.Sub(prepare.Began))
	}
	whole := func() float64 {
		calls := s.Green(s.Job("sleep 1"))[0].Calls
		return calls[len(calls)-1].Ended.Sub(calls[0].Began).Seconds()
	}
	healthy := whole()
	proxy.Always(ts.Hang)
	b.ReportMetric(whole()-healthy, "s-more-when-Redis-hangs")
	b.ReportMetric(slowestStop.Seconds(), "s-slowest-stop")
}
