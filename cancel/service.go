package cancel

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"
	"github.com/sirupsen/logrus"
)

// Settings are all that a Service needs.
type Settings struct {
	Rules
	Redis            Redis
	GitLabURL, Token string // without a token, jobs stop themselves
	// OneJob says that the service is for a single job. It then sends Redis as little as it can, and so doesn't
	// follow Sentinel's announcements or poll a cluster's layout. It looks for a new master when it loses the old one.
	OneJob bool
}

// Service is the index, with GitLab's API behind it.
type Service struct {
	rules     Rules
	redis     redis.UniversalClient
	gitlab    *gitLab // nil without a token
	gitLabURL string
	instance  atomic.Pointer[string]  // what that GitLab calls itself, once it has said so
	copies    *lru.Cache[Ref, []byte] // of the pushes of the refs that remote jobs run on
	log       logrus.FieldLogger

	clock      func() time.Time // if a test sets it, it replaces both this host's clock and Redis's
	checkEvery time.Duration    // if a test sets it, it is the time between a job's slow checks
}

// New prepares a service. It doesn't connect.
func New(settings Settings, log logrus.FieldLogger) (s *Service, err error) {
	s = &Service{rules: settings.Rules, gitLabURL: settings.GitLabURL, copies: newCopies(), log: log}
	s.rules.Mode = cmp.Or(settings.Mode, Interruptible)
	if settings.Token != "" {
		s.rules.Mode = cmp.Or(settings.Mode, Conservative)
		if s.gitlab, err = newGitLab(settings.GitLabURL, settings.Token); err != nil {
			return nil, err
		}
	}
	s.redis, err = settings.Redis.client(settings.OneJob)
	return s, err
}

func (s *Service) now() time.Time {
	if s.clock != nil {
		return s.clock()
	}
	return time.Now()
}

// Close drops the connections to Redis.
func (s *Service) Close() error { return s.redis.Close() }

// Act does the calls to GitLab that an answer made its receiver responsible
// for. What fails is logged, and comes due again.
func (s *Service) Act(ctx context.Context, a Answer) {
	for _, d := range a.work.Due {
		s.attempt(ctx, a.ref, d)
	}
	if a.work.Hold > 0 && s.gitlab != nil {
		_ = s.watch(ctx, a.ref, seconds(a.work.Hold)) // in case no job of the ref is listening by then
	}
	if !a.work.Rebuild {
		return
	}
	next, _, err := s.refresh(ctx, a.ref)
	if err != nil && !errors.Is(err, context.Canceled) {
		s.logFor(a.ref).WithError(err).Warn("rebuilding the ref from GitLab's API failed; a later event will try again")
	}
	s.Act(ctx, next)
}

func (s *Service) logFor(ref Ref) *logrus.Entry {
	return s.log.WithFields(logrus.Fields{"project": ref.Project, "ref": ref.String()})
}
