package pytest

import (
	"path"
	"regexp"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

var (
	// xdistGroup is what pytest-xdist's --dist loadgroup adds to a node id.
	xdistGroup = regexp.MustCompile(`@[^\]]*$`)
	// keyword is a part of a name that -k can look for. Shorter ones might be its operators, such as "not".
	keyword = regexp.MustCompile(`[\w.]{4,}`)
)

// Repeat implements framework.Framework.
func (Framework) Repeat(r framework.Repetition) []string {
	args := []string{"pytest"}
	if r.TakesArguments("pytest", "py.test", "pytest-3") {
		args = r.WithoutPaths("--cov", "--source", "--rootdir", "--confcutdir", "--ignore", "--deselect", "--project", "--directory", "-p", "-k", "-m")
	}
	// A node id starts with the path from pytest's rootdir, which may not be the current folder.
	_, id, _ := strings.Cut(r.Case, "::")
	id = xdistGroup.ReplaceAllString(id, "")
	function, _, _ := strings.Cut(id, "[")
	if strings.Contains(id, "$CI_PROJECT_DIR/") { // that parameter is different in another checkout
		id = function
	}
	// pytest takes a bracket in a path for the start of parameters, so it must find such a file in a folder.
	if before, _, found := strings.Cut(r.File, "["); found {
		words := keyword.FindAllString(path.Base(r.File)+" "+function, -1)
		return append(args, path.Dir(before), "--continue-on-collection-errors", "-k", strings.Join(words, " and "))
	}
	return append(args, strings.TrimSuffix(r.File+"::"+id, "::"))
}
