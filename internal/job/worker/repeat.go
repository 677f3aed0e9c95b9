package worker

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/secrets"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
)

// workplace is where the job's command starts. It rewrites that command for a checkout on another machine.
type workplace struct {
	checkout string
	folder   string // the current one, from the top of the checkout
}

func workplaceIn(checkout string) workplace {
	here, _ := os.Getwd()
	folder, err := filepath.Rel(realPath(checkout), realPath(here))
	if err != nil {
		folder = "."
	}
	return workplace{checkout, folder}
}

// relative gives a path of the checkout from the current folder. Any other name stays as it is.
func (w workplace) relative(name string) string {
	if inside, found := strings.CutPrefix(name, w.checkout+"/"); found {
		name, _ = filepath.Rel(filepath.Join(w.checkout, w.folder), filepath.Join(w.checkout, inside))
	}
	return name
}

// portable rewrites a command without secrets, without the checkout's path, and with the plain names of programs from outside it.
func (w workplace) portable(args []string) []string {
	here, top := pathPattern(filepath.Join(w.checkout, w.folder)), pathPattern(w.checkout)
	hidden := secrets.Find(os.Environ())
	args = slices.Clone(args)
	for i, arg := range args {
		arg = top.ReplaceAllString(here.ReplaceAllString(arg, "${1}.${2}"), "${1}"+w.relative(w.checkout+"/")+"${2}")
		if info, err := os.Stat(arg); err == nil && filepath.IsAbs(arg) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			arg = filepath.Base(arg)
		}
		args[i] = hidden.Mask(arg)
	}
	return args
}

// pathPattern finds a folder's path in an argument, as in --out=PATH/a or -IPATH. Its groups are what stands on either side.
func pathPattern(folder string) *regexp.Regexp {
	return regexp.MustCompile(`(^|[\s=:,'"]|^-\w)` + regexp.QuoteMeta(folder) + `($|[/\s:,'"])`)
}

// line is a command for a shell at the top of the checkout. It leaves that shell there, ready for the next one.
func (w workplace) line(args []string) string {
	if w.folder == "." || len(args) == 0 {
		return shell.Line(args)
	}
	return "(" + shell.Line([]string{"cd", shell.Argument(w.folder)}) + " && " + shell.Line(args) + ")"
}

// repeat is the command that runs a case of a file again or, with no name, the whole file.
func (s *session) repeat(e *entry, name string, hints framework.Hints) string {
	w := workplaceIn(s.feed.worker.Job.Checkout)
	r := framework.Repetition{Args: w.portable(s.args), File: shell.Argument(w.relative(e.Path)), Case: name, Hints: hints}
	for _, file := range s.all {
		r.All = append(r.All, w.relative(file.Path))
	}
	return w.line(s.framework.Repeat(r))
}

// repeat is the command that runs some files again. There is none for tests that read the list which ptb writes.
func (c testCommand) repeat(checkout string, d jobfiles.Delivery) string {
	w := workplaceIn(checkout)
	args := w.portable(c.args)
	switch command := strings.Join(args, " "); {
	case strings.Contains(command, "PTB_FILES_PATH"):
		return ""
	case c.noAppend || strings.Contains(command, "PTB_FILES"):
		args = append([]string{"env", "PTB_FILES=" + d.Words()}, args...)
	}
	if !c.noAppend {
		args = append(args, w.portable(d.Arguments())...)
	}
	return w.line(args)
}
