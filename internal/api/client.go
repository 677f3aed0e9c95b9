package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/report"
)

// Client is a Coordinator at the other end of a socket or a URL. On a socket it is a Watcher too.
type Client struct {
	http     http.Client
	base     string
	header   http.Header   // proves who the job is
	peer     string        // names the other end in messages
	retryFor time.Duration // how long a call is repeated while the other end is away
	tryFor   time.Duration // how long one try may take, besides the time to send it; 0 for no limit
	onDelay  func(error)
}

// Join implements Coordinator.
func (c *Client) Join(ctx context.Context, r JoinRequest) (JoinAnswer, error) {
	return call[JoinAnswer](ctx, c, joinPath, r)
}

// Next implements Coordinator.
func (c *Client) Next(ctx context.Context, r NextRequest) (NextAnswer, error) {
	return call[NextAnswer](ctx, c, nextPath, r)
}

// Pulse implements Coordinator.
func (c *Client) Pulse(ctx context.Context, r PulseRequest) (PulseAnswer, error) {
	return call[PulseAnswer](ctx, c, pulsePath, r)
}

// Heartbeat implements Coordinator. It makes one try, since nothing but a report depends on it.
func (c *Client) Heartbeat(ctx context.Context, r HeartbeatRequest) (Empty, error) {
	once := *c
	once.retryFor = 0
	return call[Empty](ctx, &once, beatPath, r)
}

// Verify implements Coordinator.
func (c *Client) Verify(ctx context.Context, r Empty) (VerifyAnswer, error) {
	return call[VerifyAnswer](ctx, c, verifyPath, r)
}

// Report implements Coordinator.
func (c *Client) Report(ctx context.Context, r ReportRequest) (report.Report, error) {
	return call[report.Report](ctx, c, reportPath, r)
}

// Start implements Watcher.
func (c *Client) Start(ctx context.Context, r StartRequest) (Job, error) {
	return call[Job](ctx, c, startPath, r)
}

// End implements Watcher.
func (c *Client) End(ctx context.Context, r EndRequest) (Empty, error) {
	return call[Empty](ctx, c, endPath, r)
}

// call repeats a request while the other end is away or busy.
func call[Answer, Request any](ctx context.Context, c *Client, path string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	began, onDelay := time.Now(), c.onDelay
	giveUp := began.Add(c.retryFor)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		text, err := c.post(ctx, path, body)
		switch code := CodeOf(err); {
		case ctx.Err() != nil:
			return answer, context.Cause(ctx)
		case err == nil:
			if json.Unmarshal(text, &answer) != nil {
				return answer, Errorf(NoRoute, "%s doesn't answer as ptb does; check PTB_URL", c.peer)
			}
			return answer, nil
		case code != Unavailable && code != Busy || c.retryFor == 0:
			return answer, err
		case time.Now().After(giveUp):
			return answer, fmt.Errorf("%w (tried for %s)", err, c.retryFor)
		case onDelay != nil && time.Since(began) > 3*time.Second:
			onDelay(err)
			onDelay = nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(pause/2+rand.N(pause), time.Until(giveUp))):
		}
	}
}

// post makes one try.
func (c *Client) post(ctx context.Context, path string, body []byte) ([]byte, error) {
	if c.tryFor > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, c.tryFor+timeToSend(int64(len(body))))
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = c.header
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, c.refusal(path, response, text)
	}
	return text, nil
}

func (c *Client) unreachable(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return Errorf(Forbidden, "can't trust %s: %v; if it has a private CA, name that CA's PEM file in SSL_CERT_FILE", c.peer, err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return Errorf(Forbidden, "%s speaks plain HTTP; set tls_cert_file and tls_key_file in its [serve], or put a TLS proxy before it", c.peer)
	}
	token := c.header.Get(JobTokenHeader) + strings.TrimPrefix(c.header.Get(IDTokenHeader), IDTokenPrefix)
	return Errorf(Unavailable, "can't reach %s: %v", c.peer, WithoutToken(err, token))
}

// WithoutToken takes a token out of an error of net/http, which quotes an answer that isn't valid HTTP.
func WithoutToken(err error, token string) error {
	if token == "" || !strings.Contains(err.Error(), token) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), token, "[token]"))
}

// refusal reads an answer other than 200. It never quotes a stranger's page, which might echo the token.
func (c *Client) refusal(path string, response *http.Response, text []byte) error {
	var e Error
	switch status := response.StatusCode; {
	case json.Unmarshal(text, &e) == nil && e.Code.status() == status && e.Message != "":
		return &e
	case strings.HasPrefix(path, "/v1/"):
		return errors.New(strings.TrimSpace(string(text)))
	case status/100 == 3:
		return Errorf(Forbidden, "%s redirects, and ptb follows no redirect with a token; set PTB_URL to the final address", c.peer)
	case status == http.StatusRequestEntityTooLarge:
		return Errorf(TooLarge, "a proxy before %s refused a request as too large; raise its limit, such as nginx's client_max_body_size", c.peer)
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return Errorf(Unavailable, "can't reach %s: the answer was status %d; check PTB_URL, and that the server runs", c.peer, status)
	default:
		return Errorf(NoRoute, "%s answered %s with status %d; check PTB_URL, and that the server's ptb is no older than this one", c.peer, path, status)
	}
}
