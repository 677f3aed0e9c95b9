package cancel

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// cancelsOn has thirty branches each cancel a pipeline, with the index on the given Redis.
func cancelsOn(t *testing.T, r Redis) {
	w := newWorld(t, true, 0)
	w.use(Settings{Rules: w.rules, Redis: r, GitLabURL: w.lab.URL, Token: testgitlab.Token})
	var want []string
	for i := range 30 {
		on := func(p *pipeline) { p.Ref = fmt.Sprint("branch-", i) }
		old := w.push(on)
		w.start(old, "test")
		w.hook(w.push(on))
		want = append(want, whole(old))
	}
	w.later(0)
	if w.expectCancels(want...); ts.Must(w.Stats(t.Context()))(t).Counts[PipelinesCancelled] != 30 {
		t.Error("the count is wrong")
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes, err := ts.StartRedisCluster()
	for _, node := range nodes {
		t.Cleanup(node.Stop)
	}
	ts.Check(t, err)
	cancelsOn(t, Redis{URL: nodes[0].URL(), Mode: "cluster"})
	for _, node := range nodes {
		for _, pattern := range []string{"ptb:7:*", "ptb:canary:*"} {
			if len(node.Client.Keys(t.Context(), pattern).Val()) == 0 {
				t.Errorf("a node has no %s", pattern)
			}
		}
	}
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	sentinel := ts.Must(ts.NewRedis(t).StartSentinel())(t)
	t.Cleanup(sentinel.Stop)
	cancelsOn(t, Redis{URL: sentinel.URL() + "?master_name=ptb&password=" + ts.RedisPassword, Mode: "sentinel"})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	source := httptest.NewTLSServer(nil) // only for its certificate, which covers 127.0.0.1
	source.Close()
	dir := ts.OpenDir(t)
	file, address := filepath.Join(dir, "tls.pem"), ts.FreeAddress()
	key := ts.Must(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey))(t)
	ts.Check(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o644))
	ts.NewRedis(t, "tls-port "+strings.Split(address, ":")[1], "tls-cert-file "+file, "tls-key-file "+file, "tls-auth-clients no")

	r := Redis{URL: "rediss://:" + ts.RedisPassword + "@" + address}
	if _, err := ts.Must(New(Settings{Redis: r}, quiet()))(t).Stats(t.Context()); err == nil {
		t.Error("an unknown certificate was trusted")
	}
	r.CAFile = file
	cancelsOn(t, r)
}
