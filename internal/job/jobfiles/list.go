package jobfiles

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
)

// Limits on a group.
const (
	MaxFiles = 500_000
	MaxName  = 2000 // bytes; Postgres can't index much more
)

// Listing is a group's tests.
type Listing struct {
	Files []policy.File // in bytewise order
	// NotFiles are the items of a list that would need a pattern or "./" to be passed, but aren't files.
	NotFiles []string
	Unused   []string // patterns that matched nothing, though others did
}

// Without a repository, as under GIT_STRATEGY=none, an empty one lets git apply the ignore files.
const listHead = `
cd "$root"
[[ -d $dir ]] || { printf 'PTB_DIR is %q, which is no folder of the checkout; give its path from the top of the repository' "$dir" >&2; exit 64; }
if ! git rev-parse --git-dir >/dev/null 2>&1; then
  git init -q --bare "$scratch/git"
  export GIT_DIR=$scratch/git GIT_WORK_TREE=$root
fi
cd "./$dir"
git() { command git -c core.quotePath=true "$@"; }
`

const listGlob = `
part files; git ls-files -t --cached --recurse-submodules; git ls-files -t --others --exclude-standard
part deleted; git ls-files --deleted
`

const listFile = `
[[ -f $list || $list == /* ]] || list=$root/$list
[[ -f $list && -r $list ]] || {
  printf 'PTB_LIST names %q, which is no readable file; commit it or get it from an artifact, since ptb reads it before before_script' "$list" >&2; exit 64; }
part list; cat -- "$list"
`

const listSizes = `
part sizes; git ls-tree -r -l HEAD 2>/dev/null || :
`

// List finds the selected tests.
func (c Checkout) List(ctx context.Context, s Selection) (Listing, error) {
	script := listHead + listGlob + listSizes
	if s.List != "" {
		script = listHead + "list=" + shell.Quote(s.List) + listFile + listSizes
	}
	l := lister{Selection: s, used: make([]bool, len(s.Glob))}
	if err := c.ask(ctx, strings.NewReader(script), l.read); err != nil {
		return Listing{}, err
	}
	l.sort()
	listing := Listing{Files: slices.DeleteFunc(l.files, func(f policy.File) bool { return f.Size == deleted })}
	for i, pattern := range s.Glob {
		if !l.used[i] {
			listing.Unused = append(listing.Unused, pattern)
		}
	}
	switch folder := path.Join(c.Root, c.Dir); {
	case len(listing.Files) > 0 && s.List != "":
		return listing, c.findNotFiles(ctx, &listing)
	case len(listing.Files) > 0:
		return listing, nil
	case l.excluded > 0:
		return listing, mistake("PTB_EXCLUDE %q leaves out all %d files in %s; narrow it", strings.Join(s.Exclude, " "), l.excluded, folder)
	case s.List != "":
		return listing, mistake("PTB_LIST names %q, which is empty; put one item on each line", s.List)
	default:
		return listing, mistake("PTB_GLOB %q matches no file in %s; patterns are case-sensitive, and files that git ignores don't count. Try it with `ptb list`", strings.Join(s.Glob, " "), folder)
	}
}

// deleted, as a size, marks a file that git tracks and the disk lacks.
const deleted = -1

type lister struct {
	Selection
	files    []policy.File
	used     []bool // by pattern
	excluded int
}

func (l *lister) read(part string, content io.Reader) error {
	each := l.addFile
	switch part {
	case "list":
		each = l.addItem
		content = transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	case "deleted":
		each = l.markDeleted
	case "sizes":
		each = l.addSize
	}
	l.sort()
	lines := bufio.NewScanner(content)
	for lines.Scan() {
		if err := each(lines.Text()); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return mistake("the list has a line of over %d bytes; put one item on each line", MaxName)
	}
	return lines.Err()
}

func (l *lister) sort() {
	slices.SortFunc(l.files, func(a, b policy.File) int { return cmp.Compare(a.Path, b.Path) })
	l.files = slices.Compact(l.files)
}

func (l *lister) find(quoted string) *policy.File {
	i, found := slices.BinarySearchFunc(l.files, unquote(quoted), func(f policy.File, name string) int { return cmp.Compare(f.Path, name) })
	if !found {
		return &policy.File{}
	}
	return &l.files[i]
}

// unquote undoes git's quoting, which is that of C.
func unquote(name string) string {
	if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return plain
	}
	return name
}

// addFile takes a line of ls-files -t. S is a file outside a sparse checkout.
func (l *lister) addFile(line string) error {
	tag, quoted, _ := strings.Cut(line, " ")
	name, matched := unquote(quoted), false
	if tag == "S" || name == "" || strings.HasSuffix(name, "/") {
		return nil
	}
	for i, pattern := range l.Glob {
		if (!matched || !l.used[i]) && doublestar.MatchUnvalidated(pattern, name) {
			matched, l.used[i] = true, true
		}
	}
	if !matched {
		return nil
	}
	return l.add(name)
}

func (l *lister) addItem(line string) error {
	if item := strings.TrimSpace(line); item != "" {
		return l.add(item)
	}
	return nil
}

func (l *lister) add(name string) error {
	switch {
	case l.Selection.excluded(name):
		l.excluded++
		return nil
	case strings.ContainsAny(name, "\n\r\x00"):
		return mistake("the name %.200q has a newline, carriage return or NUL in it, so it can't be passed one a line; rename it, or leave it out with PTB_EXCLUDE", name)
	case !utf8.ValidString(name):
		return mistake("the name %.200q isn't UTF-8; rename the file or save the list as UTF-8, or leave it out with PTB_EXCLUDE", name)
	case len(name) > MaxName:
		return mistake("the name %.60q... is over the limit of %d bytes; shorten it", name, MaxName)
	case len(l.files) == MaxFiles:
		return mistake("there are more than %d files, the limit for one group; divide them among several jobs", MaxFiles)
	}
	l.files = append(l.files, policy.File{Path: name})
	return nil
}

func (l *lister) markDeleted(line string) error {
	l.find(line).Size = deleted
	return nil
}

// addSize takes a line of ls-tree -l: mode, type, object, size, a tab, and the name.
func (l *lister) addSize(line string) error {
	about, name, _ := strings.Cut(line, "\t")
	if f, fields := l.find(name), strings.Fields(about); len(fields) == 4 && f.Size != deleted {
		f.Size, _ = strconv.ParseInt(fields[3], 10, 64)
		f.Blob, _ = strconv.ParseInt(fmt.Sprintf("%.15s", fields[2]), 16, 64)
	}
	return nil
}

func (c Checkout) findNotFiles(ctx context.Context, l *Listing) error {
	var odd []string
	for _, f := range l.Files {
		if shell.Pattern(shell.Argument(f.Path)) != f.Path {
			odd = append(odd, f.Path)
		}
	}
	if len(odd) == 0 {
		return nil
	}
	script := `cd "$root/$dir"; part missing; for item in ` + shell.Join(odd) + `; do [[ -e $item ]] || printf '%s\n' "$item"; done`
	return c.ask(ctx, strings.NewReader(script), func(_ string, content io.Reader) error {
		lines := bufio.NewScanner(content)
		for lines.Scan() {
			l.NotFiles = append(l.NotFiles, lines.Text())
		}
		return lines.Err()
	})
}

// Paths are the files' names.
func (l Listing) Paths() []string { return policy.Paths(l.Files) }

// ListHere lists the tests of a checkout on this machine.
func ListHere(ctx context.Context, root, dir string, s Selection) (Listing, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return Listing{}, err
	}
	scratch, err := os.MkdirTemp("", "ptb-list-")
	if err != nil {
		return Listing{}, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	return Checkout{Run: Local, Root: root, Dir: dir, Scratch: scratch}.List(ctx, s)
}
