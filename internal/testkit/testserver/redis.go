package testserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// RedisPassword protects every Redis server here.
const RedisPassword = "hunter2-redis-password"

// Redis is a private server, or a sentinel.
type Redis struct {
	Address string
	Client  *redis.Client
	*process
}

// StartRedis starts a server with the given extra lines in its configuration.
func StartRedis(config ...string) (*Redis, error) {
	return startRedis(append(config, `save ""`, "masterauth "+RedisPassword))
}

// StartSentinel watches the server under the name "ptb".
func (r *Redis) StartSentinel() (*Redis, error) {
	return startRedis([]string{
		"sentinel monitor ptb 127.0.0.1 " + port(r.Address) + " 1",
		"sentinel auth-pass ptb " + RedisPassword,
	}, "--sentinel")
}

func startRedis(config []string, args ...string) (*Redis, error) {
	p, err := newProcess("redis")
	if err != nil {
		return nil, err
	}
	r := &Redis{Address: FreeAddress(), process: p}
	r.Client = redis.NewClient(&redis.Options{Addr: r.Address, Password: RedisPassword})
	config = append(config, "bind 127.0.0.1", "port "+port(r.Address), "requirepass "+RedisPassword)
	file := filepath.Join(p.dir, "redis.conf")
	// A sentinel rewrites its file, as whichever user it runs.
	if err := errors.Join(os.WriteFile(file, []byte(strings.Join(config, "\n")), 0o600), os.Chmod(file, 0o666)); err != nil {
		return nil, err
	}
	ready := func() error {
		conn, err := net.Dial("tcp", r.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return r, p.start(ready, "redis-server", append([]string{file}, args...)...)
}

// URL locates the server, with its password.
func (r *Redis) URL() string { return fmt.Sprintf("redis://:%s@%s", RedisPassword, r.Address) }

// Stop ends the server.
func (r *Redis) Stop() {
	_ = r.Client.Close()
	r.remove(syscall.SIGKILL)
}

// StartRedisCluster starts three masters that share the slots. The caller stops those returned, even on an error.
func StartRedisCluster() (nodes []*Redis, err error) {
	const size, slots = 3, 16384
	ctx := context.Background()
	var firstBus string
	for i := range size {
		bus := port(FreeAddress())
		node, err := StartRedis("cluster-enabled yes", "cluster-port "+bus)
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, node)
		if err := node.Client.ClusterAddSlotsRange(ctx, i*slots/size, (i+1)*slots/size-1).Err(); err != nil {
			return nodes, err
		}
		if i == 0 {
			firstBus = bus
		} else if err := node.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", port(nodes[0].Address), firstBus).Err(); err != nil {
			return nodes, err
		}
	}
	return nodes, waitFor(func() error {
		for _, node := range nodes {
			if info := node.Client.ClusterInfo(ctx).Val(); !strings.Contains(info, "cluster_state:ok") {
				return errors.New(info)
			}
		}
		return nil
	}, nil)
}
