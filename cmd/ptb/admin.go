package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/internal/config"
	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/doctor"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/server"
)

func withConfig(do func(*cli.Context, *config.Config) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		settings, err := config.Load(configPath(c))
		if err != nil {
			return err
		}
		return do(c, settings)
	}
}

func withDatabase(do func(*cli.Context, *database.DB) error) cli.ActionFunc {
	return withConfig(func(c *cli.Context, settings *config.Config) error {
		url, err := settings.Database()
		if err != nil {
			return err
		}
		db, err := database.Open(url, settings.DatabaseRetry)
		if err != nil {
			return err
		}
		defer db.Close()
		return do(c, db)
	})
}

func migrateCommand() *cli.Command {
	return &cli.Command{
		Name: "migrate", Usage: "bring the database's schema up to date; the first job does it otherwise", Flags: []cli.Flag{configFlag()},
		Action: withDatabase(func(c *cli.Context, db *database.DB) error {
			found, err := db.Migrate(c.Context)
			switch {
			case err != nil:
				return err
			case found.Have < found.Want:
				fmt.Printf("Migrated the schema from version %d to %d.\n", found.Have, found.Want)
			default:
				fmt.Printf("The schema is at version %d, and needs nothing.\n", found.Have)
			}
			return nil
		}),
	}
}

func maintainCommand() *cli.Command {
	return &cli.Command{
		Name: "maintain", Usage: "make partitions ahead and drop what has expired; jobs do it daily otherwise", Flags: []cli.Flag{configFlag()},
		Action: withDatabase(func(c *cli.Context, db *database.DB) error {
			done, err := db.Maintain(c.Context)
			if err != nil {
				return err
			}
			fmt.Printf("Made %s and dropped %d. Deleted %s, %s, %s and %s.\n", human.Count(done.PartitionsMade, "partition"), done.PartitionsDropped,
				human.Count(done.Runs, "run"), human.Count(done.Timings, "timing"), human.Count(done.Paths, "path"), human.Count(done.Groups, "group"))
			return nil
		}),
	}
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check this installation, as the user that runs the runner or ptb serve", Flags: []cli.Flag{configFlag()},
		Action: func(c *cli.Context) error { return doctor.Examine(c.Context, configPath(c), os.Stdout) },
	}
}

// serveMemory keeps a server with 2,000 nodes under 200 MB. It is a soft limit:
// near it Go collects garbage more often, and past it nothing fails.
const serveMemory = 150 << 20

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "answer jobs on any runner, show the dashboard, receive pipeline webhooks, and serve /healthz and /metrics",
		Flags: []cli.Flag{
			configFlag(),
			&cli.StringFlag{Name: "listen", Usage: "the `ADDRESS`, in place of serve.listen"},
			&cli.BoolFlag{Name: "no-webhooks", Usage: "leave out /webhook, and need no secret"},
			&cli.BoolFlag{Name: "open", Usage: "show the dashboard without sign-in; only on loopback, and never behind a proxy"},
		},
		Action: withConfig(func(c *cli.Context, settings *config.Config) error {
			ctx, stop := interruptible(c)
			defer stop()
			if os.Getenv("GOMEMLIMIT") == "" {
				debug.SetMemoryLimit(serveMemory)
			}
			settings.Serve.Listen = cmp.Or(c.String("listen"), settings.Serve.Listen)
			return server.Run(ctx, settings, server.Options{Webhooks: !c.Bool("no-webhooks"), Open: c.Bool("open")}, logrus.StandardLogger())
		}),
	}
}
