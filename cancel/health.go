package cancel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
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
	if _, err := s.Show(ctx, Ref{}); err != nil {
		return stats, errors.Unwrap(err)
	}
	counts, err := s.redis.HGetAll(ctx, countersKey).Result()
	if err != nil {
		return stats, err
	}
	stats.Counts = map[Counter]int64{}
	for _, c := range []Counter{PipelinesCancelled, JobsCancelled, JobsStopped, Failures} {
		stats.Counts[c], _ = strconv.ParseInt(counts[string(c)], 10, 64)
	}
	stats.WatchedRefs, err = s.redis.ZCard(ctx, watchKey).Result()
	return stats, err
}

// CheckToken returns the covered projects in which the token may cancel, and
// an error for what is wrong with it.
func (s *Service) CheckToken(ctx context.Context) (projects []string, err error) {
	token, _, err := s.gitlab.PersonalAccessTokens.GetSinglePersonalAccessToken(gitlab.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("GitLab doesn't accept the token: %w", err)
	}
	if !slices.Contains(token.Scopes, "api") {
		return nil, fmt.Errorf("the token has the scopes %v, and lacks api", token.Scopes)
	}
	all, err := s.gitlab.projects(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the token's projects: %w", err)
	}
	for _, p := range all {
		switch {
		case !s.rules.coversProject(p.PathWithNamespace):
		case accessLevel(p.Permissions) < gitlab.DeveloperPermissions:
			err = errors.Join(err, fmt.Errorf("the token is less than a Developer in %s", p.PathWithNamespace))
		default:
			projects = append(projects, p.PathWithNamespace)
		}
	}
	if err == nil && len(projects) == 0 {
		err = fmt.Errorf("the token is a member of no project that matches %q", s.rules.Projects)
	}
	return projects, err
}

func accessLevel(p *gitlab.Permissions) (level gitlab.AccessLevelValue) {
	if p != nil && p.ProjectAccess != nil {
		level = p.ProjectAccess.AccessLevel
	}
	if p != nil && p.GroupAccess != nil {
		level = max(level, p.GroupAccess.AccessLevel)
	}
	return level
}
