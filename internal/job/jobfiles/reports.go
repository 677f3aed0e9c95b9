package jobfiles

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/junit"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
)

// Reports are a job's JUnit files.
//
// When each batch writes the same path, a report is moved aside as soon as it
// has been read, and Merge puts them all back as one.
type Reports struct {
	Checkout
	Declared []string // patterns of artifacts:reports:junit, relative to the checkout
	Chosen   []string // of PTB_REPORTS, relative to the checkout or PTB_DIR
}

// Expected reports whether the job is meant to write any.
func (r Reports) Expected() bool { return len(r.Declared)+len(r.Chosen) > 0 }

// words expands, in bash, to the files that the patterns may mean.
func (r Reports) words(patterns []string, dirs ...string) string {
	var words []string
	for _, pattern := range patterns {
		for _, dir := range slices.Compact(dirs) {
			if dir = path.Join(r.Root, dir) + "/"; path.IsAbs(pattern) {
				dir = ""
			}
			// The plain form is for a name with brackets in it.
			words = append(words, shell.Quote(dir)+shell.Glob(path.Clean(pattern)), shell.Quote(dir+path.Clean(pattern)))
		}
	}
	return strings.Join(words, " ")
}

func (r Reports) declared() string { return r.words(r.Declared, ".") }
func (r Reports) chosen() string   { return r.words(r.Chosen, ".", cmp.Or(r.Dir, ".")) }

// Begin marks the moment before the first batch. Older reports, from an artifact
// or an earlier job, are never read. File times tick coarsely, so it waits for a tick.
func (r Reports) Begin(ctx context.Context) error {
	return r.Do(ctx, `
		mkdir -p "$scratch"; cd "$scratch"; rm -rf reports
		echo >before; echo >began
		until [[ began -nt before ]]; do echo >began; done`)
}

const reportFunctions = `
shopt -s nullglob dotglob; shopt -s globstar 2>/dev/null || :
fresh() { [[ -f $1 && $1 != *$'\n'* && ! $scratch/began -nt $1 ]]; }
shelf() { shelf=$scratch/reports/${1//../__}; }
shelve() {
  local file name=$1; shift
  for file; do
    fresh "$file" || continue
    shelf "$file"
    [[ -d $shelf ]] || { mkdir -p "$shelf"; printf '%s\n' "$file" >>"$scratch/reports/.paths"; }
    cat -- "$file" >"$shelf/$name"; rm -f -- "$file"
  done
}
`

// Reading is what a batch's reports say.
type Reading struct {
	junit.Report
	Found    int
	Problems []error
}

// Read reads the reports that the batch has written. If shelf is above 0 it
// then moves them aside, to be merged in the order of that number.
func (r Reports) Read(ctx context.Context, files []string, shelf int) (reading Reading) {
	script := reportFunctions + `for file in ` + cmp.Or(r.chosen(), r.declared()) + `; do
		if fresh "$file" && [[ $file != "$last" ]]; then last=$file; part "$file"; cat -- "$file" || unread=1; fi
	done
	`
	if shelf > 0 {
		script += fmt.Sprintf("shelve %08d %s %s\n", shelf, r.declared(), r.chosen())
	}
	matcher, seen := junit.NewMatcher(files), map[string]bool{}
	err := r.ask(ctx, strings.NewReader(script+`[[ ! $unread ]]`), func(name string, content io.Reader) error {
		if !seen[name] {
			seen[name] = true
			if report, err := junit.Read(content, matcher); err != nil {
				reading.Problems = append(reading.Problems, fmt.Errorf("can't learn from the report %q: %w", strings.TrimPrefix(name, r.Root+"/"), err))
			} else {
				reading.Add(report)
			}
		}
		return nil
	})
	if err != nil {
		reading.Problems = append(reading.Problems, fmt.Errorf("can't read the reports: %w", err))
	}
	reading.Found = len(seen)
	return reading
}

// Merge puts the shelved reports back. A path that one batch wrote gets its
// file back untouched. Calling it again does nothing.
func (r Reports) Merge(ctx context.Context) error {
	spool, err := os.CreateTemp("", "ptb-merge-")
	if err != nil {
		return err
	}
	defer func() { _ = spool.Close() }()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	w := mergeScript{out: spool, end: rand.Text()}
	err = r.ask(ctx, strings.NewReader(reportFunctions+`
		[[ -f $scratch/reports/.paths ]] || exit 0
		shelve 99999999 `+r.declared()+" "+r.chosen()+` # of a batch that was interrupted
		while IFS= read -r file; do
			shelf "$file"; set -- "$shelf"/*
			mkdir -p "${file%/*}"
			if (($# == 1)); then cat -- "$1" >"$file"; else for one; do part "$file"; cat -- "$one"; done; fi
		done <"$scratch/reports/.paths"
		part ""`), w.add)
	if err = cmp.Or(err, w.closeFile()); err != nil || !w.needed {
		return err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return errors.Join(r.ask(ctx, io.MultiReader(spool, strings.NewReader(`rm -rf "$scratch/reports"`)), ignore), w.damaged)
}

// mergeScript writes bash that writes the merged reports.
type mergeScript struct {
	out     io.Writer
	end     string // of a here-document
	needed  bool   // there were shelved reports
	file    string
	merger  *junit.Merger
	damaged error
}

func (w *mergeScript) add(file string, content io.Reader) error {
	if w.needed = true; file == "" {
		return nil
	}
	if file != w.file {
		if err := w.closeFile(); err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w.out, "cat >%s <<'%s'\n", shell.Quote(file), w.end); err != nil {
			return err
		}
		w.file, w.merger = file, junit.NewMerger(w.out)
	}
	if err := w.merger.Add(content); err != nil {
		w.damaged = fmt.Errorf("one batch's %q is kept only as far as it could be read: %w", path.Base(file), err)
	}
	return nil
}

func (w *mergeScript) closeFile() error {
	if w.merger == nil {
		return nil
	}
	closeErr := w.merger.Close()
	_, err := fmt.Fprintf(w.out, "\n%s\n", w.end)
	w.merger = nil
	return cmp.Or(closeErr, err)
}
