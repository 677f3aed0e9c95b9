package cancel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"
	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

const (
	watchEvery = time.Minute
	keyLife    = 8 * 24 * time.Hour
	// askRefusedEvery is how often a sweep tries a ref that GitLab denies to the token.
	askRefusedEvery = 10 * time.Minute
	// outageAfter is how many refs or projects must fail in a row before a sweep takes GitLab to be down.
	outageAfter = 3
)

// watchKey names a sorted set of an instance's refs, by when `ptb serve` should next compare them with GitLab.
func watchKey(instance string) string { return "ptb:watch:" + instance }

// watch has `ptb serve` refresh the ref within the given time, and then for as long as it is active.
func (s *Service) watch(ctx context.Context, ref Ref, within time.Duration) error {
	member, err := json.Marshal(ref)
	if err != nil {
		return err
	}
	key := watchKey(ref.Instance)
	_, err = s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.ZAddLT(ctx, key, redis.Z{Member: member, Score: s.score(within)})
		p.ZRemRangeByScore(ctx, key, "-inf", fmt.Sprint(int64(s.score(-keyLife)))) // in case no serve runs
		p.Expire(ctx, key, keyLife)
		return nil
	})
	return err
}

func (s *Service) score(in time.Duration) float64 { return float64(s.now().Add(in).Unix()) }

// Sweep does what no event prompts: it rebuilds an index that Redis has lost,
// notices deleted pipelines, and repeats cancellations that failed. It does
// nothing without a token. Several processes may call it at once.
//
// The failure of one ref or project is only logged. An error means that the caller should pause.
func (s *Service) Sweep(ctx context.Context) error {
	if s.gitlab == nil {
		return nil
	}
	instance, err := s.ownInstance(ctx)
	if err != nil {
		return err
	}
	rebuildErr := s.rebuildIfLost(ctx, instance)
	members, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: watchKey(instance), ByScore: true, Start: "-inf", Stop: int64(s.score(0)), Count: 1000}).Result()
	if err == nil {
		_, err = eachDespiteFailures(ctx, s, members, func(member string) error { return s.sweepRef(ctx, watchKey(instance), member) })
	}
	return errors.Join(rebuildErr, err)
}

// eachDespiteFailures logs a failure and goes on, unless the failure will meet the other items too. It reports whether
// all went well but for what GitLab denies to the token, which trying again wouldn't change.
func eachDespiteFailures[T any](ctx context.Context, s *Service, items []T, do func(T) error) (complete bool, err error) {
	complete, inARow := true, 0
	for _, item := range items {
		err := do(item)
		if err == nil || refused(err) {
			inARow = 0
		} else {
			complete, inARow = false, inARow+1
		}
		if inARow == outageAfter || gitlab.HasStatusCode(err, http.StatusTooManyRequests) || gitlab.HasStatusCode(err, http.StatusUnauthorized) || ctx.Err() != nil {
			return false, errors.Join(err, ctx.Err())
		}
		if err != nil {
			s.log.WithError(err).Warn("a sweep has left something out")
		}
	}
	return complete, nil
}

func (s *Service) sweepRef(ctx context.Context, key, member string) error {
	postpone := func(by time.Duration) *redis.IntCmd {
		return s.redis.ZAddArgs(ctx, key, redis.ZAddArgs{XX: true, GT: true, Ch: true, Members: []redis.Z{{Member: member, Score: s.score(by)}}})
	}
	// Another serve that has just taken the ref has set the same time.
	if changed, err := postpone(watchEvery).Result(); err != nil || changed == 0 {
		return err
	}
	var ref Ref
	if err := json.Unmarshal([]byte(member), &ref); err != nil {
		return errors.Join(err, s.redis.ZRem(ctx, key, member).Err())
	}
	answer, underWay, err := s.refresh(ctx, ref)
	if err != nil && !notFound(err) {
		wait := pause(err)
		if refused(err) {
			wait = askRefusedEvery
		}
		return errors.Join(fmt.Errorf("refreshing %s of project %d: %w", ref, ref.Project, err), postpone(wait).Err())
	}
	// Acting comes after the removal, since a cancellation that fails puts the ref back.
	defer s.Act(ctx, answer)
	if !underWay {
		return s.redis.ZRem(ctx, key, member).Err()
	}
	return nil
}
