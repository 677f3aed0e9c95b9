package identity

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"

	"gitlab.com/ptb-ci/ptb/internal/run"
)

const (
	rememberJob     = 4 * time.Hour
	rememberRefusal = 30 * time.Second
	maxJobs         = 50_000
	maxRefusals     = 5_000
)

type tokenHash [sha256.Size]byte

// verdict is what GitLab's answer means for a token.
type verdict struct {
	caller run.Caller
	err    error
	until  time.Time
}

// jobTokens asks GitLab once for each job token.
type jobTokens struct {
	gitlab   *GitLab
	projects []string
	log      logrus.FieldLogger
	now      func() time.Time

	// Refusals have a cache of their own, so that bad tokens can't push out good ones.
	admitted, refused *lru.Cache[tokenHash, verdict]
	lookups           singleflight.Group
	limits            *limits
}

func newJobTokens(gitlab *GitLab, projects []string, log logrus.FieldLogger, now func() time.Time) *jobTokens {
	return &jobTokens{
		gitlab: gitlab, projects: projects, log: log, now: now,
		admitted: newCache[tokenHash, verdict](maxJobs), refused: newCache[tokenHash, verdict](maxRefusals), limits: newLimits(now),
	}
}

func (j *jobTokens) check(ctx context.Context, token string, from netip.Prefix) (run.Caller, error) {
	hash := tokenHash(sha256.Sum256([]byte(token)))
	if v, found := j.remembered(hash); found {
		return v.caller, v.err
	}
	// The lookup outlives a request that gives up, so that the job's next try finds the answer.
	lookup := j.lookups.DoChan(string(hash[:]), func() (any, error) {
		if v, found := j.remembered(hash); found { // another lookup has just ended
			return v.caller, v.err
		}
		return j.lookUp(context.WithoutCancel(ctx), token, hash, from)
	})
	select {
	case <-ctx.Done():
		return run.Caller{}, ctx.Err()
	case result := <-lookup:
		return result.Val.(run.Caller), result.Err
	}
}

func (j *jobTokens) remembered(hash tokenHash) (v verdict, found bool) {
	if v, found = j.admitted.Get(hash); !found {
		v, found = j.refused.Get(hash)
	}
	return v, found && j.now().Before(v.until)
}

func (j *jobTokens) lookUp(ctx context.Context, token string, hash tokenHash, from netip.Prefix) (run.Caller, error) {
	done, err := j.limits.takeTurn(ctx, from)
	if err != nil {
		return run.Caller{}, err
	}
	defer done()
	refuse := func(err error, remember time.Duration) (run.Caller, error) {
		j.admitted.Remove(hash)
		j.refused.Add(hash, verdict{err: err, until: j.now().Add(remember)})
		j.limits.refused(from)
		j.log.WithField("from", from.Addr()).WithError(err).Info("a job token was refused")
		return run.Caller{}, err
	}
	caller, err := j.gitlab.job(ctx, token)
	if rejectsToken(err) {
		return refuse(run.Errorf(run.Unauthenticated, "GitLab at %s doesn't accept this CI_JOB_TOKEN (%v); a token works only while its job runs, "+
			"and only on the GitLab that gitlab_url in [serve] names, so check PTB_URL and don't override the token", j.gitlab.url, err), rememberRefusal)
	}
	if err != nil {
		j.log.WithError(err).Warn("asking GitLab about a job token failed")
		failure := j.gitlab.failure(err)
		j.limits.failed(failure)
		return run.Caller{}, failure
	}
	if err := checkListed(j.projects, caller.ProjectPath); err != nil {
		return refuse(err, rememberJob)
	}
	j.admitted.Add(hash, verdict{caller: caller, until: j.now().Add(rememberJob)})
	j.limits.admitted(from)
	return caller, nil
}

// rejectsToken includes what a web server before GitLab answers to an overlong or odd header.
func rejectsToken(err error) bool {
	switch status, _ := errors.AsType[statusError](err); status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusBadRequest, http.StatusRequestHeaderFieldsTooLarge:
		return true
	}
	return false
}
