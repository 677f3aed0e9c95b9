package cancel

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Counter is something that all hosts count together.
type Counter string

// The counters.
const (
	PipelinesCancelled Counter = "pipeline_cancelled"
	JobsCancelled      Counter = "job_cancelled"
	JobsStopped        Counter = "job_stopped"
	Failures           Counter = "failure"
)

const countersKey = "ptb:counters"

// Count adds one, if Redis allows.
func (s *Service) Count(ctx context.Context, c Counter) {
	_, _ = s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.HIncrBy(ctx, countersKey, string(c), 1)
		p.Expire(ctx, countersKey, keyLife)
		return nil
	})
}

// Stats are the index's figures.
type Stats struct {
	Counts      map[Counter]int64
	WatchedRefs int64
}

// Stats reads the figures. It also shows that Redis can run the index's script.
func (s *Service) Stats(ctx context.Context) (stats Stats, err error) {
	if _, _, err := s.run(ctx, Ref{}, event{Kind: kindShow}); err != nil {
		return stats, err
	}
	counts, err := s.redis.HGetAll(ctx, countersKey).Result()
	if err != nil {
		return stats, err
	}
	stats.Counts = map[Counter]int64{}
	for _, c := range []Counter{PipelinesCancelled, JobsCancelled, JobsStopped, Failures} {
		stats.Counts[c], _ = strconv.ParseInt(counts[string(c)], 10, 64)
	}
	if own := s.instance.Load(); own != nil { // the first sweep finds it out
		stats.WatchedRefs, err = s.redis.ZCard(ctx, watchKey(*own)).Result()
	}
	return stats, err
}

// OldestRedis is the first version that has all the commands that the index uses. Every Valkey has them.
const OldestRedis = "6.2"

// RedisVersion returns the server's name and version, and an error if that is older than OldestRedis.
// It returns neither if Redis doesn't tell this user.
func (s *Service) RedisVersion(ctx context.Context) (string, error) {
	info := redis.NewInfoCmd(ctx, "info", "server")
	if s.redis.Process(ctx, info) != nil {
		return "", nil
	}
	if valkey := info.Item("Server", "valkey_version"); valkey != "" {
		return "Valkey " + valkey, nil
	}
	return checkVersion(info.Item("Server", "redis_version"))
}

func checkVersion(version string) (string, error) {
	parse := func(version string) []int {
		parts := make([]int, 2)
		_, _ = fmt.Sscanf(version, "%d.%d", &parts[0], &parts[1])
		return parts
	}
	if slices.Compare(parse(version), parse(OldestRedis)) < 0 {
		return "Redis " + version, fmt.Errorf("version %s is older than %s, the oldest that ptb works with", version, OldestRedis)
	}
	return "Redis " + version, nil
}

// CheckWaking returns an error if Redis refuses the commands by which it wakes running jobs.
func (s *Service) CheckWaking(ctx context.Context) error {
	key := Ref{}.changesKey()
	_, err := s.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.XAdd(ctx, &redis.XAddArgs{Stream: key, MaxLen: 1, Values: []string{"changed", "1"}})
		p.Expire(ctx, key, time.Second)
		p.XRead(ctx, &redis.XReadArgs{Streams: []string{key}, ID: "0", Block: -1})
		return nil
	})
	return err
}
