package worker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/gotest"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/jest"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/minitest"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/phpunit"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/playwright"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/pytest"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/rspec"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/vitest"
)

// Frameworks are those that --framework takes.
var Frameworks = []framework.Framework{
	pytest.Framework{}, rspec.Framework{}, minitest.Framework{},
	jest.Framework{}, vitest.Framework{}, playwright.Framework{}, gotest.Framework{}, phpunit.Framework{},
}

// findFramework returns nil for a job that names none.
func findFramework(name string) (framework.Framework, error) {
	var names []string
	for _, f := range Frameworks {
		if strings.EqualFold(f.Describe().Name, name) {
			return f, nil
		}
		names = append(names, f.Describe().Name)
	}
	if name == "" {
		return nil, nil
	}
	return nil, fmt.Errorf("--framework (PTB_FRAMEWORK) is %q; use one of %s, or leave it out for any other command", name, strings.Join(names, ", "))
}

func (v Variables) selects() bool { return v.text("PTB_GLOB")+v.text("PTB_LIST") != "" }

// withUsualFiles stands in for a job that names no files. It gets those that a plain run would have: the
// framework's usual ones, under the current folder. A framework that finds its own has them written to a list.
func withUsualFiles(ctx context.Context, v Variables, f framework.Framework, args []string, checkout, scratch string) (Variables, error) {
	dir, glob, list := v.text("PTB_DIR"), f.Describe().Glob, ""
	here, err := os.Getwd()
	if err != nil {
		return v, err
	}
	if relative, err := filepath.Rel(realPath(checkout), realPath(here)); dir == "" && err == nil {
		dir = relative
	}
	if lister, ok := f.(framework.Lister); ok {
		items, err := lister.List(ctx, args, here)
		if err != nil {
			return v, fmt.Errorf("listing the tests: %w", err)
		}
		if err := os.MkdirAll(scratch, 0o755); err != nil {
			return v, err
		}
		glob, list = "", filepath.Join(scratch, "items")
		if err := os.WriteFile(list, []byte(strings.Join(items, "\n")), 0o644); err != nil {
			return v, err
		}
	}
	return func(name string) string {
		switch name {
		case "PTB_DIR":
			return dir
		case "PTB_GLOB":
			return glob
		case "PTB_LIST":
			return list
		}
		return v(name)
	}, nil
}

// realPath resolves the links in a path, if it exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
