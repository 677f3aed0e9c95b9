package command

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/settings"
	"gitlab.com/ptb-ci/ptb/internal/job/summary"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// useDefaults makes names relative to the current folder, where the framework looks for its configuration. A job that names
// no files gets those that a plain run would have: the framework's usual ones. A framework that finds its own has them written to a list.
func useDefaults(ctx context.Context, s *settings.Settings, args []string, job run.Job) error {
	s.Dir = cmp.Or(s.Dir, summary.WorkplaceIn(job.Checkout).Folder)
	if s.Selects() {
		return nil
	}
	lister, findsItsOwn := s.Framework.(framework.Lister)
	if !findsItsOwn {
		s.Selection.Glob = strings.Fields(s.Framework.Describe().Glob)
		return nil
	}
	if s.ExcludesFolder {
		return fmt.Errorf("--exclude (PTB_EXCLUDE) has a folder, and --framework %s shares out import paths; write it like example.com/shop/e2e", s.Framework.Describe().Name)
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	items, err := lister.List(ctx, args, here)
	if err != nil {
		return fmt.Errorf("listing the tests: %w", err)
	}
	if err := os.MkdirAll(job.Scratch, 0o755); err != nil {
		return err
	}
	s.Selection.List = filepath.Join(job.Scratch, "items")
	return os.WriteFile(s.Selection.List, []byte(strings.Join(items, "\n")), 0o644)
}
