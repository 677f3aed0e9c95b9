package testgitlab

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

// The one OAuth application that the stand-in knows.
const (
	ClientID     = "ptb-application"
	ClientSecret = "hunter2-client-secret"
)

// User is someone who can sign in.
type User struct {
	Name  string
	Reads []int64 // the projects whose pipelines they may read
	Sees  []int64 // the public projects whose pipelines are for members only
}

// accounts is GitLab as an OAuth provider.
type accounts struct {
	redirectURI string
	users       []User
	codes       map[string]grant
	tokens      map[string]grant
	referrers   []string
}

type grant struct {
	user             User
	scope, challenge string
}

// AddApplication registers ptb with its redirect URI, and lets the given users sign in.
func (g *GitLab) AddApplication(redirectURI string, users ...User) {
	g.Change(func() {
		g.accounts = accounts{redirectURI: redirectURI, users: users, codes: map[string]grant{}, tokens: map[string]grant{}}
	})
}

// UserTokens counts the users' access tokens that haven't been revoked.
func (g *GitLab) UserTokens() (n int) {
	g.Change(func() { n = len(g.accounts.tokens) })
	return n
}

// RevokeUserTokens ends them all, as a user can in their settings.
func (g *GitLab) RevokeUserTokens() { g.Change(func() { clear(g.accounts.tokens) }) }

// Referrers lists the Referer header of each visit to a job's or a pipeline's page.
func (g *GitLab) Referrers() (all []string) {
	g.Change(func() { all = slices.Clone(g.accounts.referrers) })
	return all
}

// withAccounts answers browsers and users' tokens, and passes any other request on.
func (g *GitLab) withAccounts(others http.Handler) http.Handler {
	mux, a := http.NewServeMux(), &g.accounts
	handle := func(pattern string, serve func(call)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			g.Change(func() {
				if g.outage != 0 {
					call{w, r}.fail(g.outage)
				} else {
					serve(call{w, r})
				}
			})
		})
	}
	handle("/oauth/authorize", a.authorize)
	handle("POST /oauth/token", a.token)
	handle("POST /oauth/revoke", func(c call) {
		if a.isClient(c) {
			delete(a.tokens, c.PostFormValue("token"))
			answer(c, struct{}{})
		}
	})
	handle("GET /oauth/userinfo", func(c call) {
		if user, known := a.bearer(c, "openid"); known {
			answer(c, json.RawMessage(fmt.Sprintf(`{"sub": "1", "preferred_username": %s}`, must(json.Marshal(user.Name)))))
		}
	})
	handle("GET /api/v4/projects/{project}/pipelines", func(c call) {
		switch user, known := a.bearer(c, "read_api"); {
		case !known:
		case slices.Contains(user.Reads, c.number("project")):
			answer(c, []struct{}{})
		case slices.Contains(user.Sees, c.number("project")):
			c.fail(http.StatusForbidden)
		default:
			c.fail(http.StatusNotFound)
		}
	})
	handle("GET /{group}/{project}/-/{kind}/{id}", func(c call) {
		a.referrers = append(a.referrers, c.Referer())
		_, _ = fmt.Fprint(c.ResponseWriter, "<!doctype html><h1>GitLab</h1>")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := mux.Handler(r)
		if pattern == "" || strings.HasPrefix(r.URL.Path, "/api/") && r.Header.Get("Authorization") == "" {
			others.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

var consent = template.Must(template.New("").Parse(`<!doctype html><h1>Authorize ptb?</h1><form method="post">
	{{range .}}<button name="user" value="{{.Name}}">{{.Name}}</button>{{end}}<button name="user" value="">Deny</button></form>`))

// authorize shows a button for each user. Its form comes back to the same address.
func (a *accounts) authorize(c call) {
	q := c.URL.Query()
	if q.Get("client_id") != ClientID || q.Get("redirect_uri") != a.redirectURI || q.Get("response_type") != "code" || q.Get("code_challenge_method") != "S256" {
		c.fail(http.StatusBadRequest)
		return
	}
	if c.Method == http.MethodGet {
		_ = consent.Execute(c.ResponseWriter, a.users)
		return
	}
	back := url.Values{"state": {q.Get("state")}, "error": {"access_denied"}}
	if i := slices.IndexFunc(a.users, func(u User) bool { return u.Name == c.PostFormValue("user") }); i >= 0 {
		code := "hunter2-code-" + rand.Text()
		a.codes[code] = grant{user: a.users[i], scope: q.Get("scope"), challenge: q.Get("code_challenge")}
		back = url.Values{"state": back["state"], "code": {code}}
	}
	http.Redirect(c.ResponseWriter, c.Request, a.redirectURI+"?"+back.Encode(), http.StatusFound)
}

func (a *accounts) isClient(c call) bool {
	known := c.PostFormValue("client_id") == ClientID && c.PostFormValue("client_secret") == ClientSecret
	if !known {
		c.fail(http.StatusUnauthorized)
	}
	return known
}

// token takes each code once.
func (a *accounts) token(c call) {
	if !a.isClient(c) {
		return
	}
	granted, known := a.codes[c.PostFormValue("code")]
	delete(a.codes, c.PostFormValue("code"))
	if !known || c.PostFormValue("redirect_uri") != a.redirectURI || oauth2.S256ChallengeFromVerifier(c.PostFormValue("code_verifier")) != granted.challenge {
		c.fail(http.StatusBadRequest)
		return
	}
	token := "hunter2-user-" + rand.Text()
	a.tokens[token] = granted
	c.ResponseWriter.Header().Set("Content-Type", "application/json")
	answer(c, json.RawMessage(fmt.Sprintf(`{"access_token": %q, "token_type": "Bearer", "expires_in": 7200, "refresh_token": "hunter2-refresh", "scope": %q}`, token, granted.scope)))
}

func (a *accounts) bearer(c call, scope string) (User, bool) {
	granted, known := a.tokens[strings.TrimPrefix(c.Request.Header.Get("Authorization"), "Bearer ")]
	switch {
	case !known:
		c.fail(http.StatusUnauthorized)
	case !slices.Contains(strings.Fields(granted.scope), scope):
		c.fail(http.StatusForbidden)
	default:
		return granted.user, true
	}
	return User{}, false
}
