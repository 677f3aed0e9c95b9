package frameworks

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// These commands compare a pipeline with a plain run.

func (s *scenario) plainRun(c call) *attempt {
	if s.plain == nil {
		c.Fatalf("there is no plain run")
	}
	return s.plain
}

func (s *scenario) sameAsPlain(c call) error {
	again := c.flags.Bool("again", false, "")
	flaky := c.flags.Bool("flaky", false, "")
	reports := c.flags.String("junit", "", "")
	count := c.flags.String("count", "", "")
	c.parse(0, 0)
	plain, attempts := s.plainRun(c), s.latestPipeline(c).attempts()
	if len(plain.seen()) == 0 {
		c.Fatalf("the plain run saw no test, so it shows nothing")
	}
	for _, a := range attempts {
		a.wait()
	}
	wrong := []error{sameVerdict(attempts, plain, *flaky), sameTests(attempts, plain, *again)}
	if *reports != "" {
		wrong = append(wrong, sameCases(c, attempts, plain, *reports, !*flaky))
	}
	if *count != "" {
		if got, want := s.sum(c, *count, attempts...), s.sum(c, *count, plain); got != want {
			wrong = append(wrong, fmt.Errorf("the nodes count %d, and the plain run %d", got, want))
		}
	}
	return errors.Join(wrong...)
}

func sameVerdict(attempts []*attempt, plain *attempt, flaky bool) error {
	green := !slices.ContainsFunc(attempts, func(a *attempt) bool { return !a.passed() })
	if flaky && green && !plain.passed() || !flaky && green == plain.passed() {
		return nil
	}
	return fmt.Errorf("is the pipeline green: %t; is the plain run: %t", green, plain.passed())
}

func sameTests(attempts []*attempt, plain *attempt, again bool) error {
	surplus := map[string]int{}
	for _, a := range attempts {
		for _, name := range a.seen() {
			surplus[name]++
		}
		for earlier := a.earlier; again && earlier != nil; earlier = earlier.earlier {
			for _, name := range earlier.seen() {
				surplus[name]++
			}
		}
	}
	inPlain := plain.seen()
	for _, name := range inPlain {
		surplus[name]--
	}
	var wrong []error
	for name, more := range surplus {
		if more < 0 || more > 0 && (!again || !slices.Contains(inPlain, name)) {
			wrong = append(wrong, fmt.Errorf("the pipeline saw %q %+d times, compared with the plain run", name, more))
		}
	}
	return errors.Join(wrong...)
}

func sameCases(c call, attempts []*attempt, plain *attempt, pattern string, withOutcomes bool) error {
	list := func(attempts ...*attempt) (lines []string) {
		for _, a := range attempts {
			for _, one := range a.reported(c, pattern) {
				line := one.Class + " " + one.Name
				if withOutcomes {
					line += " " + one.outcome()
				}
				lines = append(lines, line)
			}
		}
		return sorted(lines)
	}
	want := list(plain)
	if len(want) == 0 {
		c.Fatalf("the plain run has no case in %s", pattern)
	}
	return sameNames(list(attempts...), want)
}

// sum adds up the numbers that bash prints in the jobs' checkouts.
func (s *scenario) sum(c call, script string, attempts ...*attempt) (sum int) {
	for _, a := range attempts {
		out, err := s.inCheckout(c, a, "exec 2>/dev/null; "+script) // a node that had nothing to run has no report
		c.Check(err)
		sum += c.integer(strings.TrimSpace(out))
	}
	return sum
}

func (s *scenario) total(c call) error {
	args := c.parse(0, 1)
	coverage := s.latestJob(c).coverage
	if coverage == "" {
		c.Fatalf("the job has no coverage: pattern")
	}
	pattern := regexp.MustCompile(strings.Trim(coverage, "/"))
	if len(args) == 0 {
		args = []string{totalIn(c, s.plainRun(c), pattern)}
	}
	return s.every(c, func(a *attempt) error { return sameNames([]string{totalIn(c, a, pattern)}, args) })
}

var colors = regexp.MustCompile("\x1b\\[[0-9;]*m")

// totalIn is what the pattern matches in a job's log, and the rest of that line, with single spaces.
func totalIn(c call, a *attempt, pattern *regexp.Regexp) string {
	for line := range strings.SplitSeq(colors.ReplaceAllString(a.Log, ""), "\n") {
		if at := pattern.FindStringIndex(line); at != nil {
			return strings.Join(strings.Fields(line[at[0]:]), " ")
		}
	}
	c.Fatalf("nothing matches %s in the log of job %d", pattern, a.Job.ID)
	return ""
}
