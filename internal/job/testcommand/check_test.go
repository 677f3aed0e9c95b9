package testcommand

import (
	"os/exec"
	"strings"
	"testing"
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
		c, err := newTestCommand(args, variablesOf())
		if err != nil {
			t.Fatal(args, err)
		}
		if out, err := exec.Command(c.args[0], append(c.args[1:], "a", "b")...).Output(); strings.TrimSpace(string(out)) != "a b" {
			t.Errorf("%q got %q, %v", args, out, err)
		}
	}
	for _, args := range [][]string{{"sh", "-c", `cmd "$0"`}, {"sh", "-c", `cmd $1`}, {"sh", "-c", "cmd"}, {"sh", "-c", `cmd $1`, "sh"}} {
		if _, err := newTestCommand(args, variablesOf()); err == nil {
			t.Errorf("%q, which runs at most one file of each batch, is accepted", args)
		}
	}
}

func TestNoAppendNeedsAWayToTheFiles(t *testing.T) {
	for _, c := range []struct {
		args     []string
		variable string
		accepted bool
	}{
		{[]string{"cmd"}, "", false},
		{[]string{"cmd", ""}, "PTB_REPORTS=junit.xml", false},
		{[]string{"cmd"}, "PTB_REPORTS=junit.xml", true},
		{[]string{"sh", "-c", "cmd $PTB_FILES"}, "", true},
		{[]string{"run", "check_test.go"}, "", true},
	} {
		if _, err := newTestCommand(c.args, variablesOf("PTB_NO_APPEND=true", c.variable)); (err == nil) != c.accepted {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
