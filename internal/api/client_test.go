package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

const token = "hunter2-job-token"

func wantError(t *testing.T, err error, code run.Code, words string) {
	t.Helper()
	if err == nil || run.CodeOf(err) != code || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("want %s, %q and no secret, got %s: %v", code, words, run.CodeOf(err), err)
	}
}

func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func clientOf(t *testing.T, url string, retryFor time.Duration) *Client {
	return ts.Must(Remote{URL: url, JobToken: token, RetryFor: retryFor}.Client())(t)
}

func TestTheClientRepeatsACallWhileTheServerIsAway(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"after":4`) {
			t.Errorf("a try has the body %s", body)
		}
		switch tries.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			http.Error(w, "<html>a proxy's page</html>", http.StatusBadGateway)
		case 3:
			http.Error(w, `{"code": "busy", "message": "wait", "protocol": 3}`, http.StatusTooManyRequests)
		case 4:
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, `{"batch"`)
		default:
			_, _ = io.WriteString(w, `{"protocol": 3, "body": {"batch": {"number": 5}}}`)
		}
	})
	answer, err := clientOf(t, url, time.Minute).Next(t.Context(), run.Step{After: 4})
	if err != nil || answer.Batch.Number != 5 || tries.Load() != 5 {
		t.Errorf("%+v, %v after %d tries", answer, err, tries.Load())
	}
}

func TestTheClientGivesUpOrIsStopped(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancelCause(t.Context())
	stopped := errors.New("the job was stopped")
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == reportPath {
			stop(stopped)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	_, err := clientOf(t, url, 100*time.Millisecond).Standings(ctx)
	wantError(t, err, run.Unavailable, "tried for 100ms")
	if _, err := FetchReport[nothing](ctx, clientOf(t, url, time.Hour), ReportRequest{}); !errors.Is(err, stopped) {
		t.Error(err)
	}
}

func TestAnswersThatAreFinalAndNeverQuoted(t *testing.T) {
	t.Parallel()
	elsewhere := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for _, c := range []struct {
		status int
		code   run.Code
		words  string
	}{
		{http.StatusOK, run.NoRoute, "doesn't answer as ptb does"},
		{http.StatusFound, run.Forbidden, "follows no redirect"},
		{http.StatusTemporaryRedirect, run.Forbidden, "follows no redirect"},
		{http.StatusNotFound, run.NoRoute, "check PTB_URL"},
		{http.StatusRequestEntityTooLarge, run.TooLarge, "client_max_body_size"},
	} {
		var tries atomic.Int64
		url := listen(t, func(w http.ResponseWriter, r *http.Request) {
			tries.Add(1)
			w.Header().Set("Location", elsewhere)
			w.WriteHeader(c.status)
			_ = r.Header.Write(w)
		})
		_, err := clientOf(t, url, time.Minute).Standings(t.Context())
		if wantError(t, err, c.code, c.words); tries.Load() != 1 {
			t.Errorf("status %d got %d tries", c.status, tries.Load())
		}
	}
}

func TestAnAnswerThatIsNotHTTPCannotEchoTheToken(t *testing.T) {
	t.Parallel()
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = fmt.Fprintln(conn, r.Header.Get(JobTokenHeader)+strings.TrimPrefix(r.Header.Get(IDTokenHeader), IDTokenPrefix))
		_ = conn.Close()
	})
	for _, remote := range []Remote{{URL: url, JobToken: token}, {URL: url, IDToken: token}} {
		_, err := ts.Must(remote.Client())(t).Standings(t.Context())
		wantError(t, err, run.Unavailable, "can't reach")
	}
}

func TestOnlyOneTokenIsSentAndAPathIsKept(t *testing.T) {
	t.Parallel()
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ptb"+verifyPath || r.Header.Get(IDTokenHeader) != "Bearer id" || r.Header.Get(JobTokenHeader) != "" {
			t.Errorf("%s with %v", r.URL, r.Header)
		}
		_, _ = io.WriteString(w, `{"protocol": 3}`)
	})
	ts.Must(ts.Must(Remote{URL: url + "/ptb/", IDToken: "id", JobToken: token}.Client())(t).Standings(t.Context()))(t)
	_, err := Remote{URL: url}.Client()
	wantError(t, err, "", "neither PTB_ID_TOKEN nor CI_JOB_TOKEN")
}

// Client makes no connection, so none of these addresses is reached.
func TestWhereATokenMayGo(t *testing.T) {
	for url, words := range map[string]string{
		"https://ptb.example.com": "", "http://127.0.0.1:9750": "", "http://[::1]": "", "http://LocalHost": "",
		"http://ptb.example.com": "only over HTTPS", "http://192.0.2.1": "only over HTTPS", "http://localhost.example.com": "only over HTTPS",
		"ptb.example.com": "must be an address", "ftp://localhost": "must be an address",
		"https://user:hunter2@ptb.example.com": "no password", "https://ptb.example.com?token=hunter2": "no query",
	} {
		if _, err := (Remote{URL: url, JobToken: token}).Client(); words != "" {
			wantError(t, err, "", words)
		} else if err != nil {
			t.Error(url, err)
		}
	}
	wantError(t, onlyLoopback("tcp", "192.0.2.1:80", nil), "", "needs HTTPS")
}

func TestHTTPSToAPlainServer(t *testing.T) {
	t.Parallel()
	url := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("the request arrived") })
	_, err := clientOf(t, strings.Replace(url, "http", "https", 1), time.Minute).Standings(t.Context())
	wantError(t, err, run.Forbidden, "speaks plain HTTP")
}

func TestAnOlderServerIsNamed(t *testing.T) {
	t.Parallel()
	for status, body := range map[int]string{http.StatusOK: `{"runs": []}`, http.StatusBadRequest: `{"code": "invalid", "message": "a join needs a group"}`} {
		url := listen(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
		_, err := clientOf(t, url, time.Minute).Standings(t.Context())
		wantError(t, err, run.Forbidden, "is older than this job's ptb; upgrade ptb there")
	}
}
