package worker

import (
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
)

// presence is what a job without the driver tells the cancellation index. It is nil in a merge train, which is never cancelled.
func (e *environment) presence() *api.Presence {
	v := e.variables
	if v.text("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train" {
		return nil
	}
	p := &api.Presence{
		JobName: v("CI_JOB_NAME"), Retry: v.number("CI_JOB_RETRY_COUNT") > 0, Interruptible: v("PTB_INTERRUPTIBLE"), AutoCancel: v("PTB_AUTO_CANCEL"),
		Source: v.text("CI_PIPELINE_SOURCE"), Ref: v("CI_COMMIT_REF_NAME"), Tag: v("CI_COMMIT_TAG") != "",
		Protected: v.text("CI_COMMIT_REF_PROTECTED") == "true", DefaultBranch: v("CI_DEFAULT_BRANCH"),
		MergeRequest: int64(v.number("CI_MERGE_REQUEST_IID")), MergeRequestProject: int64(v.number("CI_MERGE_REQUEST_PROJECT_ID")),
	}
	if l := e.limits(); l.Job > 0 {
		p.SecondsLeft = int64(time.Until(l.JobBegan.Add(l.Job)).Seconds())
	}
	return p
}
