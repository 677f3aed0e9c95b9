package worker

import (
	"context"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// page is the run's page on `ptb serve`.
type page struct {
	link        string
	lacksServer bool // the coordinator is a driver that knows of none
}

// findPage takes the link that a join gave, and the job's PTB_URL.
func findPage(link, server string) page {
	if !strings.HasPrefix(link, "/") {
		return page{link: link}
	}
	base, err := api.ParseURL(server)
	if err != nil {
		return page{lacksServer: true}
	}
	return page{link: strings.TrimRight(base.String(), "/") + link}
}

func (p page) say(log joblog.Log) {
	if p.link != "" {
		log.Say("the run's page: %s", p.link)
	}
}

// Annotate puts the link in the job's annotations, if it has asked for that, even if it has been cancelled.
// It reports whether it wrote the file.
func (w Worker) Annotate(ctx context.Context) bool {
	if w.Selection.Annotations == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	file := jobfiles.Annotations{Disk: w.Disk, Path: w.Selection.Annotations, JobID: w.JobID, ScriptBegan: w.Selection.ScriptBegan}
	err := file.Add(ctx, jobfiles.Link{Label: "ptb: the run of " + w.Place.Group, URL: w.Summary.page.link})
	if err != nil {
		w.Log.Warn("can't put the run's link in %s (PTB_ANNOTATIONS): %v", file.Path, err)
	}
	return err == nil
}
