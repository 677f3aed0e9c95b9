package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/internal/database"
	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

func batchesCommand() *cli.Command {
	return &cli.Command{
		Name: "batches", Usage: "print a node's batches in order, one a line and quoted for a shell, to repeat a failure",
		Flags: []cli.Flag{
			configFlag(), pipelineFlag(true, ""), jobFlag(), jsonFlag(),
			&cli.IntFlag{Name: "node", Required: true, Usage: "the node's `INDEX`, from 1", Base: 10},
			&cli.BoolFlag{Name: "cases", Usage: "print JSON that also names the cases of files that were cut"},
		},
		Action: withDatabase(showBatches),
	}
}

func showBatches(c *cli.Context, db *database.DB) error {
	runs, err := readRuns(c, db)
	if err != nil {
		return err
	}
	runs, names, err := chosenGroups(c, runs, func(r history.RunRecord) string { return r.Group })
	if err != nil {
		return err
	}
	if len(runs) > 1 {
		return fmt.Errorf("the pipeline has the groups %s; choose one with --job", names)
	}
	record, node := runs[0], c.Int("node")
	if node < 1 || node > len(record.Left) {
		return fmt.Errorf("--node is %d, and the group has nodes 1 to %d", node, len(record.Left))
	}
	type batch struct {
		Files []string        `json:"files"`
		Cut   []run.Selection `json:"cut,omitempty"`
	}
	batches, withCases := record.BatchesOf(node), []batch{}
	for i, files := range batches {
		withCases = append(withCases, batch{files, record.SelectionsOf(node, i+1)})
	}
	if c.Bool("cases") {
		return printJSON(withCases)
	}
	for i, b := range withCases {
		for _, s := range b.Cut {
			ran := "all but " + human.Count(len(s.Except), "case")
			if len(s.Except) == 0 {
				ran = "only " + human.Count(len(s.Only), "case")
			}
			notes.Say("batch %d ran %s of %s; --cases names them", i+1, ran, human.Text(s.File))
		}
	}
	if c.Bool("json") {
		return printJSON(batches)
	}
	for _, files := range batches {
		fmt.Println(shell.Join(jobfiles.Delivery{Files: files}.Arguments()))
	}
	return nil
}
