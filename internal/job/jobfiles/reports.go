package jobfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/junit"
)

// Reports are a job's JUnit files.
//
// Each batch may write the same paths, so a report is set aside as soon as it
// has been read, and MergeReports puts them all back as one.
type Reports struct {
	Checkout
	Declared []string // patterns of artifacts:reports:junit, relative to the checkout
	Chosen   []string // of PTB_REPORTS, relative to the checkout or PTB_DIR
}

// Expected reports whether the job is meant to write any.
func (r Reports) Expected() bool { return len(r.Declared)+len(r.Chosen) > 0 }

func (c Checkout) beganPath() string { return c.Scratch + "/began" }

// asidePath holds a folder for each run of the command, and in that each report under its own absolute path.
func (c Checkout) asidePath() string { return c.Scratch + "/aside" }

func (c Checkout) setAside(report string, run int) move {
	return move{report, fmt.Sprintf("%s/%08d%s", c.asidePath(), run, report)}
}

// Begin marks the moment before the first batch. Older reports, from an artifact or an earlier job, are never read.
func (r Reports) Begin(ctx context.Context) error {
	return errors.Join(r.Disk.remove(ctx, r.asidePath()), r.Disk.mark(ctx, r.beganPath()))
}

// written finds the reports that match the patterns in any of the folders, and were written since Begin.
func (r Reports) written(ctx context.Context, patterns []string, folders ...string) ([]string, error) {
	var globs []glob
	for _, pattern := range patterns {
		for _, folder := range folders {
			if path.IsAbs(pattern) {
				folder = "/"
			}
			globs = append(globs, glob{folder, strings.TrimPrefix(path.Clean(pattern), "/")})
		}
	}
	if len(globs) == 0 {
		return nil, nil
	}
	found, err := r.Disk.find(ctx, slices.Compact(globs), r.beganPath())
	return sortedSet(found), err
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// Reading is what a batch's reports say.
type Reading struct {
	junit.Report
	Found    int
	Problems []error
}

// Read reads the reports that the command has written for the given files. If run
// is above 0 it then sets them aside, to be merged in the order of that number.
func (r Reports) Read(ctx context.Context, files []string, run int) (reading Reading) {
	declared, declaredErr := r.written(ctx, r.Declared, r.Root)
	chosen, chosenErr := r.written(ctx, r.Chosen, r.Root, r.folder())
	teaching, err := declared, cmp.Or(declaredErr, chosenErr)
	if len(r.Chosen) > 0 {
		teaching = chosen
	}
	if reading.Found = len(teaching); reading.Found > 0 {
		matcher := junit.NewMatcher(files)
		err = errors.Join(err, r.Disk.read(ctx, teaching, func(name string, content io.Reader) error {
			if report, err := junit.Read(content, matcher); err != nil {
				reading.Problems = append(reading.Problems, fmt.Errorf("can't learn from the report %q: %w", strings.TrimPrefix(name, r.Root+"/"), err))
			} else {
				reading.Add(report)
			}
			return nil
		}))
	}
	if all := sortedSet(slices.Concat(declared, chosen)); run > 0 && len(all) > 0 {
		moves := make([]move, len(all))
		for i, report := range all {
			moves[i] = r.setAside(report, run)
		}
		err = errors.Join(err, r.Disk.move(ctx, moves))
	}
	if err != nil {
		reading.Problems = append(reading.Problems, fmt.Errorf("can't read the reports: %w", err))
	}
	return reading
}

// MergeReports puts back the reports that were set aside. A path that one batch
// wrote gets its file back untouched. Calling it again does nothing.
func (c Checkout) MergeReports(ctx context.Context) error {
	aside, err := c.Disk.find(ctx, []glob{{c.asidePath(), "**/*"}}, "")
	if err != nil || len(aside) == 0 {
		return err
	}
	parts := map[string][]string{} // by the report's own path
	for _, name := range sortedSet(aside) {
		_, report, _ := strings.Cut(strings.TrimPrefix(name, c.asidePath()+"/"), "/")
		parts["/"+report] = append(parts["/"+report], name)
	}
	reports := slices.Sorted(maps.Keys(parts))
	kinds, err := c.Disk.kinds(ctx, reports)
	if err != nil {
		return err
	}
	var moves []move
	var damaged error
	for i, report := range reports {
		sources := parts[report]
		if kinds[i] == aFile { // a batch that was interrupted has written it
			sources = append(sources, report)
		}
		merged := sources[0]
		if len(sources) > 1 {
			merged = fmt.Sprintf("%s/merged/%d", c.Scratch, i)
			damage, err := c.merge(ctx, sources, merged)
			if err != nil {
				return err
			}
			damaged = cmp.Or(damaged, damage)
		}
		moves = append(moves, move{merged, report})
	}
	if err := c.Disk.move(ctx, moves); err != nil {
		return err
	}
	return errors.Join(damaged, c.Disk.remove(ctx, c.asidePath()))
}

func (c Checkout) merge(ctx context.Context, sources []string, to string) (damage, err error) {
	err = c.Disk.write(ctx, to, func(w io.Writer) error {
		merger := junit.NewMerger(w)
		err := c.Disk.read(ctx, sources, func(name string, content io.Reader) error {
			if err := merger.Add(content); err != nil {
				damage = fmt.Errorf("one batch's %q is kept only as far as it could be read: %w", path.Base(name), err)
			}
			return nil
		})
		return cmp.Or(err, merger.Close())
	})
	return damage, err
}
