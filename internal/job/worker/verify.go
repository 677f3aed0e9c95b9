package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// Verify fails unless the pipeline has a run, and in each run the nodes' latest
// attempts have finished every file and passed. Groups' names narrow it to those runs.
func Verify(ctx context.Context, coordinator api.Coordinator, groups []string, log joblog.Log) error {
	answer, err := coordinator.Verify(ctx, api.Empty{})
	if err != nil {
		return fmt.Errorf("reading this pipeline's runs: %w", err)
	}
	var names, skipped []string
	var failures []error
	for _, run := range answer.Runs {
		names = append(names, run.Group)
		if len(groups) == 0 || slices.Contains(groups, run.Group) {
			failures = append(failures, verifyRun(run, log))
		} else {
			skipped = append(skipped, run.Group)
		}
	}
	if len(names) == 0 {
		return errors.New("no job of this pipeline has called ptb and joined a run, so no test is known to have run; see the test jobs' logs, and put `ptb verify` in a later stage than them")
	}
	for _, group := range groups {
		if !slices.Contains(names, group) {
			failures = append(failures, fmt.Errorf("this pipeline has no group %q, so none of its tests is known to have run; it has %s", group, human.Some(names)))
		}
	}
	if len(skipped) > 0 {
		log.Say("not checked, because of --group or PTB_GROUP: %s", human.Some(skipped))
	}
	return errors.Join(failures...)
}

func verifyRun(run api.Standing, log joblog.Log) error {
	var findings []error
	passed, unclaimed, red := 0, run.Files, run.Pieces > 0
	for i, node := range run.Nodes {
		passed, unclaimed = passed+node.Passed, unclaimed-node.Claimed
		who := fmt.Sprintf("%s: node %d (job %d)", run.Group, i+1, node.Job)
		if node.Job == 0 {
			findings = append(findings, fmt.Errorf("%s: node %d never called ptb", run.Group, i+1))
		}
		if node.Failed > 0 {
			findings = append(findings, fmt.Errorf("%s has %s in batches that failed", who, human.Count(node.Failed, "file")))
		}
		if node.FailedLate {
			findings, red = append(findings, fmt.Errorf("%s failed outside any test case", who)), true
		}
		if unfinished := node.Claimed - node.Passed - node.Failed; unfinished > 0 {
			findings = append(findings, fmt.Errorf("%s has %s that it didn't finish, or couldn't report", who, human.Count(unfinished, "file")))
		}
	}
	if run.Pieces > 0 {
		findings = append(findings, fmt.Errorf("%s: of the files that were cut, %s didn't pass, or didn't run", run.Group, human.Count(run.Pieces, "piece")))
	}
	if passed == run.Files && red {
		return errors.Join(findings...)
	}
	if passed == run.Files && run.NoCases {
		return fmt.Errorf("%s: %w", run.Group, balance.ErrNoCases)
	}
	if passed == run.Files {
		log.Say("%s: %s on %s, and all passed", run.Group, human.Count(run.Files, "file"), human.Count(len(run.Nodes), "node"))
		for _, finding := range findings {
			log.Warn("%v; the other nodes ran every file", finding)
		}
		return nil
	}
	if unclaimed > 0 {
		findings = append(findings, fmt.Errorf("%s: no node took %s", run.Group, human.Count(unclaimed, "file")))
	}
	summary := fmt.Errorf("%s: only %d of %s passed; once the nodes below have passed, retry this job", run.Group, passed, human.Count(run.Files, "file"))
	return errors.Join(summary, errors.Join(findings...))
}
