package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// docs/architecture.md draws the arrows.
func TestImportsPointOneWay(t *testing.T) {
	const module = "gitlab.com/ptb-ci/ptb/"
	forbidden := map[string][]string{
		"cmd":             {"internal/testkit"},
		"internal/job":    {"stages", "executor", "cancel", "internal/server", "internal/config"},
		"internal/server": {"stages", "internal/job/worker"},
		"internal/api":    {"stages", "executor", "internal/job", "internal/server", "internal/config"},
		"balance":         {"stages", "executor", "cancel", "internal/api", "internal/job", "internal/server"},
		"executor":        {"stages", "balance", "cancel", "internal/api"},
		"cancel":          {"stages", "executor", "balance", "internal/api"},
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	if err != nil || len(out) == 0 {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		for from, targets := range forbidden {
			for _, imported := range packages[1:] {
				if strings.HasPrefix(packages[0], module+from) && slices.ContainsFunc(targets, func(to string) bool { return strings.HasPrefix(imported, module+to) }) {
					t.Errorf("%s depends on %s", packages[0], imported)
				}
			}
		}
	}
}
