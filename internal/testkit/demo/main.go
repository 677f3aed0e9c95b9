// Command demo runs a small suite through the built ptb, with throwaway servers.
//
//	demo PTB SUITE
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Args[2])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, ptb, suite string) error {
	dir, err := os.MkdirTemp("", "ptb-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	postgres, err := testserver.StartPostgres("")
	if err != nil {
		return err
	}
	defer postgres.Stop()
	redis, err := testserver.StartRedis()
	if err != nil {
		return err
	}
	defer redis.Stop()

	d := demo{config: filepath.Join(dir, "config.toml")}
	if d.ptb, err = filepath.Abs(ptb); err != nil {
		return err
	}
	if d.repo, err = testrunner.NewRepo(filepath.Join(dir, "shop")); err != nil {
		return err
	}
	defer d.repo.Close()
	d.runner, err = testrunner.New(dir, testrunner.Subcommands(d.ptb, "--config", d.config))
	d.gitLab = testgitlab.New()
	defer d.gitLab.Close()
	settings := fmt.Sprintf("database_url = %q\nredis_url = %q\n[cancel]\nprojects = [\"acme/*\"]\n[serve]\nprojects = [\"acme/*\"]\ngitlab_url = %q\n",
		postgres.URL("postgres"), redis.URL(), d.gitLab.URL)
	if err := errors.Join(err, os.WriteFile(d.config, []byte(settings), 0o600), d.repo.Copy(os.DirFS(suite))); err != nil {
		return err
	}
	return d.play(ctx)
}
