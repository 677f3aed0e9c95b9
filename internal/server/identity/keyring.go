package identity

import (
	"context"
	"crypto"
	"crypto/sha256"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"

	"gitlab.com/ptb-ci/ptb/internal/run"
)

const (
	keepKeys       = 24 * time.Hour // as GitLab allows
	betweenFetches = 10 * time.Second
	maxUnknownKeys = 1_000
)

// keyring holds GitLab's public keys. go-oidc's own would fetch them for
// every token with a wrong signature, and would never drop a key otherwise.
type keyring struct {
	gitlab *GitLab
	log    logrus.FieldLogger
	now    func() time.Time

	state   atomic.Pointer[keyState]
	fetches singleflight.Group
	// unknown has, for the hash of each key id that was missing, the count of fetches when it was first seen.
	unknown *lru.Cache[[sha256.Size]byte, int]
}

type keyState struct {
	keys           jose.JSONWebKeySet
	fetches        int // that succeeded
	fetched, tried time.Time
	err            error // of the latest try
}

func newKeyring(gitlab *GitLab, log logrus.FieldLogger, now func() time.Time) *keyring {
	k := &keyring{gitlab: gitlab, log: log, now: now, unknown: newCache[[sha256.Size]byte, int](maxUnknownKeys)}
	k.state.Store(&keyState{})
	return k
}

// find refuses a key only if GitLab's set lacked it after a token had named it.
// Until then it may be a new key, so the job is told to try again.
func (k *keyring) find(ctx context.Context, keyID string) (crypto.PublicKey, error) {
	before := k.state.Load()
	if found := before.keys.Key(keyID); len(found) > 0 && k.now().Sub(before.fetched) < keepKeys {
		return found[0].Key, nil
	}
	var after *keyState
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-k.fetches.DoChan("", func() (any, error) { return k.refresh(context.WithoutCancel(ctx)), nil }):
		after = result.Val.(*keyState)
	}
	if found := after.keys.Key(keyID); len(found) > 0 { // old keys count while GitLab is away
		return found[0].Key, nil
	}
	firstSeen, seen, _ := k.unknown.PeekOrAdd(sha256.Sum256([]byte(keyID)), before.fetches)
	if !seen {
		firstSeen = before.fetches
	}
	switch {
	case after.err != nil:
		return nil, after.err
	case after.fetches == firstSeen:
		return nil, run.Errorf(run.Busy, "PTB_ID_TOKEN is signed with a key that `ptb serve` doesn't know yet; it fetches GitLab's keys again within %s", betweenFetches)
	}
	return nil, refuseIDToken("is signed with a key that GitLab at %s doesn't have; check that PTB_URL is the server for this job's GitLab, and gitlab_url in its [serve]", k.gitlab.url)
}

// refresh fetches the keys, unless that was tried a moment ago.
func (k *keyring) refresh(ctx context.Context) *keyState {
	state := *k.state.Load()
	if k.now().Sub(state.tried) < betweenFetches {
		return &state
	}
	keys, err := k.gitlab.Keys(ctx)
	state.tried = k.now()
	if err != nil {
		k.log.WithError(err).Warn("fetching GitLab's keys failed")
		state.err = k.gitlab.failure(err)
	} else {
		state = keyState{keys: keys, fetches: state.fetches + 1, fetched: state.tried, tried: state.tried}
	}
	k.state.Store(&state)
	return &state
}
