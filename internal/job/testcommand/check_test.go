package testcommand

import (
	"os/exec"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/job/settings"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

func TestAnInlineScriptGetsEveryFile(t *testing.T) {
	for _, args := range [][]string{
		{"bash", "-c", `echo "$@"`},
		{"/bin/sh", "-ec", `echo $*`},
		{"env", "A=1", "bash", "--norc", "-eo", "pipefail", "-c", "--", `echo "${@}"`},
		{"bash", "-c", `for file; do printf '%s ' "$file"; done`},
		{"bash", "-c", `echo "$@"`, "--"},
		{"bash", "-c", `echo "$0" "$@"`},
		{"echo"},
	} {
		c, err := New(args, settings.Settings{}, run.Job{})
		if err != nil {
			t.Fatal(args, err)
		}
		if out, err := exec.Command(c.args[0], append(c.args[1:], "a", "b")...).Output(); strings.TrimSpace(string(out)) != "a b" {
			t.Errorf("%q got %q, %v", args, out, err)
		}
	}
	for _, args := range [][]string{{"sh", "-c", `cmd "$0"`}, {"sh", "-c", `cmd $1`}, {"sh", "-c", "cmd"}, {"sh", "-c", `cmd $1`, "sh"}} {
		if _, err := New(args, settings.Settings{}, run.Job{}); err == nil {
			t.Errorf("%q, which runs at most one file of each batch, is accepted", args)
		}
	}
}

func TestNoAppendNeedsAWayToTheFiles(t *testing.T) {
	for _, c := range []struct {
		args     []string
		reports  string
		accepted bool
	}{
		{[]string{"cmd"}, "", false},
		{[]string{"cmd", ""}, "junit.xml", false},
		{[]string{"cmd"}, "junit.xml", true},
		{[]string{"sh", "-c", "cmd $PTB_FILES"}, "", true},
		{[]string{"run", "check_test.go"}, "", true},
	} {
		if _, err := New(c.args, settings.Settings{NoAppend: true, Reports: strings.Fields(c.reports)}, run.Job{}); (err == nil) != c.accepted {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
