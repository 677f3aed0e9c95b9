package stages

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/report"
)

// coordinator answers the job from the database. It notes an outage, which is the driver's failure and not the job's.
type coordinator struct {
	service api.Service
	broken  error // why there is no store
	outage  atomic.Bool

	upkeep     sync.WaitGroup
	stopUpkeep func()
}

// openCoordinator doesn't connect.
func (d *Driver) openCoordinator(ctx context.Context) *coordinator {
	j := d.job
	c := &coordinator{service: api.Service{
		Caller: api.Caller{Project: j.Project, Pipeline: j.Pipeline, Job: j.ID, JobName: j.Name, PipelineCreated: j.PipelineCreated},
		Policy: d.config.Policy, Log: d.admin,
	}}
	url, err := d.config.Database()
	if err == nil {
		c.service.Store, err = balance.Open(url, d.config.DatabaseRetry)
	}
	if err != nil {
		c.broken = api.Errorf(api.Internal, "%v", err)
	}
	ctx, c.stopUpkeep = context.WithCancel(ctx)
	c.service.Maintain = sync.OnceFunc(func() {
		c.upkeep.Go(func() {
			if err := c.service.Store.MaintainIfDue(ctx); err != nil && ctx.Err() == nil {
				d.admin.WithError(err).Warn("the daily maintenance failed; run `ptb maintain` to see whether it still does")
			}
		})
	})
	return c
}

// close gives the daily upkeep a moment to end, and then leaves the rest to a later job.
func (c *coordinator) close() {
	defer c.stopUpkeep()
	defer time.AfterFunc(300*time.Millisecond, c.stopUpkeep).Stop()
	c.upkeep.Wait()
	if c.service.Store != nil {
		c.service.Store.Close()
	}
}

func (c *coordinator) hadOutage() bool { return c.outage.Load() }

func ask[Request, Answer any](ctx context.Context, c *coordinator, call func(context.Context, Request) (Answer, error), request Request) (answer Answer, err error) {
	if err = c.broken; err == nil {
		answer, err = call(ctx, request)
	}
	if api.CodeOf(err).Outage() && ctx.Err() == nil {
		c.outage.Store(true)
	}
	return answer, err
}

func (c *coordinator) Join(ctx context.Context, r api.JoinRequest) (api.JoinAnswer, error) {
	return ask(ctx, c, c.service.Join, r)
}

func (c *coordinator) Next(ctx context.Context, r api.NextRequest) (api.NextAnswer, error) {
	return ask(ctx, c, c.service.Next, r)
}

func (c *coordinator) Pulse(ctx context.Context, r api.PulseRequest) (api.PulseAnswer, error) {
	if len(r.Pieces) == 0 && c.broken == nil { // a job can miss such a pulse, so its failure is no outage
		return c.service.Pulse(ctx, r)
	}
	return ask(ctx, c, c.service.Pulse, r)
}

func (c *coordinator) Verify(ctx context.Context, r api.Empty) (api.VerifyAnswer, error) {
	return ask(ctx, c, c.service.Verify, r)
}

func (c *coordinator) Report(ctx context.Context, r api.Empty) (report.Report, error) {
	return ask(ctx, c, c.service.Report, r)
}
