package framework

import (
	"path/filepath"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/run"
)

// Repetition is a failure that someone is to run again without ptb. Its paths are relative to the current folder.
type Repetition struct {
	Args []string // the job's command
	All  []string // the files of the whole run
	File string
	Case string // empty for the whole file
	run.Hints
}

// Index finds the first word of the command that is one of the named programs, or returns -1.
func (r Repetition) Index(programs ...string) int {
	return slices.IndexFunc(r.Args, func(arg string) bool { return slices.Contains(programs, filepath.Base(arg)) })
}

// TakesArguments reports whether more arguments are sure to reach one of the named programs. Behind make or a script they may not.
func (r Repetition) TakesArguments(programs ...string) bool {
	return r.Index(programs...) >= 0 || slices.ContainsFunc(r.Args, func(arg string) bool { return strings.Contains(arg, "$@") })
}

// WithoutPaths is the command without the test files and folders that it names, which would run too.
// A word stays if it follows one of the given words, as in `--cov shop` or `npm test`.
func (r Repetition) WithoutPaths(keepAfter ...string) (args []string) {
	for i, arg := range r.Args {
		if i == 0 || slices.Contains(keepAfter, filepath.Base(r.Args[i-1])) || !r.namesTests(arg) {
			args = append(args, arg)
		}
	}
	return args
}

// namesTests allows for a line or a case after a file, as in a_spec.rb:12 or test_a.py::test_tax.
func (r Repetition) namesTests(arg string) bool {
	file, _, _ := strings.Cut(arg, ":")
	file, folder := filepath.Clean(file), filepath.Clean(arg)+"/"
	return arg != "" && slices.ContainsFunc(r.All, func(name string) bool {
		return name == file || folder == "./" || strings.HasPrefix(name, folder)
	})
}

// WithoutOptions removes the named options with their values, written as "--name value" or "--name=value".
func WithoutOptions(args []string, names ...string) (rest []string) {
	for i := 0; i < len(args); i++ {
		if name, _, joined := strings.Cut(args[i], "="); !slices.Contains(names, name) {
			rest = append(rest, args[i])
		} else if !joined {
			i++
		}
	}
	return rest
}
