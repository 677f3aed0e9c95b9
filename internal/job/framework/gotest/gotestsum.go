package gotest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// gotestsum is the part of a command that comes before the arguments of `go test`.
type gotestsum struct {
	program []string
	options []string
}

// parseGotestsum takes the command up to the word gotestsum, which may follow `go tool` or `go run`, and the arguments after that.
func parseGotestsum(program, args []string) (c command, err error) {
	end := slices.Index(args, "--")
	if end < 0 {
		return c, errors.New("end gotestsum's own options with --, as in: gotestsum --junitfile junit.xml -- ./... -count=1")
	}
	for _, arg := range args[:end] {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains([]string{"--packages", "--raw-command", "--rerun-fails", "--watch"}, name) {
			return c, fmt.Errorf("with %s, gotestsum decides what to run, so ptb can't account for it; leave that option out, and put the packages after gotestsum's --", name)
		}
	}
	if os.Getenv("TEST_DIRECTORY") != "" {
		return c, errors.New("gotestsum would add TEST_DIRECTORY to every batch; unset it, and put the packages after gotestsum's --")
	}
	wrapper := program[:len(program)-1]
	if i := slices.IndexFunc(wrapper, func(arg string) bool { return goProgram.MatchString(filepath.Base(arg)) }); i >= 0 {
		wrapper = wrapper[:i]
	}
	c.program, c.gotestsum = slices.Concat(wrapper, []string{"go"}), &gotestsum{program, args[:end]}
	c.readArgs(args[end+1:])
	return c, nil
}

// option is the value of one of gotestsum's options, or else of the variable that stands for it.
func (g gotestsum) option(name string) string {
	value, _ := framework.Setup{Args: g.options}.Option("--" + name)
	return cmp.Or(value, os.Getenv("GOTESTSUM_"+strings.ToUpper(name)))
}

// launchGotestsum leaves the output to gotestsum, and reads Go's events from its --jsonfile.
func (c command) launchGotestsum(s framework.Setup, testArgs []string, profile collected) framework.Launch {
	g := c.gotestsum
	events := collected{path: g.option("jsonfile"), part: filepath.Join(s.Scratch, "go-test.json"), first: s.Process == 1}
	return framework.Launch{
		Args: slices.Concat(g.program, g.options, []string{"--jsonfile=" + events.part, "--"}, testArgs),
		After: func(emit func(framework.Event)) error {
			if report := g.option("junitfile"); report != "" {
				if path, err := filepath.Abs(report); err == nil {
					emit(framework.Event{Kind: framework.Report, File: path})
				}
			}
			file, err := os.Open(events.part)
			if err != nil {
				return fmt.Errorf("gotestsum wrote no results; its output above should say why: %w", err)
			}
			stream := newStream(c, printer{log: io.Discard, style: asJSON}, emit)
			_, err = io.Copy(stream, file)
			return errors.Join(err, file.Close(), stream.Close(), events.keep(), profile.keep())
		},
	}
}
