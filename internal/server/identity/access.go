package identity

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	rememberAccess = time.Minute
	maxAccesses    = 50_000
)

type accessKey struct {
	token   tokenHash
	project int64
}

// ErrSignedOut means that GitLab no longer accepts the user's token.
var ErrSignedOut = errors.New("the session has ended")

// MayRead asks GitLab whether a user may read a project's pipelines. Seeing the project isn't enough, since a public project may keep them private.
func (u *Users) MayRead(ctx context.Context, user User, project int64) (bool, error) {
	key := accessKey{sha256.Sum256([]byte(user.Token)), project}
	if may, known := u.access.Get(key); known {
		return may, nil
	}
	_, err := get[[]struct{}](ctx, u.gitlab, fmt.Sprintf("api/v4/projects/%d/pipelines?per_page=1", project), user.credential())
	switch status, _ := errors.AsType[statusError](err); {
	case status == http.StatusUnauthorized:
		return false, ErrSignedOut
	case err != nil && status != http.StatusForbidden && status != http.StatusNotFound:
		return false, fmt.Errorf("asking GitLab who may read project %d: %w", project, err)
	}
	u.access.Add(key, err == nil)
	return err == nil, nil
}

func (u *Users) forget(user User) {
	token := tokenHash(sha256.Sum256([]byte(user.Token)))
	for _, key := range u.access.Keys() {
		if key.token == token {
			u.access.Remove(key)
		}
	}
}
