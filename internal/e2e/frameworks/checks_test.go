package frameworks

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// every checks each of the picked jobs.
func (s *scenario) every(c call, verify func(*attempt) error) error {
	var wrong []error
	for _, a := range s.pickedJobs(c) {
		if err := verify(a); err != nil {
			wrong = append(wrong, fmt.Errorf("job %d (%s): %w", a.Job.ID, a.Job.Name, err))
		}
	}
	return errors.Join(wrong...)
}

func (a *attempt) ending() error {
	return fmt.Errorf("its status is %s, with exit code %d", a.Status, a.ExitCode)
}

func (s *scenario) green(c call) error {
	c.parse(0, 0)
	return s.every(c, func(a *attempt) error {
		if !a.passed() {
			return a.ending()
		}
		return nil
	})
}

func (s *scenario) red(c call) error {
	args := c.parse(1, many)
	return s.every(c, func(a *attempt) error {
		if a.Status != "failed" || a.SystemFailure || a.ExitCode != c.integer(args[0]) {
			return a.ending()
		}
		for _, text := range args[1:] {
			if !strings.Contains(a.Log, text) {
				return fmt.Errorf("its log lacks %q", text)
			}
		}
		return nil
	})
}

// says negates each text on its own, so it isn't a check.
func says(script *testscript.TestScript, negated bool, args []string) {
	c := newCall(script, args)
	output := c.ReadFile("stdout")
	if len(args) > 1 && args[0] == "-after" { // not a flag, since the texts may start with a dash
		_, rest, found := strings.Cut(output, args[1])
		if !found {
			c.Fatalf("stdout lacks %q", args[1])
		}
		output, c.args = rest, args[2:]
	}
	for _, text := range c.parse(1, many) {
		switch found := strings.Contains(output, text); {
		case found && negated:
			c.Fatalf("stdout has %q", text)
		case !found && !negated:
			c.Fatalf("stdout lacks %q", text)
		}
	}
}

func sameNames(got, want []string) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %q, not %q", got, want)
	}
	return nil
}

func (s *scenario) saw(c call) error {
	inOrder := c.flags.Bool("in-order", false, "")
	asBefore := c.flags.Bool("as-before", false, "")
	want := c.parse(0, many)
	switch got := seenBy(s.pickedJobs(c)...); {
	case *asBefore:
		return s.every(c, func(a *attempt) error {
			if a.earlier == nil {
				c.Fatalf("job %d isn't a retry", a.Job.ID)
			}
			return sameNames(sorted(a.seen()), sorted(a.earlier.seen()))
		})
	case *inOrder:
		return sameNames(got, want)
	default:
		return sameNames(sorted(got), sorted(want))
	}
}

func (s *scenario) noted(c call) error {
	times := c.flags.String("times", "", "")
	want := c.parse(0, many)
	return s.every(c, func(a *attempt) error {
		if *times == "" {
			return sameNames(a.notes(), want)
		}
		text := c.parse(1, 1)[0]
		number, orMore := strings.CutSuffix(*times, "+")
		got := len(slices.DeleteFunc(a.notes(), func(note string) bool { return note != text }))
		if least := c.integer(number); got < least || got > least && !orMore {
			return fmt.Errorf("it noted %q", a.notes())
		}
		return nil
	})
}

func (s *scenario) left(c call) error {
	args := c.parse(2, many)
	for _, pattern := range args[1:] {
		var found []string
		for _, a := range s.pickedJobs(c) {
			found = append(found, a.find(pattern)...)
		}
		if len(found) != c.integer(args[0]) {
			return fmt.Errorf("%s matches %q", pattern, found)
		}
	}
	return nil
}

func (s *scenario) repeats(c call) error {
	variables := c.variables()
	args := c.parse(2, many)
	setUp := slices.Clone(s.before)
	for _, variable := range *variables {
		setUp = append(setUp, "export "+variable)
	}
	return s.every(c, func(a *attempt) error { return s.site.Repeats(a.Result, args[0], setUp, args[1:]...) })
}

func (s *scenario) each(c call) error {
	script := c.parse(1, 1)[0]
	return s.every(c, func(a *attempt) error {
		out, err := s.inCheckout(c, a, script)
		c.print(out)
		return err
	})
}

// inCheckout runs bash in what a job has left.
func (s *scenario) inCheckout(c call, a *attempt, script string) (string, error) {
	log := a.seenFile() + ".log"
	c.Check(os.WriteFile(log, []byte(a.Log), 0o644))
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = a.keptCheckout()
	cmd.Env = append(os.Environ(), "PATH="+s.tools()+":"+os.Getenv("PATH"), "OUT="+s.site.Out, "SEEN="+a.seenFile(), "LOG="+log)
	out, err := cmd.CombinedOutput()
	return string(out), err
}
