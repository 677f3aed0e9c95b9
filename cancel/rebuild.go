package cancel

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// canaries names keys whose absence reveals that Redis has lost data: one for each range of slots in a cluster.
// A name includes its range, so a change of the layout starts a rebuild too, such as when a dead shard's slots are handed on.
func (s *Service) canaries(ctx context.Context, instance string) (keys []string, err error) {
	ranges := []redis.ClusterSlot{{Start: 0, End: slots - 1}}
	if cluster, ok := s.redis.(*redis.ClusterClient); ok {
		//nolint:staticcheck // Redis 6.2 lacks CLUSTER SHARDS
		if ranges, err = cluster.ClusterSlots(ctx).Result(); err != nil {
			return nil, fmt.Errorf("reading the cluster's layout: %w", err)
		}
	}
	for _, r := range ranges {
		keys = append(keys, fmt.Sprintf("ptb:canary:%s%d-%d:%s", slotTags()[r.Start], r.Start, r.End, instance))
	}
	return keys, nil
}

// rebuildIfLost puts every ref that has an active pipeline on the watch list.
func (s *Service) rebuildIfLost(ctx context.Context, instance string) error {
	keys, err := s.canaries(ctx, instance)
	if err != nil {
		return err
	}
	// The short life makes a rebuild that fails or dies come due again.
	set, err := s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, key := range keys {
			p.SetNX(ctx, key, "", 2*time.Minute)
		}
		return nil
	})
	var lost []string
	for i, command := range set {
		if command.(*redis.BoolCmd).Val() {
			lost = append(lost, keys[i])
		}
	}
	if len(lost) == 0 {
		return err
	}
	projects, err := s.gitlab.projects(ctx, gitlab.GuestPermissions)
	if err != nil {
		return fmt.Errorf("listing projects to rebuild the index: %w", err)
	}
	projects = slices.DeleteFunc(projects, func(p *gitlab.Project) bool { return !s.rules.coversProject(p.PathWithNamespace) })
	complete, err := eachDespiteFailures(ctx, s, projects, func(p *gitlab.Project) error {
		if err := s.watchProject(ctx, instance, p); err != nil {
			return fmt.Errorf("rebuilding the index of %s: %w", p.PathWithNamespace, err)
		}
		return nil
	})
	if !complete {
		return err
	}
	s.log.Info("listed the active refs from GitLab's API, to rebuild the index")
	_, err = s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, key := range lost {
			p.Expire(ctx, key, keyLife)
		}
		return nil
	})
	return err
}

func (s *Service) watchProject(ctx context.Context, instance string, project *gitlab.Project) error {
	for _, status := range cancellableStatuses {
		rows, err := s.gitlab.listPipelines(ctx, project.ID, gitlab.ListProjectPipelinesOptions{Status: new(gitlab.BuildStateValue(status))})
		if err != nil {
			return err
		}
		for _, row := range rows {
			refs, err := s.refsOf(ctx, project, row)
			if err != nil && !refused(err) {
				return err
			}
			for _, ref := range refs {
				ref.Instance = instance
				if err := s.watch(ctx, ref, 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// refsOf lists the refs that a listed pipeline may be of. A fork's branch may have sent several merge requests.
func (s *Service) refsOf(ctx context.Context, project *gitlab.Project, row *gitlab.PipelineInfo) (refs []Ref, err error) {
	if row.Source == sourceMergeRequest && project.ForkedFromProject != nil && !strings.HasPrefix(row.Ref, mergeRequestRefs) {
		requests, err := s.gitlab.mergeRequestsFrom(ctx, project, row.Ref)
		for _, request := range requests {
			refs = append(refs, Ref{Project: project.ID, MergeRequest: request.IID, Target: project.ForkedFromProject.ID})
		}
		return refs, err
	}
	if ref, ok := (Pipeline{Project: project.ID, Source: row.Source, Ref: row.Ref, MergeRequestProject: project.ID}).ref(); ok {
		refs = append(refs, ref)
	}
	return refs, nil
}
