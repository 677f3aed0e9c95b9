package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/stages"
)

var stageNames = []string{"config", "prepare", "run", "cleanup"}

// errStage marks a stage's errors, which get the runner's exit codes. It has no text.
var errStage = errors.New("")

func stageCommands() []*cli.Command {
	stage := func(name, usage, args string, do func(context.Context, *stages.Driver, cli.Args) error) *cli.Command {
		return &cli.Command{Name: name, Usage: usage, ArgsUsage: args, Flags: []cli.Flag{configFlag()}, Action: func(c *cli.Context) error {
			ctx, stop := interruptible(c)
			defer stop()
			driver, err := stages.Open(configPath(c), version)
			if err == nil {
				err = do(ctx, driver, c.Args())
			}
			if err != nil {
				return fmt.Errorf("%w%w", errStage, err)
			}
			return nil
		}}
	}
	return []*cli.Command{
		stage("config", "tell the runner where jobs go", " ", func(ctx context.Context, d *stages.Driver, _ cli.Args) error { return d.Config(ctx) }),
		stage("prepare", "ready a job's environment", " ", func(ctx context.Context, d *stages.Driver, _ cli.Args) error { return d.Prepare(ctx) }),
		stage("run", "run one of a job's scripts", "SCRIPT STAGE", func(ctx context.Context, d *stages.Driver, args cli.Args) error {
			if args.Len() < 2 {
				return errors.New("run needs a script and a stage, which GitLab Runner appends")
			}
			return d.Run(ctx, args.Get(args.Len()-2), args.Get(args.Len()-1))
		}),
		stage("cleanup", "remove what a job has left", " ", func(ctx context.Context, d *stages.Driver, _ cli.Args) error { return d.Cleanup(ctx) }),
	}
}
