package stages

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/job/worker"
)

var (
	saysQueue     = regexp.MustCompile(`\bptb\s+queue\b`)
	saysSplit     = regexp.MustCompile(`\bptb\s+split[\s\\]+-`)
	saysSelection = regexp.MustCompile(`\bptb\s+(queue|split)\s(.|\\\n)*-(glob|list)\b`)
	saysReading   = regexp.MustCompile(`\bptb\s+(verify|report)\b`)
	saysURL       = regexp.MustCompile(`\bptb\s(.|\\\n)*--url\b`)
	saysFiles     = regexp.MustCompile(`\$\{?PTB_FILES`)
	comment       = regexp.MustCompile(`(?m)^\s*#.*$`)
)

// role is what the driver does for a job's main script.
type role int

const (
	runsPlainly role = iota
	// loops is for split and rerun mode: the driver is the worker, and runs the script once a batch.
	loops
	// watches is for a script that calls ptb itself. The driver answers on the job's socket.
	watches
)

// plan is what the driver makes of a job's variables and script.
type plan struct {
	role role
	mode balance.Mode // if the driver loops
	// balanced says that the job names its tests, in a variable or in a flag.
	balanced bool
	// mustWork says that the job may be green only after a worker has done its part.
	// It holds for any job that plainly means to be balanced, as with a misspelt PTB_GLOB: run as it is, it might be green with no tests.
	mustWork bool
	// hasServer says that the job could call `ptb serve` if this driver can't answer it.
	hasServer bool

	mistakes error
	warnings []string
}

func variable(job *executor.Job, name string) string {
	value, _ := job.Variable(name)
	return strings.TrimSpace(value)
}

func selectsByVariable(job *executor.Job) bool {
	return variable(job, "PTB_GLOB")+variable(job, "PTB_LIST") != ""
}

func planFor(job *executor.Job) plan {
	says := scriptSays(job.Script)
	names, mode := job.VariableNames("PTB_"), balance.Mode(strings.ToLower(variable(job, "PTB_MODE")))
	callsWorker := says(saysQueue) || says(saysSplit)
	expectsFiles := callsWorker || says(saysFiles)

	p := plan{
		mode: mode, balanced: selectsByVariable(job) || says(saysSelection),
		hasServer: variable(job, "PTB_URL") != "" || says(saysURL), warnings: worker.UnknownVariables(names),
	}
	p.mustWork = p.balanced || slices.Contains(names, "PTB_FILES") || len(names) > 0 && expectsFiles
	switch {
	case mode == balance.Queue, mode == "" && callsWorker, mode == balance.Split && says(saysSplit):
		p.role = watches
	case p.mustWork:
		p.role = loops
	case says(saysReading):
		p.role = watches
	}
	if mode == "" {
		p.mode = balance.Split
	}
	if p.mustWork {
		p.mistakes = driverMistakes(job, p.mode)
	} else if expectsFiles {
		p.warnings = append(p.warnings, "the script expects files from ptb, but the job sets neither PTB_GLOB nor PTB_LIST, so it gets none")
	}
	return p
}

// scriptSays returns a test of whether a script has a match outside its comment lines.
func scriptSays(script []string) func(*regexp.Regexp) bool {
	text := comment.ReplaceAllString(strings.Join(script, "\n"), "")
	return func(words *regexp.Regexp) bool { return words.MatchString(text) }
}

// driverMistakes are those that a worker can't see.
func driverMistakes(job *executor.Job, mode balance.Mode) (mistakes error) {
	for _, name := range worker.JobGets {
		if _, set := job.Variable(name); set {
			mistakes = errors.Join(mistakes, fmt.Errorf("the job sets %s, which ptb provides; remove it from the job's and the project's variables", name))
		}
	}
	if !mode.Valid() {
		mistakes = errors.Join(mistakes, fmt.Errorf("PTB_MODE is %q; use split, queue or rerun", variable(job, "PTB_MODE")))
	}
	return mistakes
}
