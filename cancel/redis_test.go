package cancel

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// cancelsOn has ten branches each cancel a pipeline, with the index on the given Redis.
func cancelsOn(t *testing.T, r Redis) *world {
	w := newWorld(t, true, 0)
	w.use(Settings{Rules: w.rules, Redis: r, GitLabURL: w.lab.URL, Token: testgitlab.Token})
	var want []string
	for i := range 10 {
		on := func(p *pipeline) { p.Ref = fmt.Sprint("branch-", i) }
		old := w.push(on)
		w.start(old, "test")
		w.hook(w.push(on))
		want = append(want, whole(old))
	}
	w.later(0)
	if w.expectCancels(want...); ts.Must(w.Stats(t.Context()))(t).Counts[PipelinesCancelled] != 10 {
		t.Error("the count is wrong")
	}
	return w
}

// eachServer runs a test on this system's Redis and on Valkey, and if asked on the oldest Redis that ptb works with.
// With -short it uses only the first.
func eachServer(t *testing.T, oldest bool, test func(t *testing.T, program string)) {
	t.Parallel()
	programs := map[string]string{"redis": "redis-server", "valkey": os.Getenv("PTB_TEST_VALKEY")}
	if oldest {
		programs["oldest"] = os.Getenv("PTB_TEST_OLDEST_REDIS")
	}
	if testing.Short() {
		programs = map[string]string{"redis": "redis-server"}
	}
	for name, program := range programs {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip("skipped: this server is missing; `make test` installs it if micromamba is there")
			}
			t.Parallel()
			test(t, program)
		})
	}
}

func skipFailoverIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped with -short: Redis takes seconds to set up a failover")
	}
}

func startServer(t *testing.T, program string) *ts.Redis {
	server := ts.Must(ts.StartRedisProgram(program))(t)
	t.Cleanup(server.Stop)
	return server
}

func startCluster(t testing.TB, program string, firstSlots ...int) []*ts.Redis {
	nodes, err := ts.StartRedisCluster(program, firstSlots...)
	for _, node := range nodes {
		t.Cleanup(node.Stop)
	}
	ts.Check(t, err)
	return nodes
}

func sentinelAt(sentinel *ts.Redis) Redis {
	return Redis{URL: sentinel.URL() + "?master_name=ptb&password=" + ts.RedisPassword, Mode: "sentinel"}
}

func TestOneServerAndItsRestart(t *testing.T) {
	eachServer(t, true, func(t *testing.T, program string) {
		server := startServer(t, program)
		r := Redis{URL: server.URL()}
		cancelsOn(t, r)
		w := newWorldOn(t, server, false, 0)
		if version, err := w.RedisVersion(t.Context()); err != nil || version == "" || w.CheckWaking(t.Context()) != nil {
			t.Errorf("the checks of %q fail: %v", version, err)
		}
		old := w.push()
		job := w.listen(r, w.job(old, "test", true))
		w.eventually("the job waits", func() bool { return server.Waiting() == 1 })
		ts.Check(t, server.Restart())
		job.await("Redis is back", func(Answer) bool { return job.reports.Load() > 1 })
		if !w.entry(old).Active {
			t.Errorf("after the restart, the index has %+v", w.entry(old))
		}
		w.start(w.push(), "test")
		job.await("it is replaced", isReplaced)
	})
}

func TestCluster(t *testing.T) {
	skipFailoverIfShort(t)
	eachServer(t, false, func(t *testing.T, program string) {
		nodes := startCluster(t, program, 0, 5000, 5001, 11000) // one of them has a single slot
		r := Redis{URL: nodes[0].URL(), Mode: "cluster"}
		w := cancelsOn(t, r)
		for i, node := range nodes {
			p := w.push(func(p *pipeline) { p.Ref = fmt.Sprint("after-loss-", i) })
			ts.Check(t, node.Client.FlushAll(t.Context()).Err())
			if w.later(0); len(ts.Must(w.Show(t.Context(), Ref{Project: shop, Branch: p.Ref}))(t)) != 1 {
				t.Errorf("the loss of shard %d started no rebuild", i)
			}
		}

		w.use(Settings{Rules: Rules{Projects: w.rules.Projects}, Redis: r})
		for _, branch := range []string{"plain", "a{b}c", "a}b", "a{b", "a{}b"} {
			on := func(p *pipeline) { p.Ref = branch }
			job := w.listen(r, w.job(w.push(on), "test", true))
			w.start(w.push(on), "test")
			job.await("it is redundant", isRedundant)
		}

		// A replica takes over the shard on which a job waits.
		p := w.push(func(p *pipeline) { p.Ref = "through-a-failover" })
		master := nodes[0]
		if slot := slotOf(Ref{Project: shop, Branch: p.Ref}.key()); slot > 5000 {
			master = nodes[2+slot/11000]
		}
		replica, err := ts.StartClusterReplica(nodes, master)
		if replica != nil {
			t.Cleanup(replica.Stop)
		}
		ts.Check(t, err)
		job := w.listen(r, w.job(p, "test", true))
		w.eventually("the replica has taken over", func() bool {
			replica.Client.Do(t.Context(), "cluster", "failover", "takeover") // it fails once that is done
			return master.Client.InfoMap(t.Context(), "replication").Item("Replication", "role") == "slave"
		})
		w.start(w.push(func(newer *pipeline) { newer.Ref = p.Ref }), "test")
		job.await("it is replaced", isReplaced)
	})
}

func TestSentinelAndItsFailover(t *testing.T) {
	skipFailoverIfShort(t)
	eachServer(t, false, func(t *testing.T, program string) {
		master := startServer(t, program)
		replica := ts.Must(master.StartReplica())(t)
		t.Cleanup(replica.Stop)
		sentinel := ts.Must(master.StartSentinel())(t)
		t.Cleanup(sentinel.Stop)
		r := sentinelAt(sentinel)
		cancelsOn(t, r)

		w := newWorldOn(t, replica, false, 0)
		job := w.listen(r, w.job(w.push(), "test", true))
		w.eventually("the failover starts", func() bool { return sentinel.Client.Do(t.Context(), "sentinel", "failover", "ptb").Err() == nil })
		w.eventually("the sentinel names the new master", func() bool {
			address, _ := sentinel.Client.Do(t.Context(), "sentinel", "get-master-addr-by-name", "ptb").StringSlice()
			return strings.Join(address, ":") == replica.Address
		})
		master.Stop()
		w.eventually("the job waits at the new master", func() bool { return replica.Waiting() == 1 })
		w.start(w.push(), "test")
		job.await("it is replaced", isReplaced)
	})
}

func TestAnOldRedisIsReported(t *testing.T) {
	for version, works := range map[string]bool{"5.0.14": false, "6.0.20": false, "6.2.0": true, "10.0.1": true} {
		if _, err := checkVersion(version); (err == nil) != works {
			t.Errorf("%s: %v", version, err)
		}
	}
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
