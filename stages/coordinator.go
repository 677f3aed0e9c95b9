package stages

import (
	"context"
	"slices"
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

	mu      sync.Mutex
	unended []api.HeartbeatRequest // the last word of each node whose worker has joined and has yet to give its own

	upkeep     sync.WaitGroup
	stopUpkeep func()
}

// openCoordinator doesn't connect.
func (d *Driver) openCoordinator(ctx context.Context) *coordinator {
	j := d.job
	c := &coordinator{service: api.Service{
		Caller: api.Caller{
			Project: j.Project, ProjectPath: j.ProjectPath, ProjectURL: j.ProjectURL,
			Pipeline: j.Pipeline, PipelineCreated: j.PipelineCreated, Job: j.ID, JobName: j.Name,
		},
		Policy: d.config.Policy, PublicURL: d.config.Serve.PublicURL, Log: d.admin,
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
	c.endNodes()
	defer c.stopUpkeep()
	defer time.AfterFunc(300*time.Millisecond, c.stopUpkeep).Stop()
	c.upkeep.Wait()
	if c.service.Store != nil {
		c.service.Store.Close()
	}
}

// endNodes speaks for the workers that were killed, so that no report shows them as running.
func (c *coordinator) endNodes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, last := range c.unended {
		if !c.hadOutage() {
			_, _ = c.service.Heartbeat(ctx, last) // otherwise the missing heartbeats show it a little later
		}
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
	answer, err := ask(ctx, c, c.service.Join, r)
	if err == nil && r.Beats {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unended = append(c.unended, api.HeartbeatRequest{Group: r.Group, Node: r.Node, Ending: balance.EndedStopped})
	}
	return answer, err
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

// Heartbeat isn't an outage if it fails, since a job can do without it.
func (c *coordinator) Heartbeat(ctx context.Context, r api.HeartbeatRequest) (api.Empty, error) {
	if c.broken != nil {
		return api.Empty{}, c.broken
	}
	answer, err := c.service.Heartbeat(ctx, r)
	if err == nil && r.Ending != "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unended = slices.DeleteFunc(c.unended, func(last api.HeartbeatRequest) bool { return last.Group == r.Group && last.Node == r.Node })
	}
	return answer, err
}

func (c *coordinator) Verify(ctx context.Context, r api.Empty) (api.VerifyAnswer, error) {
	return ask(ctx, c, c.service.Verify, r)
}

func (c *coordinator) Report(ctx context.Context, r api.ReportRequest) (report.Report, error) {
	return ask(ctx, c, c.service.Report, r)
}
