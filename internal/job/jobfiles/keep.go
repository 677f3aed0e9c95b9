package jobfiles

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const keptPrefix = "ptb-unmerged-"

// keeper moves originals to where the job's author can find them, and GitLab doesn't take them for reports.
type keeper struct {
	Checkout
	patterns []string // of the reports
	kept     []string
}

// keep puts a source beside its report or, if a pattern such as reports/* would match it there, in a folder above.
func (k *keeper) keep(ctx context.Context, v *versions, source string) error {
	if k.patterns == nil {
		_ = k.Disk.read(ctx, []string{k.patternsPath()}, func(_ string, content io.Reader) error { // without them, the name must do
			text, err := io.ReadAll(io.LimitReader(content, 1<<20))
			k.patterns = strings.Split(string(text), "\n")
			return err
		})
	}
	var to string
	for folder := path.Dir(v.path); ; folder = path.Dir(folder) {
		name := strings.ReplaceAll(strings.Trim(strings.TrimPrefix(v.path, folder), "/"), "/", "-")
		to = path.Join(folder, fmt.Sprintf("%s%d-%s.txt", keptPrefix, slices.Index(v.sources, source)+1, name))
		if folder == "/" || !slices.ContainsFunc(k.patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, to) }) {
			break
		}
	}
	if err := k.Disk.move(ctx, []move{{source, to}}); err != nil {
		return fmt.Errorf("can't keep one batch's %q either: %w", path.Base(v.path), err)
	}
	k.kept = append(k.kept, to)
	return nil
}
