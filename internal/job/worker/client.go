package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"gitlab.com/ptb-ci/ptb/balance"
)

// client is a Source that asks the driver.
type client struct {
	http    http.Client
	session string
}

func newClient(socket string) *client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return &client{http: http.Client{Transport: &http.Transport{DialContext: dial}}}
}

func post[Answer, Request any](ctx context.Context, c *client, path string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://ptb"+path, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return answer, fmt.Errorf("can't reach the driver: %w; where its socket can't be shared, set PTB_MODE: rerun", errors.Unwrap(err))
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return answer, errors.New(strings.TrimSpace(string(text)))
	}
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer, err
}

func (c *client) Next(ctx context.Context, last *balance.Result) (*Batch, error) {
	answer, err := post[nextAnswer](ctx, c, nextPath, nextRequest{c.session, last})
	return answer.Batch, err
}
