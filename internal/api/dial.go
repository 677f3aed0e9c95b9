package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // the public CAs, for an image that has none
)

// SocketVariable tells ptb, inside a job, where the driver listens.
const SocketVariable = "PTB_SOCKET"

// The headers that carry a job's proof. They are those of GitLab's own API.
const (
	JobTokenHeader = "Job-Token"
	IDTokenHeader  = "Authorization"
	IDTokenPrefix  = "Bearer "
)

func newClient(base, peer string, transport *http.Transport) *Client {
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		http: http.Client{Transport: transport, CheckRedirect: noRedirects},
		base: base, peer: peer, header: http.Header{"Content-Type": {"application/json"}},
	}
}

// SocketClient calls the job's driver. It repeats no call, since the driver itself waits for the database.
func SocketClient(socket string) *Client {
	return newClient("http://ptb", "the driver", &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}})
}

// Remote says how to call `ptb serve`.
type Remote struct {
	URL               string
	IDToken, JobToken string   // the first wins
	CAFiles           []string // to trust besides the system's
	RetryFor          time.Duration
	OnDelay           func(error) // hears, once, of a call that has failed for a few seconds
}

// Client doesn't connect. It sends the token only over HTTPS, or to this machine.
func (r Remote) Client() (*Client, error) {
	u, err := ParseURL(r.URL)
	if err != nil {
		return nil, fmt.Errorf("PTB_URL %w", err)
	}
	transport, err := Transport(u, r.CAFiles...)
	if err != nil {
		return nil, err
	}
	base := strings.TrimRight(u.String(), "/")
	c := newClient(base, "`ptb serve` at "+base, transport)
	c.onDelay = r.OnDelay
	c.retryFor, c.tryFor = r.RetryFor, min(max(r.RetryFor/3, 2*time.Second), 20*time.Second)
	switch {
	case r.IDToken != "":
		c.header.Set(IDTokenHeader, IDTokenPrefix+r.IDToken)
	case r.JobToken != "":
		c.header.Set(JobTokenHeader, r.JobToken)
	default:
		return nil, errors.New("neither PTB_ID_TOKEN nor CI_JOB_TOKEN is set, so ptb can't prove which job this is; if it runs in a container that the job starts, pass the job's variables on")
	}
	return c, nil
}

// ParseURL accepts an address that a token may be sent to. Its errors continue a sentence that names the setting.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New(`must be an address like "https://host.example.com", with no password and no query`)
	}
	if u.Scheme == "http" && !IsLoopback(u.Hostname()) {
		return nil, fmt.Errorf("is %q, and a job's token goes only over HTTPS or to loopback; use https://", text)
	}
	return u, nil
}

// IsLoopback reports whether a host's name or address is this machine's own.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Transport carries tokens to an address that ParseURL accepted. Plain HTTP goes through no proxy, and only to this machine.
func Transport(u *url.URL, caFiles ...string) (transport *http.Transport, err error) {
	// A batch takes longer than a proxy keeps an idle connection, and a dead one would cost a whole try.
	transport = &http.Transport{IdleConnTimeout: 20 * time.Second}
	if u.Scheme == "http" {
		transport.DialContext = (&net.Dialer{Control: onlyLoopback}).DialContext
		return transport, nil
	}
	transport.Proxy = http.ProxyFromEnvironment
	transport.TLSClientConfig, err = Trusting(caFiles...)
	return transport, err
}

// onlyLoopback holds even if the name localhost resolves to another host.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return fmt.Errorf("%s isn't loopback, so it needs HTTPS", address)
	}
	return nil
}

// Trusting trusts the system's CAs, and those in the named PEM files. It skips an empty name.
func Trusting(files ...string) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if file == "" {
			continue
		}
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("reading the CA's certificates: %w", err)
		}
		// A certificate must start on a line of its own, which a byte order mark would prevent.
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return nil, fmt.Errorf("%s holds no PEM certificate; check CI_SERVER_TLS_CA_FILE and SSL_CERT_FILE", file)
		}
	}
	return &tls.Config{RootCAs: roots}, nil
}
