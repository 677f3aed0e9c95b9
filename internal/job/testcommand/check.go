package testcommand

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
)

var (
	shellName     = regexp.MustCompile(`^(ba|da|a|k|mk|z)?sh$`)
	readsZero     = regexp.MustCompile(`\$\{?0|\$\{@:0`)
	readsAll      = regexp.MustCompile(`\$\{?[@*]|\bshift\b|\bfor +\w+ *(;|\n| do\b)|PTB_FILES`)
	readsSomeOnly = regexp.MustCompile(`\$\{?[1-9]`)
)

// inlineScript finds a shell with -c in a command, as in `env A=1 bash -ec SCRIPT`. It returns the index of the script, or -1.
func inlineScript(args []string) int {
	for shell, name := range args {
		if !shellName.MatchString(path.Base(name)) {
			continue
		}
		i, inline := shell+1, false
		for ; i < len(args) && len(args[i]) > 1 && strings.ContainsAny(args[i][:1], "-+"); i++ {
			if option := args[i]; !strings.HasPrefix(option, "--") {
				inline = inline || strings.Contains(option, "c")
				i += strings.Count(strings.ToLower(option), "o") // each -o takes a word
			}
		}
		if inline && i < len(args) {
			return i
		}
	}
	return -1
}

// KeepFirstFile mends `bash -c 'cmd "$@"'`. A shell takes the word after its script for $0, so each batch would lose its first file.
func KeepFirstFile(args []string) ([]string, error) {
	i := inlineScript(args)
	if i < 0 {
		return args, nil
	}
	script, last := args[i], i == len(args)-1
	switch {
	case readsAll.MatchString(script) && last && !readsZero.MatchString(script):
		return append(slices.Clone(args), "sh"), nil
	case !readsAll.MatchString(script) && last && (readsZero.MatchString(script) || readsSomeOnly.MatchString(script)),
		!readsAll.MatchString(script) && i == len(args)-2 && readsSomeOnly.MatchString(script):
		return nil, errors.New(`the shell's script reads only some of its arguments, and a batch has many files; pass them all with "$@"`)
	}
	return args, nil
}

// blind is true of a command that shows no way of getting its files: it has no arguments from ptb, or
// is a shell's script that ignores them, and it names neither PTB_FILES nor PTB_FILES_PATH.
func (c Command) blind() bool {
	i := inlineScript(c.args)
	ignoresArguments := c.noAppend || i >= 0 && !readsAll.MatchString(c.args[i])
	return ignoresArguments && !slices.ContainsFunc(strings.Fields(strings.Join(c.args, " ")), mentionsFiles)
}

// checkNotBlind refuses such a command. The usual cause is `--no-append -- cmd $PTB_FILES`, which the job's shell expands to nothing before ptb starts.
//
// A report shows afterwards what ran, and the driver reads the script itself, so with either only an empty argument is refused.
func (c Command) checkNotBlind(checkedOtherwise bool) error {
	switch {
	case !c.blind():
		return nil
	case c.args[len(c.args)-1] == "":
		return errors.New("the command's last argument is empty; " + ExpandedTooEarly)
	case checkedOtherwise:
		return nil
	case !c.noAppend:
		return errors.New(`the shell's script ignores its arguments, which are the batch's files; pass them on with "$@". If the tests read PTB_FILES in their own code, set PTB_REPORTS, so that ptb can check what ran`)
	}
	return errors.New("with --no-append, nothing in the command names PTB_FILES or PTB_FILES_PATH; " + ExpandedTooEarly +
		". If the tests read either in their own code, set PTB_REPORTS, so that ptb can check what ran")
}

// ExpandedTooEarly explains a mistake that the driver also looks for.
const ExpandedTooEarly = "the job's shell expands $PTB_FILES and $PTB_FILES_PATH before ptb sets them, to nothing. " +
	"Let ptb append the files, or have a shell of its own expand them, in single quotes: -- sh -c 'COMMAND $PTB_FILES'"

// mentionsFiles looks in an argument, and in the start of a file that it names.
func mentionsFiles(arg string) bool {
	if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
		if file, err := os.Open(arg); err == nil {
			text, _ := io.ReadAll(io.LimitReader(file, 1<<20))
			_ = file.Close()
			arg += string(text)
		}
	}
	return strings.Contains(arg, "PTB_FILES")
}

// Warning implements slot.Tests. It has one if a batch's files can be found from PTB_DIR, but not from where the command starts.
func (c Command) Warning(checkout jobfiles.Checkout, d jobfiles.Delivery) string {
	if c.noAppend && d.Warning() != "" && !slices.ContainsFunc(c.args, func(arg string) bool { return strings.Contains(arg, "PTB_FILES_PATH") }) {
		return d.Warning()
	}
	if c.blind() && !c.hasReports {
		return "nothing in the command takes the batch's files, so make sure that the tests read PTB_FILES or PTB_FILES_PATH themselves; with a report in PTB_REPORTS, ptb checks what ran"
	}
	exists := func(name string) bool { _, err := os.Lstat(name); return err == nil }
	folder := path.Join(checkout.Root, checkout.Dir)
	i := slices.IndexFunc(d.Files, func(name string) bool { return !exists(name) && exists(path.Join(folder, name)) })
	changesFolder := func(arg string) bool {
		return strings.Contains(arg, "cd ") || checkout.Dir != "." && strings.Contains(arg, checkout.Dir)
	}
	if i < 0 || slices.ContainsFunc(c.args, changesFolder) {
		return ""
	}
	here, _ := os.Getwd()
	return fmt.Sprintf("the files are relative to %s, but the command starts in %s, where there is no %q; have `cd` and PTB_DIR name the same folder", folder, here, d.Files[i])
}
