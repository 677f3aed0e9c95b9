package benchmarks

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// requests counts the commands that a server has run, but for those that the index's script or this count itself sends.
func requests(b *testing.B, server *ts.Redis, ignored ...string) (total int) {
	if len(server.Client.InfoMap(b.Context(), "sentinel").Item("Sentinel", "sentinel_masters")) > 0 {
		_, _ = fmt.Sscan(server.Client.InfoMap(b.Context(), "stats").Item("Stats", "total_commands_processed"), &total)
		return total
	}
	ignored = append(ignored, "info", "time", "hget", "hmget", "hset", "xadd", "expire")
	for name, figures := range server.Client.InfoMap(b.Context(), "commandstats").Val()["Commandstats"] {
		var calls int
		if _, _ = fmt.Sscanf(figures, "calls=%d", &calls); !slices.Contains(ignored, strings.TrimPrefix(name, "cmdstat_")) {
			total += calls
		}
	}
	return total
}

// A job sleeps under the built binary. All that it sends is counted, from its prepare to its cleanup.
func BenchmarkIdleJob(b *testing.B) {
	const seconds = 600
	single, master := ts.NewRedis(b), ts.NewRedis(b)
	sentinel := ts.Must(master.StartSentinel())(b)
	defer sentinel.Stop()
	cluster, err := ts.StartRedisCluster("redis-server", 0, 5461, 10922)
	for _, node := range cluster {
		defer node.Stop()
	}
	ts.Check(b, err)

	type setUp struct {
		mode, url     string
		count         func() int
		before, start int
		result        <-chan tr.Result
	}
	setUps := []*setUp{
		{mode: "single", url: single.URL(), count: func() int { return requests(b, single) }},
		{mode: "sentinel", url: sentinel.URL() + "?master_name=ptb&password=" + ts.RedisPassword, count: func() int {
			return requests(b, sentinel) + requests(b, master, "ping", "publish") // those two come from the sentinel
		}},
		{mode: "cluster", url: cluster[0].URL(), count: func() int { return requests(b, cluster[0]) + requests(b, cluster[1]) + requests(b, cluster[2]) }},
	}
	for _, u := range setUps {
		s := direct(b)
		s.Configure(fmt.Sprintf("redis_mode = %q", u.mode), testsite.Cancelling(u.url))
		u.before = u.count()
		u.result = s.Start(s.Stoppable(fmt.Sprint("sleep ", seconds)))
	}
	time.Sleep(10 * time.Second)
	for _, u := range setUps {
		u.start = u.count()
	}
	time.Sleep((seconds - 20) * time.Second)
	for _, u := range setUps {
		b.ReportMetric(float64(u.count()-u.start)*10/(seconds-20), u.mode+"-idle-requests/10s")
	}
	for _, u := range setUps {
		if r := <-u.result; r.Status != "success" || strings.Contains(r.Log, "may not be cancelled") {
			b.Fatal(r)
		}
		b.ReportMetric(float64(u.count()-u.before)*10/seconds, u.mode+"-all-requests/10s")
	}
}
