package cancel

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// Redis says where the index is.
type Redis struct {
	URL    string
	Mode   string // "single", which "" means too, "sentinel" or "cluster"
	CAFile string // for rediss://, if the system doesn't trust the server's certificate
}

// errRedisURL stands in for go-redis's message, which may quote the password.
var errRedisURL = errors.New("redis_url isn't valid for its redis_mode; it should look like redis://:password@host:6379, with ?master_name=NAME for sentinel")

const dialPause = 20 * time.Millisecond

// client doesn't connect. Its calls obey their contexts' deadlines.
func (r Redis) client() (redis.UniversalClient, error) {
	logging.Disable() // go-redis would write in the job's log
	switch r.Mode {
	case "sentinel":
		o, err := redis.ParseFailoverURL(r.URL)
		if err != nil || o.MasterName == "" {
			return nil, errRedisURL
		}
		o.ContextTimeoutEnabled, o.DisableIdentity, o.Protocol, o.DialerRetryTimeout = true, true, 2, dialPause
		return redis.NewFailoverClient(o), r.trust(o.TLSConfig)
	case "cluster":
		o, err := redis.ParseClusterURL(r.URL)
		if err != nil {
			return nil, errRedisURL
		}
		o.ContextTimeoutEnabled, o.DisableIdentity, o.Protocol, o.DialerRetryTimeout = true, true, 2, dialPause
		return redis.NewClusterClient(o), r.trust(o.TLSConfig)
	default:
		o, err := redis.ParseURL(r.URL)
		if err != nil {
			return nil, errRedisURL
		}
		o.ContextTimeoutEnabled, o.DisableIdentity, o.Protocol, o.DialerRetryTimeout = true, true, 2, dialPause
		return redis.NewClient(o), r.trust(o.TLSConfig)
	}
}

func (r Redis) trust(config *tls.Config) error {
	if config == nil {
		return nil
	}
	config.ServerName = "" // each node of a cluster has a name of its own
	if r.CAFile == "" {
		return nil
	}
	pem, err := os.ReadFile(r.CAFile)
	if err != nil {
		return fmt.Errorf("redis_ca_file: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("redis_ca_file: %s holds no PEM certificate", r.CAFile)
	}
	return nil
}

// Check finds mistakes without connecting.
func (r Redis) Check() error {
	client, err := r.client()
	if client != nil {
		_ = client.Close()
	}
	return err
}
