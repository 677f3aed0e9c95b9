package worker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/human"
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

// FrameworkNames lists them for people.
func FrameworkNames() string {
	var names []string
	for _, f := range Frameworks {
		names = append(names, f.Describe().Name)
	}
	return strings.Join(names, ", ")
}

// findFramework returns nil for a job that names none.
func findFramework(name string) (framework.Framework, error) {
	for _, f := range Frameworks {
		if strings.EqualFold(f.Describe().Name, name) {
			return f, nil
		}
	}
	if name == "" {
		return nil, nil
	}
	return nil, fmt.Errorf("--framework (PTB_FRAMEWORK) is %q; use one of %s, or leave it out for any other command", name, FrameworkNames())
}

func (v Variables) selects() bool { return v.text("PTB_GLOB")+v.text("PTB_LIST") != "" }

// withDefaults makes names relative to the current folder, where the framework looks for its configuration. A job that names
// no files gets those that a plain run would have: the framework's usual ones. A framework that finds its own has them written to a list.
func withDefaults(ctx context.Context, v Variables, f framework.Framework, args []string, checkout, scratch string) (Variables, error) {
	dir, glob, list := v.text("PTB_DIR"), v("PTB_GLOB"), v("PTB_LIST")
	if !v.selects() {
		glob = f.Describe().Glob
	}
	here, err := os.Getwd()
	if err != nil {
		return v, err
	}
	if dir == "" {
		dir = workplaceIn(checkout).folder
	}
	if lister, ok := f.(framework.Lister); ok && !v.selects() {
		if strings.Contains(" "+v("PTB_EXCLUDE"), " .") {
			return v, fmt.Errorf("--exclude (PTB_EXCLUDE) has a folder, and --framework %s shares out import paths; write it like example.com/shop/e2e", f.Describe().Name)
		}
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

// unlisted hears of a file that the framework selects, and the run lacks. That is as it should be if the job
// has excluded it, or has chosen other files, as when two calls share a suite.
func (s *session) unlisted(path string) {
	w := s.feed.worker
	name, err := filepath.Rel(realPath(filepath.Join(w.Job.Checkout, w.Dir)), path)
	if lexical, _ := filepath.Rel(filepath.Join(w.Job.Checkout, w.Dir), path); filepath.IsLocal(lexical) || err != nil {
		name = lexical
	}
	if !w.Selection.Excludes(name) && (s.usualGlob || w.Selection.Matches(name)) && !slices.Contains(s.missed, name) {
		s.missed = append(s.missed, name)
	}
}

func (s *session) missedFiles() string {
	cure := "name all test files with --glob"
	if slices.ContainsFunc(s.missed, s.feed.worker.Selection.Matches) {
		cure = "a glob leaves out files that git ignores, that the script made, or that are in a linked folder, so list all test files with --list"
	}
	slices.Sort(s.missed)
	return fmt.Sprintf("%s also selects %s, which no node runs; %s, or leave these out with --exclude", s.framework.Describe().Name, human.Some(s.missed), cure)
}
