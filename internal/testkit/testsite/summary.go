package testsite

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// Vitest 3.0 ends its output with an invisible code that shows the cursor.
var headline = regexp.MustCompile(`(?m)^(\x1b\[\?25h)?ptb: (.* (passed|failed|was stopped) after \d.*: it ran|nothing to run:) `)

// Summary is the last summary in a job's log, and all of ptb's lines after it. Nothing else of ptb's may follow, such as a section.
func (s *Site) Summary(r tr.Result) (text string) {
	s.Helper()
	found := headline.FindAllStringIndex(r.Log, -1)
	if len(found) == 0 {
		s.Fatalf("no summary in %s", r)
	}
	for line := range strings.Lines(r.Log[found[len(found)-1][0]:]) {
		if strings.Contains(line, "ptb: ") || strings.Contains(line, ":ptb_") {
			text += line
		}
	}
	s.Omits(text, ":ptb_")
	return text
}

// Repeats takes the command that the summary gives for a failure, and runs it as a developer would: after the given
// lines of bash, in a checkout of its own, with no ptb and none of the job's variables.
// It returns an error unless the tests record the expected names in $SEEN, in that order.
func (s *Site) Repeats(r tr.Result, failure string, setUp []string, expected ...string) error {
	s.Helper()
	_, rest, _ := strings.Cut(s.Summary(r), failure)
	_, rest, found := strings.Cut(rest, "\nptb:   repeat: ")
	command, _, _ := strings.Cut(rest, "\n")
	if !found {
		return fmt.Errorf("the summary has no command for %q", failure)
	}
	if strings.Contains(command, r.Checkout) {
		return errors.New("this command has the path of the job's checkout: " + command)
	}
	dir := s.TempDir()
	ts.Must(s.Repo.Git("clone", "-q", ".", dir+"/checkout"))(s)
	cmd := exec.Command("bash", "-ec", strings.Join(append(slices.Clone(setUp), command), "\n"))
	cmd.Dir = dir + "/checkout"
	cmd.Env = append(os.Environ(), "OUT="+dir, "MARKS="+dir, "SEEN="+dir+"/seen")
	out, _ := cmd.CombinedOutput()
	seen, _ := os.ReadFile(dir + "/seen")
	if got := strings.Split(strings.TrimSpace(string(seen)), "\n"); !slices.Equal(got, expected) {
		return fmt.Errorf("%s\nran %q, not %q:\n%s", command, got, expected, out)
	}
	return nil
}
