// Package pytest runs tests for --framework pytest.
package pytest

import (
	_ "embed"
	"errors"
	"os"
	"strconv"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

var (
	//go:embed ptb_pytest.py
	plugin string
	//go:embed adapter.py
	adapter string
)

// Framework implements framework.Framework.
type Framework struct{}

// Describe implements framework.Framework.
func (Framework) Describe() framework.Description {
	return framework.Description{Name: "pytest", Glob: "**/{test_*,*_test}.py", Warm: true}
}

// Prepare implements framework.Framework. It leaves the command as it is, and names the
// plugin in the environment, which reaches pytest through wrappers such as `coverage run`.
func (Framework) Prepare(s framework.Setup) (framework.Launch, error) {
	_, pluginErr := s.Write("ptb_pytest.py", plugin)
	_, adapterErr := s.Write("adapter.source", adapter) // with .py, it could hide a module of the project
	return framework.Launch{Args: s.Args, Env: []string{
		extended("PYTHONPATH", string(os.PathListSeparator), s.Scratch),
		extended("PYTEST_PLUGINS", ",", "ptb_pytest"),
		"PTB_PYTEST_PROCESS=" + strconv.Itoa(s.Process),
	}}, errors.Join(pluginErr, adapterErr)
}

// extended sets a variable that holds a list to the job's own entries and one more.
func extended(name, separator, entry string) string {
	if own := os.Getenv(name); own != "" {
		entry = own + separator + entry
	}
	return name + "=" + entry
}
