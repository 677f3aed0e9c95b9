package server

import (
	"context"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/cancel"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/config"
	"gitlab.com/ptb-ci/ptb/internal/server/identity"
)

const (
	maxBody = 64 << 20
	// databaseRetry is shorter than a job waits for one try, so that the job hears why a call failed. It then repeats the call itself.
	databaseRetry = 12 * time.Second
)

// jobs answers the calls of jobs.
type jobs struct {
	checker        *identity.Checker // nil if no project is listed
	service        api.Service       // lacks only the caller
	cancel         cancel.Settings
	index          *cancel.RemoteJobs // nil if no pipeline is cancelled
	maintenanceDue chan struct{}
}

func newJobs(c *config.Config, store *balance.Store, log logrus.FieldLogger) (j *jobs, err error) {
	j = &jobs{cancel: c.Cancel, maintenanceDue: make(chan struct{}, 1)}
	j.service = api.Service{Store: store, Policy: c.Policy, Log: log, PublicURL: c.Serve.PublicURL, HideCauses: true, Maintain: j.askForMaintenance}
	if len(c.Serve.Projects) > 0 {
		j.checker, err = identity.New(c.Serve, log)
	}
	return j, err
}

func (j *jobs) handler() http.Handler { return api.NewHandler(j.coordinator, maxBody) }

func (j *jobs) coordinator(r *http.Request) (_ api.Coordinator, err error) {
	if j.checker == nil {
		return nil, api.Errorf(api.Forbidden, "this `ptb serve` answers no jobs; its admin must set projects and gitlab_url in [serve], and restart it")
	}
	service := j.service
	service.Caller, err = j.checker.Identify(r)
	if j.index != nil {
		return indexed{Service: service, settings: j.cancel, index: j.index}, err
	}
	return service, err
}

func (j *jobs) askForMaintenance() {
	select {
	case j.maintenanceDue <- struct{}{}:
	default: // it has been asked for already
	}
}

// maintain does the daily upkeep whenever a join finds it due, so that no job waits for it.
func (j *jobs) maintain(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.maintenanceDue:
			if err := j.service.Store.MaintainIfDue(ctx); err != nil && ctx.Err() == nil {
				j.service.Log.WithError(err).Warn("the daily maintenance failed; a later job will start it again")
			}
		}
	}
}
