package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

func simulateCommand() *cli.Command {
	return &cli.Command{
		Name: "simulate", Usage: "show what a suite would gain, and on how many nodes; needs no server", ArgsUsage: "FILE...",
		Description: "FILE is a Knapsack report, a pytest-split .test_durations, or a JUnit report.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "nodes", Value: "2,4,6,8,12,16,24,32", Usage: "node `COUNTS`, like 8, 4-12 or 4,8,16"},
			&cli.DurationFlag{Name: "startup", Value: 5 * time.Second, Usage: "the `TIME` that the test command takes to start"},
			&cli.DurationFlag{Name: "stagger", Usage: "nodes start within this `TIME` of each other"},
			&cli.Float64Flag{Name: "speed-spread", Value: 0.1, Usage: "the `FRACTION` by which nodes' speeds typically differ"},
			&cli.Float64Flag{Name: "drift", Value: 0.2, Usage: "the `FRACTION` by which a file's time typically differs between runs"},
			&cli.StringFlag{Name: "policy", Value: "common-end", Usage: "the queue's `POLICY`: common-end, fixed or fixed:TARGET/FLOOR/TAPER"},
			checkoutFlag(), jsonFlag(),
		},
		Action: simulate,
	}
}

func simulate(c *cli.Context) error {
	a := sim.Assumptions{
		Fleet:   sim.Fleet{Spread: c.Float64("speed-spread"), Stagger: c.Duration("stagger").Seconds()},
		Startup: c.Duration("startup").Seconds(), Drift: c.Float64("drift"),
	}
	counts, err := nodeCounts(c.String("nodes"))
	if err != nil {
		return err
	}
	if a.Policy, err = policy.Parse(c.String("policy")); err != nil {
		return err
	}
	if valid := min(a.Spread, a.Drift, a.Startup, a.Stagger) >= 0 && max(a.Spread, a.Drift) <= 1; !valid {
		return errors.New("times can't be negative, and --speed-spread and --drift are fractions from 0 to 1")
	}
	read, err := readTimings(c, true)
	if err != nil {
		return err
	}
	var files []policy.File
	seconds, history := map[string]float64{}, map[string]policy.Timing{}
	for _, path := range slices.Sorted(maps.Keys(read)) {
		files, seconds[path], history[path] = append(files, policy.File{Path: path}), read[path].Seconds, policy.Timing{Seconds: read[path].Seconds}
	}
	policy.Guess(files, history)

	result := simulation{Files: len(files), Seconds: policy.Work(files), Floor: sim.Floor(seconds, slices.Max(counts))}
	for _, nodes := range counts {
		result.Forecasts = append(result.Forecasts, a.Forecast(files, nodes))
	}
	if c.Bool("json") {
		return printJSON(result)
	}
	return result.print(a)
}

func nodeCounts(text string) (counts []int, err error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		low, _ := strconv.Atoi(strings.TrimSpace(from))
		high, _ := strconv.Atoi(strings.TrimSpace(to))
		if low < 1 || high < low || high > 200 {
			return nil, fmt.Errorf("--nodes is %q; give counts from 1 to 200, like 8, 4-12 or 4,8,16", text)
		}
		for n := low; n <= high; n++ {
			counts = append(counts, n)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts), nil
}

type simulation struct {
	Files     int            `json:"files"`
	Seconds   float64        `json:"seconds"`
	Forecasts []sim.Forecast `json:"forecasts"`
	Floor     []sim.Giant    `json:"floor"`
}

func (s simulation) print(a sim.Assumptions) error {
	fmt.Printf("%s, %s in all. Assumed: %s to start the command, node speeds %.0f%% apart, starts within %s, files %.0f%% off their timings.\n\n",
		human.Count(s.Files, "file"), human.Seconds(s.Seconds), human.Seconds(a.Startup), 100*a.Spread, human.Seconds(a.Stagger), 100*a.Drift)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprint(table, "\tpipeline time\t\t\t\trunner minutes\t\t\t\t\nnodes\tby count\tsplit\tqueue\twarm\tby count\tsplit\tqueue\twarm\t\n")
	best := func(f sim.Forecast) float64 { return min(f.Split.Seconds, f.Queue.Seconds) }
	fastest := best(s.Forecasts[0])
	for _, f := range s.Forecasts {
		fastest = min(fastest, best(f))
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%.1f\t%.1f\t%.1f\t%.1f\t\n", f.Nodes, human.Seconds(f.Count.Seconds), human.Seconds(f.Split.Seconds),
			human.Seconds(f.Queue.Seconds), human.Seconds(f.Warm.Seconds), f.Count.RunnerMinutes, f.Split.RunnerMinutes, f.Queue.RunnerMinutes, f.Warm.RunnerMinutes)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	enough, mode := s.Forecasts[slices.IndexFunc(s.Forecasts, func(f sim.Forecast) bool { return best(f) <= 1.1*fastest })], "queue"
	if enough.Split.Seconds <= enough.Queue.Seconds {
		mode = "split"
	}
	fmt.Printf("\nWith %s, %s mode comes within 10%% of the best here, and takes %.0f%% of the time by count.\n",
		human.Count(enough.Nodes, "node"), mode, 100*best(enough)/enough.Count.Seconds)
	fmt.Printf("A warm queue takes %.0f%% there. It keeps one process a node, as --framework does for pytest, RSpec and Minitest.\n",
		100*enough.Warm.Seconds/enough.Count.Seconds)
	fmt.Println("No node count beats the longest file. These set the floor:")
	for _, giant := range s.Floor {
		fmt.Printf("  %12s  %s\n", human.Seconds(giant.Seconds), human.Text(giant.Path))
	}
	return nil
}
