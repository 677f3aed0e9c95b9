package slot

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/secrets"
	"gitlab.com/ptb-ci/ptb/internal/job/shell"
	"gitlab.com/ptb-ci/ptb/internal/job/summary"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// Framework is a Suite whose framework accounts for each file.
type Framework struct {
	framework.Framework
	Args []string // the job's command
	// UsualGlob says that the job named no files, and so expects all that a plain run would have.
	UsualGlob bool
}

// launcher is what all processes of a node's framework have in common.
type launcher struct {
	Framework
	all       []framework.File
	label     string
	seed      uint32 // as in framework.Setup
	keepWhole jobfiles.Patterns
	suspects  map[run.Case]bool
	secrets   secrets.Values
}

func (f Framework) open(n *Node) func(*feed) runner {
	l := &launcher{
		Framework: f,
		all:       filesOf(n.Checkout, n.Listing.Paths()),
		label:     fmt.Sprintf("%.3x-%d", sha256.Sum256([]byte(n.Place.Group)), n.Place.Node),
		keepWhole: jobfiles.NewPatterns(n.KeepWhole),
		suspects:  map[run.Case]bool{},
		secrets:   secrets.Find(os.Environ()),
	}
	if n.Cut || n.RetryTests > 0 || n.ReplayFailed {
		l.seed = 1 + uint32(n.Job.PipelineCreated.Unix()%1e9)
	}
	for _, pattern := range l.keepWhole.Unused(n.Listing.Paths()) {
		if n.Cut {
			n.Log.Warn("the pattern %q of --keep-whole matches no test file; give the path from the current folder", pattern)
		}
	}
	for _, suspect := range n.Admission.Suspects {
		l.suspects[suspect] = true
	}
	return func(feed *feed) runner { return &accounted{Node: n, suite: l, feed: feed} }
}

func filesOf(checkout jobfiles.Checkout, names []string) []framework.File {
	files := make([]framework.File, len(names))
	for i, name := range names {
		files[i] = framework.File{Name: name, Path: filepath.Join(checkout.Root, checkout.Dir, name)}
		if _, err := os.Lstat(files[i].Path); err != nil || filepath.IsAbs(name) {
			files[i].Path = name
		}
	}
	return files
}

// repeat is the command that runs a case of a file again or, if the case has no name, the whole file.
func (l *launcher) repeat(checkout string, file framework.File, c run.CaseResult) string {
	w := summary.WorkplaceIn(checkout)
	r := framework.Repetition{Args: w.Portable(l.Args), File: shell.Argument(w.Relative(file.Path)), Case: c.Name, Hints: c.Hints}
	for _, file := range l.all {
		r.All = append(r.All, w.Relative(file.Path))
	}
	return w.Line(l.Repeat(r))
}

// missed takes a file that the framework selects and the run lacks, and returns its name unless that is as it should be:
// the job may have excluded it, or have chosen other files, as when two calls share a suite.
func (l *launcher) missed(n *Node, path string) (name string, isMissed bool) {
	folder := filepath.Join(n.Checkout.Root, n.Checkout.Dir)
	name, err := filepath.Rel(jobfiles.RealPath(folder), path)
	if lexical, _ := filepath.Rel(folder, path); filepath.IsLocal(lexical) || err != nil {
		name = lexical
	}
	return name, !n.Selection.Excludes(name) && (l.UsualGlob || n.Selection.Matches(name))
}
