package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

// jobLog is for ptb's lines among a job's output.
var jobLog = joblog.Log{Writer: os.Stdout}

func variableOf(flag string) string {
	return "PTB_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// These flags don't read their variables through the library, since the driver must read the same variables by the same rules.
func textFlag(name, usage string) cli.Flag {
	return &cli.GenericFlag{Name: name, Value: new(once), Usage: fmt.Sprintf("%s [$%s]", usage, variableOf(name))}
}

// once is a flag that can't be repeated. If the last one won, a second --list would drop the first one's tests.
type once struct{ words }

func (o *once) Set(text string) error {
	if len(o.words) > 0 {
		return errors.New("it can be given only once")
	}
	return o.words.Set(text)
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: fmt.Sprintf("%s [$%s]", usage, variableOf(name)), DisableDefaultText: true}
}

// words is a flag that may be repeated. Unlike the library's, it doesn't split a pattern such as {a,b} at its comma.
type words []string

func (w *words) Set(word string) error { *w = append(*w, word); return nil }
func (w *words) String() string        { return strings.Join(*w, " ") }

func wordsFlag(name, usage string) cli.Flag {
	return &cli.GenericFlag{Name: name, Value: new(words), Usage: fmt.Sprintf("%s [$%s]", usage, variableOf(name))}
}

func urlFlag() cli.Flag {
	return textFlag("url", "the `ADDRESS` of ptb serve; the driver wins if there is one")
}

// variables are the environment's, with each flag in place of its variable.
func variables(c *cli.Context) worker.Variables {
	return func(name string) string {
		for _, flag := range c.LocalFlagNames() {
			switch {
			case name == "PTB_LIST" && flag == "list":
				return listPath(c.String(flag))
			case name == variableOf(flag):
				return c.String(flag)
			}
		}
		if name == "PTB_GLOB" && c.IsSet("list") || name == "PTB_LIST" && c.IsSet("glob") {
			return "" // either flag wins over both variables
		}
		return os.Getenv(name)
	}
}

// listPath lets --list name a file in the current folder, as any command's argument would.
func listPath(given string) string {
	absolute, err := filepath.Abs(given)
	if info, statErr := os.Stat(absolute); given == "-" || err != nil || statErr != nil || info.IsDir() {
		return given
	}
	return absolute
}

func queueCommand() *cli.Command {
	return workerCommand(balance.Queue, "run a command once a batch, until no file is left")
}

func splitCommand() *cli.Command {
	return workerCommand(balance.Split, "run a command once, with this node's share of the files")
}

func workerCommand(mode balance.Mode, usage string) *cli.Command {
	return &cli.Command{
		Name: string(mode), Usage: usage, ArgsUsage: "-- COMMAND...",
		Flags: []cli.Flag{
			urlFlag(),
			textFlag("framework", "work inside the test framework of this `NAME`, which accounts for every file: "+worker.FrameworkNames()),
			wordsFlag("glob", "the `PATTERNS` of the test files, in quotes"),
			wordsFlag("exclude", "`PATTERNS` to leave out"),
			textFlag("list", "a `FILE` with one item a line, instead of patterns; - is standard input"),
			textFlag("dir", "the `FOLDER`, from the top of the repository, that patterns and results are relative to"),
			switchFlag("allow-empty", "be green if no file is selected"),
			textFlag("group", "the run's `NAME`, in place of the job's; two calls in one job need two names"),
			textFlag("node", "this node's place, as `I/N`, for shards inside a parallel:matrix; it needs --group"),
			switchFlag("cut", "let a slow file's cases go to several nodes; for pytest, rspec, minitest and playwright"),
			wordsFlag("keep-whole", "`PATTERNS` of files that --cut must not divide"),
			textFlag("retry-tests", "run a failed case up to `N` more times, in a fresh process; it needs --framework"),
			textFlag("replay", "`WHAT` a retried job runs: all of its share, which is the default, or only what failed"),
			textFlag("fail-fast", "stop all nodes once `N` cases have failed, or without --framework N batches"),
			wordsFlag("reports", "`PATTERNS` of the JUnit reports to learn from and merge"),
			textFlag("annotations", "write the link to the run's page to `FILE`, from the top of the repository, for artifacts:reports:annotations"),
			wordsFlag("accept-exit-code", "count `CODE` as success, such as pytest's 5 for a batch with no selected tests"),
			switchFlag("no-append", "don't append the files; the command reads PTB_FILES or PTB_FILES_PATH"),
		},
		Action: func(c *cli.Context) error {
			if !c.Args().Present() {
				return fmt.Errorf("give the test command, as in: ptb %s -- bundle exec rspec", mode)
			}
			// A flag's value that the shell has expanded ends the flags early, and its second file would pass for the command.
			if at := slices.Index(os.Args, "--"); at > len(os.Args)-c.NArg() && (c.IsSet("glob") || c.IsSet("exclude") || c.IsSet("reports") || c.IsSet("keep-whole")) {
				return fmt.Errorf("%q is before the --, and is no flag; put each pattern in quotes, so that the shell doesn't expand it", c.Args().First())
			}
			newFlags := slices.DeleteFunc(c.LocalFlagNames(), func(name string) bool {
				return slices.Contains([]string{"accept-exit-code", "annotations", "no-append", "url"}, name)
			})
			code, err := worker.Command{Mode: mode, Args: c.Args().Slice(), Variables: variables(c), NewFlags: newFlags, Log: jobLog, Version: version}.Run(c.Context)
			return exit{code, err}
		},
	}
}

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name: "verify", Usage: "after the tests: fail unless every file of this pipeline's runs has passed", ArgsUsage: " ",
		Flags: []cli.Flag{urlFlag(), wordsFlag("group", "check only the run of this `NAME`; it can be repeated")},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("`ptb verify` takes no argument; to check one run, write --group %q", c.Args().First())
			}
			coordinator, err := worker.Connect(variables(c), jobLog)
			if err != nil {
				return err
			}
			groups := *c.Generic("group").(*words)
			if group := strings.TrimSpace(os.Getenv("PTB_GROUP")); len(groups) == 0 && group != "" {
				groups = words{group}
			}
			return worker.Verify(c.Context, coordinator, groups, jobLog)
		},
	}
}
