package cancel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// Several GitLab instances may share one Redis, and their ids overlap. An instance is known by the address that it
// gives itself in jobs, webhooks and API answers. The admin's gitlab_url may be another one, such as an internal name.

// errForeign means that a pipeline's ids have no meaning at the GitLab that the token is for.
var errForeign = errors.New("the pipeline belongs to another GitLab than the one at gitlab_url, so the token isn't used for it")

// rootURL is GitLab's own address, given either that or its API's.
func rootURL(address string) string {
	return strings.TrimSuffix(strings.TrimRight(address, "/"), "/api/v4")
}

// instanceAt names the instance at an address, such as "gitlab.example.com" or "example.com:8443/gitlab".
// It leaves out the scheme, so that moving to HTTPS changes nothing.
func instanceAt(address string) string {
	u, err := url.Parse(rootURL(address))
	if err != nil || u.Host == "" {
		return ""
	}
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(u.Host), ":443"), ":80") + u.EscapedPath()
}

// ownInstance names the GitLab at gitlab_url, which it asks once. It is empty if gitlab_url is.
func (s *Service) ownInstance(ctx context.Context) (string, error) {
	if known := s.instance.Load(); known != nil {
		return *known, nil
	}
	if s.gitLabURL == "" {
		return "", nil
	}
	address, err := s.askAddress(ctx)
	name := cmp.Or(instanceAt(address), instanceAt(s.gitLabURL))
	switch {
	case err == nil:
		s.instance.Store(&name)
	case s.gitlab != nil:
		return "", fmt.Errorf("asking GitLab for its address: %w", err)
	}
	return name, nil // without a token, the index must work while GitLab is out of reach
}

// askAddress returns the address that GitLab gives itself, or nothing if GitLab doesn't tell.
func (s *Service) askAddress(ctx context.Context) (string, error) {
	if s.gitlab != nil {
		user, _, err := s.gitlab.Users.CurrentUser(gitlab.WithContext(ctx))
		if err == nil {
			return strings.TrimSuffix(user.WebURL, "/"+user.Username), nil
		}
		if !refused(err) {
			return "", err
		}
	}
	ctx, stop := context.WithTimeout(ctx, 3*time.Second)
	defer stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rootURL(s.gitLabURL)+"/.well-known/openid-configuration", nil)
	if err != nil {
		return "", err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return "", errors.New(response.Status)
	}
	var discovery struct{ Issuer string }
	_ = json.NewDecoder(http.MaxBytesReader(nil, response.Body, 1<<20)).Decode(&discovery) // a proxy may hide that page
	return discovery.Issuer, nil
}

// located fills in this service's instance, if the ref names none.
func (s *Service) located(ctx context.Context, ref Ref) (_ Ref, err error) {
	if ref.Instance == "" {
		ref.Instance, err = s.ownInstance(ctx)
	}
	return ref, err
}

// checkOwn returns errForeign unless the ref is of the GitLab at gitlab_url. It comes before any call with the ref's ids.
func (s *Service) checkOwn(ctx context.Context, ref Ref) error {
	if ref.Instance == instanceAt(s.gitLabURL) {
		return nil
	}
	own, err := s.ownInstance(ctx)
	if err == nil && own != ref.Instance {
		return errForeign
	}
	return err
}

// knownForeign reports whether checkOwn is sure to fail, without asking GitLab.
func (s *Service) knownForeign(ref Ref) bool {
	own := s.instance.Load()
	return own != nil && ref.Instance != *own && ref.Instance != instanceAt(s.gitLabURL)
}

// Instances lists the GitLab instances for which the index holds a ref of this project id and name. ptb 0.1.0 stored
// no instance, so a ref that it wrote has none until its next event, and Show returns that ref for any instance.
func (s *Service) Instances(ctx context.Context, ref Ref) (names []string, err error) {
	fields, err := s.redis.HGetAll(ctx, ref.key()).Result()
	if err != nil {
		return nil, fmt.Errorf("reading %s from Redis: %w", ref, err)
	}
	// The fields are described in script/1-store.lua.
	for field, value := range fields {
		if name, isHead := strings.CutSuffix(field, " h"); isHead {
			names = append(names, strings.TrimPrefix(name, "@"))
		} else if field == "i" {
			names = append(names, value)
		}
	}
	slices.Sort(names)
	return names, nil
}
