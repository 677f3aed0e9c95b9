package balance

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Limits on a run.
const (
	MaxFiles = 500_000
	MaxName  = 2000 // bytes of a path or a group's name; Postgres can't index much more
	maxNodes = 10_000
)

// Mode says who loops over a node's batches.
type Mode string

// The modes.
const (
	Split Mode = "split" // nobody: the one batch is the node's whole share
	Queue Mode = "queue" // ptb queue, inside the script
	Rerun Mode = "rerun" // the driver, around the script
)

// Valid reports whether m is one of the modes.
func (m Mode) Valid() bool { return slices.Contains([]Mode{Split, Queue, Rerun}, m) }

// Attempt is one job: one try of one node of a run.
type Attempt struct {
	Project         int64
	Pipeline        int64
	PipelineCreated time.Time
	Group           string
	TimingsKey      string
	Job             int64
	Node, Nodes     int // Node counts from 1
	Mode            Mode
	Policy          policy.Policy
	Files           []policy.File // in bytewise order, each once
	Deadline        time.Time     // when its tests must have ended; zero for never
}

// Entry is an attempt that asks to join its run.
type Entry struct {
	Attempt
	// JobName keeps a job of another name from passing for a retry.
	JobName string
	// Worker is a random name for the process that runs the batches. It tells a
	// repeated call from a second process of the same job, which is refused.
	Worker string
	// OwnPlace says that the job chose its group or node, and didn't take them from its name.
	OwnPlace bool
	// Accounted says that a framework accounts for each file, which a node of the first release can't do.
	Accounted bool
	// Cut lets nodes put cases back. It needs Accounted and queue mode, and all nodes must agree on it.
	Cut bool
	// FailFast and ReplayFailed say that the attempt's steps will ask for these, which a node of the first release can't do.
	FailFast, ReplayFailed bool
	// Commit and Ref are those of the pipeline, if they are known.
	Commit, Ref string
	// ProjectPath and ProjectURL name the project in reports, if they are known.
	ProjectPath, ProjectURL string
	// Setup is the seconds that the job has run before it joins.
	Setup float64
	// Beats says that the attempt will send heartbeats.
	Beats bool
	// Dir is the folder that the files are relative to: "." for the top, or empty if it isn't known.
	Dir string
	// Digest, if set, stands for Files. Only the node that seeds the run has to send those.
	Digest []byte
}

// Digest is a fingerprint of the files' paths.
func Digest(files []policy.File) []byte {
	hash, line := sha256.New(), []byte{}
	for _, f := range files {
		line = append(append(line[:0], f.Path...), '\n')
		hash.Write(line)
	}
	return hash.Sum(nil)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > MaxName || !utf8.ValidString(name) || strings.Contains(name, "\x00") {
			return invalid("the name %.100q must be UTF-8 of at most %d bytes, with no NUL", name, MaxName)
		}
	}
	return nil
}

func (e Entry) validate() error {
	switch {
	case e.Nodes < 1 || e.Nodes > maxNodes:
		return invalid("a run has 1 to %d nodes, not %d", maxNodes, e.Nodes)
	case e.Node < 1 || e.Node > e.Nodes:
		return invalid("there is no node %d among %d nodes; they count from 1", e.Node, e.Nodes)
	case !e.Mode.Valid():
		return invalid("%.100q is no mode; use split, queue or rerun", e.Mode)
	case e.Cut && (!e.Accounted || e.Mode != Queue):
		return invalid("files can be cut only in queue mode, with a framework")
	case len(e.Files) > MaxFiles:
		return invalid("%d files are over the limit of %d for one group", len(e.Files), MaxFiles)
	}
	for i, f := range e.Files {
		switch err := checkNames(f.Path); {
		case err != nil:
			return err
		case f.Path == "" || strings.Contains(f.Path, "\n") || f.Size < 0:
			return invalid("the file %.100q needs a name of one line, and a size that isn't negative", f.Path)
		case i > 0 && f.Path <= e.Files[i-1].Path:
			return invalid("the files must be in bytewise order, each once, and %.100q isn't", f.Path)
		}
	}
	return checkNames(e.Group, e.TimingsKey, e.JobName, e.Worker, e.Dir, e.Commit, e.Ref, e.ProjectPath, e.ProjectURL)
}
