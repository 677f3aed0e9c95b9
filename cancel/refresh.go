package cancel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

const (
	// watchKey is a sorted set of refs, by when `ptb serve` should next compare them with GitLab.
	watchKey   = "ptb:watch"
	watchEvery = time.Minute
	keyLife    = 8 * 24 * time.Hour
	// canaries is how many keys reveal that Redis has lost its data: enough for every shard of a usual cluster to hold one.
	canaries = 32
)

// refresh sets a ref's entry right from the API, and cancels what is then due.
// It reports whether the ref has an active pipeline.
func (s *Service) refresh(ctx context.Context, ref Ref) (active bool, err error) {
	if spared, err := s.spared(ctx, ref); err != nil || spared {
		return false, cmp.Or(err, s.tell(ctx, ref, kindRebuilt, 0, 0))
	}
	rows, err := s.gitlab.pipelinesOf(ctx, ref)
	if err != nil {
		return false, err
	}
	entries, err := s.Show(ctx, ref)
	if err != nil {
		return false, err
	}
	// Lists leave out what tells a tag or an invalid pipeline, so each that matters
	// is read on its own: the active ones, and the newest until one is valid.
	matters := map[int64]bool{}
	for _, row := range rows {
		if row.ProjectID == ref.Project {
			matters[row.ID] = cancellable(row.Status)
		}
	}
	for _, e := range entries {
		matters[e.ID] = matters[e.ID] || e.Active
	}
	foundLatest := false
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(matters))) {
		if foundLatest && !matters[id] {
			continue
		}
		f, err := s.gitlab.pipeline(ctx, ref, id)
		if err != nil {
			return false, err
		}
		if _, err := s.apply(ctx, ref, f.event()); err != nil {
			return false, err
		}
		foundLatest, active = foundLatest || !f.void, active || !f.void && cancellable(f.status)
	}
	answer, err := s.apply(ctx, ref, event{kind: kindRebuilt, acting: true})
	s.Act(ctx, answer)
	return active, err
}

// watch has `ptb serve` refresh the ref within the given time, and then for as long as it is active.
func (s *Service) watch(ctx context.Context, ref Ref, within time.Duration) error {
	member, err := json.Marshal(ref)
	if err != nil {
		return err
	}
	_, err = s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.ZAddLT(ctx, watchKey, redis.Z{Member: member, Score: s.score(within)})
		p.ZRemRangeByScore(ctx, watchKey, "-inf", fmt.Sprint(int64(s.score(-keyLife)))) // in case no serve runs
		p.Expire(ctx, watchKey, keyLife)
		return nil
	})
	return err
}

func (s *Service) score(in time.Duration) float64 { return float64(time.Now().Add(s.skew + in).Unix()) }

// Sweep does what no event prompts: it rebuilds an index that Redis has lost,
// notices deleted pipelines, and repeats cancellations that failed. It does
// nothing without a token. Several processes may call it at once.
func (s *Service) Sweep(ctx context.Context) error {
	if s.gitlab == nil {
		return nil
	}
	rebuildErr := s.rebuildIfLost(ctx)
	members, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: watchKey, ByScore: true, Start: "-inf", Stop: int64(s.score(0)), Count: 1000}).Result()
	for _, member := range members {
		if err = cmp.Or(ctx.Err(), s.sweepRef(ctx, member)); err != nil {
			break
		}
	}
	return errors.Join(rebuildErr, err)
}

func (s *Service) sweepRef(ctx context.Context, member string) error {
	postpone := func(by time.Duration) *redis.IntCmd {
		return s.redis.ZAddArgs(ctx, watchKey, redis.ZAddArgs{XX: true, GT: true, Ch: true, Members: []redis.Z{{Member: member, Score: s.score(by)}}})
	}
	// Another serve that has just taken the ref has set the same time.
	if changed, err := postpone(watchEvery).Result(); err != nil || changed == 0 {
		return err
	}
	var ref Ref
	if err := json.Unmarshal([]byte(member), &ref); err != nil {
		return err
	}
	active, err := s.refresh(ctx, ref)
	if err != nil && !notFound(err) {
		return errors.Join(fmt.Errorf("refreshing %s of project %d: %w", ref, ref.Project, err), postpone(pause(err)).Err())
	}
	if !active {
		return s.redis.ZRem(ctx, watchKey, member).Err()
	}
	return nil
}

// rebuildIfLost puts every ref that has an active pipeline on the watch list.
func (s *Service) rebuildIfLost(ctx context.Context) error {
	eachCanary := func(do func(p redis.Pipeliner, key string)) ([]redis.Cmder, error) {
		return s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
			for i := range canaries {
				do(p, "ptb:canary:"+strconv.Itoa(i))
			}
			return nil
		})
	}
	// The short life makes a rebuild that fails or dies come due again.
	set, err := eachCanary(func(p redis.Pipeliner, key string) { p.SetNX(ctx, key, "", 2*time.Minute) })
	if err != nil || !slices.ContainsFunc(set, func(c redis.Cmder) bool { return c.(*redis.BoolCmd).Val() }) {
		return err
	}
	projects, err := s.gitlab.projects(ctx)
	if err != nil {
		return fmt.Errorf("listing projects to rebuild the index: %w", err)
	}
	for _, project := range projects {
		if !s.rules.coversProject(project.PathWithNamespace) {
			continue
		}
		// A project with CI turned off answers 403.
		if err := s.watchProject(ctx, project); err != nil && !notFound(err) && !gitlab.HasStatusCode(err, 403) {
			return fmt.Errorf("rebuilding the index of %s: %w", project.PathWithNamespace, err)
		}
	}
	s.log.Info("listed the active refs from GitLab's API, to rebuild the index")
	_, err = eachCanary(func(p redis.Pipeliner, key string) { p.Expire(ctx, key, keyLife) })
	return err
}

func (s *Service) watchProject(ctx context.Context, project *gitlab.Project) error {
	// A pipeline doesn't say whose merge request it is for. Refreshing the wrong one finds nothing.
	targets := []int64{project.ID}
	if parent := project.ForkedFromProject; parent != nil {
		targets = append(targets, parent.ID)
	}
	for _, status := range cancellableStatuses {
		rows, err := s.gitlab.listPipelines(ctx, project.ID, gitlab.ListProjectPipelinesOptions{Status: new(gitlab.BuildStateValue(status))})
		if err != nil {
			return err
		}
		for _, row := range rows {
			for _, target := range targets {
				if ref, ok := (Pipeline{Project: project.ID, Source: row.Source, Ref: row.Ref, MergeRequestProject: target}).ref(); ok {
					if err := s.watch(ctx, ref, 0); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}
