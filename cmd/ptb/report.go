package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
	"gitlab.com/ptb-ci/ptb/internal/report"
)

func runFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		configFlag(),
		&cli.Int64Flag{Name: "pipeline", Required: true, Usage: "the pipeline's `ID`, as in its URL", Base: 10},
		&cli.StringFlag{Name: "job", Usage: "only the group of this `NAME`, without \" i/N\""},
	}, more...)
}

func groupNames(runs []balance.RunRecord) string {
	var names []string
	for _, run := range runs {
		names = append(names, run.Group)
	}
	return human.Some(names)
}

func readRuns(c *cli.Context, store *balance.Store) ([]balance.RunRecord, error) {
	runs, err := store.History(c.Context, c.Int64("pipeline"))
	if err != nil {
		return nil, fmt.Errorf("reading the pipeline: %w", err)
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("pipeline %d has no balanced job that started in the last 30 days; give the id from its URL, not its iid", c.Int64("pipeline"))
	}
	names := groupNames(runs)
	if runs = slices.DeleteFunc(runs, func(r balance.RunRecord) bool { return c.IsSet("job") && r.Group != c.String("job") }); len(runs) == 0 {
		return nil, fmt.Errorf("the pipeline has no group %q; it has %s", c.String("job"), names)
	}
	return runs, nil
}

func reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "draw where a pipeline's time went", ArgsUsage: "[FILE]",
		Flags: runFlags(jsonFlag(), &cli.BoolFlag{Name: "html", Usage: "write one self-contained page, to FILE or standard output"}),
		Action: withStore(func(c *cli.Context, store *balance.Store) error {
			if c.Bool("json") && c.Bool("html") || c.NArg() > 1 || c.NArg() == 1 && !c.Bool("html") {
				return errors.New("end the command with --json, --html, or --html FILE")
			}
			runs, err := readRuns(c, store)
			if err != nil {
				return err
			}
			r := report.New(c.Int64("pipeline"), runs)
			switch {
			case c.Bool("json"):
				return printJSON(r)
			case !c.Bool("html"):
				fmt.Print(r.Text())
				return nil
			case c.NArg() == 0:
				return r.HTML(os.Stdout)
			}
			var page bytes.Buffer
			if err := r.HTML(&page); err != nil {
				return err
			}
			return os.WriteFile(c.Args().First(), page.Bytes(), 0o644)
		}),
	}
}

func batchesCommand() *cli.Command {
	return &cli.Command{
		Name: "batches", Usage: "print a node's batches in order, one a line and quoted for a shell, to repeat a failure",
		Flags: runFlags(&cli.IntFlag{Name: "node", Required: true, Usage: "the node's `INDEX`, from 1", Base: 10}, jsonFlag()),
		Action: withStore(func(c *cli.Context, store *balance.Store) error {
			runs, err := readRuns(c, store)
			if err != nil {
				return err
			}
			if len(runs) > 1 {
				return fmt.Errorf("the pipeline has the groups %s; choose one with --job", groupNames(runs))
			}
			if node, nodes := c.Int("node"), len(runs[0].Left); node < 1 || node > nodes {
				return fmt.Errorf("--node is %d, and the group has nodes 1 to %d", node, nodes)
			}
			batches := runs[0].BatchesOf(c.Int("node"))
			if c.Bool("json") {
				return printJSON(batches)
			}
			for _, files := range batches {
				fmt.Println(shell.Join(jobfiles.Delivery{Files: files}.Arguments()))
			}
			return nil
		}),
	}
}
