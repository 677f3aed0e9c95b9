package cancel

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// Each job has a service and a connection of its own, and listens as the driver does. Its ref has had nine pushes.
func BenchmarkWaitingJobs(b *testing.B) {
	const refs, jobsEach, pushes, watchFor = 100, 50, 9, 70 * time.Second
	w := newBenchWorld(b)
	figure := func(section, title, name string) float64 {
		return ts.Must(strconv.ParseFloat(w.server.Client.InfoMap(b.Context(), section).Item(title, name), 64))(b)
	}
	cpu := func() float64 { return figure("cpu", "CPU", "used_cpu_sys") + figure("cpu", "CPU", "used_cpu_user") }
	allWait := func() { w.eventually("all jobs wait", func() bool { return w.server.Waiting() == refs*jobsEach }) }

	ctx, stop := context.WithCancel(b.Context())
	var jobs sync.WaitGroup
	var reports, redundant atomic.Int64
	for ref := range refs {
		for push := range pushes - 1 {
			ts.Must(w.JobEnded(ctx, benchJob(ref, push, 0), "success"))(b)
		}
		for i := range jobsEach {
			service := ts.Must(New(Settings{Rules: w.rules, Redis: w.direct(), OneJob: true}, quiet()))(b)
			b.Cleanup(func() { _ = service.Close() })
			jobs.Go(func() {
				service.Listen(ctx, benchJob(ref, pushes-1, i), Answer{}, func(answer Answer, _ error) {
					if reports.Add(1); answer.Redundant {
						redundant.Add(1)
					}
				})
			})
		}
		time.Sleep(slowCheck / refs) // pipelines start at different times
	}
	allWait()

	began, cpuBefore, reportsBefore := time.Now(), cpu(), reports.Load()
	time.Sleep(watchFor)
	b.ReportMetric(100*(cpu()-cpuBefore)/time.Since(began).Seconds(), "%-of-a-core")
	b.ReportMetric(float64(reports.Load()-reportsBefore)/time.Since(began).Seconds(), "checks/s")
	b.ReportMetric(figure("memory", "Memory", "used_memory")/(refs*jobsEach), "B/job")

	began = time.Now()
	ts.Must(w.JobRuns(ctx, benchJob(0, pushes, 0)))(b)
	w.eventually("a ref's jobs have heard", func() bool { return redundant.Load() >= jobsEach })
	b.ReportMetric(float64(time.Since(began).Milliseconds()), "ms-to-tell-50-jobs")

	ts.Check(b, w.server.Restart())
	began = time.Now()
	allWait()
	b.ReportMetric(time.Since(began).Seconds(), "s-until-all-are-back")
	b.ReportMetric(cpu(), "CPU-s-for-that")
	stop()
	jobs.Wait()
}
