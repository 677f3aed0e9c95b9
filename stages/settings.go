package stages

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
)

var (
	jobSets = []string{
		"PTB_GLOB", "PTB_EXCLUDE", "PTB_LIST", "PTB_DIR", "PTB_MODE", "PTB_POLICY", "PTB_TIMINGS_KEY",
		"PTB_REPORTS", "PTB_ON_ERROR", "PTB_INTERRUPTIBLE", "PTB_AUTO_CANCEL",
	}
	jobGets = []string{"PTB_FILES", "PTB_FILES_PATH", "PTB_BATCH", "PTB_SOCKET"}

	saysQueue = regexp.MustCompile(`\bptb\s+queue\b`)
	saysFiles = regexp.MustCompile(`\$\{?PTB_FILES`)
	comment   = regexp.MustCompile(`(?m)^\s*#.*$`)
)

// settings are a balanced job's PTB_ variables.
type settings struct {
	selection  jobfiles.Selection
	dir        string
	mode       balance.Mode
	policy     policy.Policy
	timingsKey string
	reports    []string
	runAll     bool
}

func variable(job *executor.Job, name string) string {
	value, _ := job.Variable(name)
	return strings.TrimSpace(value)
}

func balanced(job *executor.Job) bool {
	return variable(job, "PTB_GLOB")+variable(job, "PTB_LIST") != ""
}

func scriptSays(job *executor.Job, words *regexp.Regexp) bool {
	return words.MatchString(comment.ReplaceAllString(strings.Join(job.Script, "\n"), ""))
}

func expectsFiles(job *executor.Job) bool {
	return scriptSays(job, saysFiles) || scriptSays(job, saysQueue)
}

// needsSettings is also true of a job that plainly meant to be balanced, as with
// an empty or misspelt PTB_GLOB: run as it is, it might be green with no tests.
func needsSettings(job *executor.Job) bool {
	names := job.VariableNames("PTB_")
	return balanced(job) || slices.Contains(names, "PTB_FILES") || len(names) > 0 && expectsFiles(job)
}

func variableWarnings(job *executor.Job) (warnings []string) {
	names := job.VariableNames("PTB_")
	for _, name := range names {
		if !slices.Contains(jobSets, name) && !slices.Contains(jobGets, name) {
			warnings = append(warnings, fmt.Sprintf("%s isn't a variable that a job can set, and is ignored; those are %s", name, strings.Join(jobSets, ", ")))
		}
	}
	if len(names) == 0 && expectsFiles(job) {
		warnings = append(warnings, "the script expects files from ptb, but the job sets neither PTB_GLOB nor PTB_LIST, so it gets none")
	}
	return warnings
}

// readSettings lists all mistakes at once.
func readSettings(job *executor.Job, usual policy.Policy) (s settings, err error) {
	var mistakes []error
	wrong := func(format string, args ...any) { mistakes = append(mistakes, fmt.Errorf(format, args...)) }
	for _, name := range jobGets {
		if _, set := job.Variable(name); set {
			wrong("the job sets %s, which ptb provides; remove it from the job's and the project's variables", name)
		}
	}
	s.selection, err = jobfiles.NewSelection(variable(job, "PTB_GLOB"), variable(job, "PTB_EXCLUDE"), variable(job, "PTB_LIST"))
	mistakes = append(mistakes, err)

	checkout, _ := job.Checkout()
	if s.dir = strings.TrimPrefix(path.Clean(variable(job, "PTB_DIR"))+"/", checkout+"/"); s.dir != "" && !filepath.IsLocal(s.dir) {
		wrong("PTB_DIR is %q, which is outside the checkout; give its path from the top of the repository", variable(job, "PTB_DIR"))
	}
	s.dir = path.Clean(s.dir)

	switch s.mode = balance.Mode(strings.ToLower(variable(job, "PTB_MODE"))); {
	case s.mode == "" && scriptSays(job, saysQueue):
		s.mode = balance.Queue
	case s.mode == "":
		s.mode = balance.Split
	case !slices.Contains([]balance.Mode{balance.Split, balance.Queue, balance.Rerun}, s.mode):
		wrong("PTB_MODE is %q; use split, queue or rerun", variable(job, "PTB_MODE"))
	}
	if s.policy = usual; variable(job, "PTB_POLICY") != "" {
		if s.policy, err = policy.Parse(variable(job, "PTB_POLICY")); err != nil {
			wrong("PTB_POLICY: %w", err)
		}
	}
	onError := strings.ToLower(variable(job, "PTB_ON_ERROR"))
	if s.runAll = onError == "run-all"; !s.runAll && onError != "fail" && onError != "" {
		wrong("PTB_ON_ERROR is %q; use fail or run-all", variable(job, "PTB_ON_ERROR"))
	}
	if s.timingsKey = cmp.Or(variable(job, "PTB_TIMINGS_KEY"), job.Group); len(s.timingsKey) > jobfiles.MaxName {
		wrong("PTB_TIMINGS_KEY is over the limit of %d bytes; shorten it", jobfiles.MaxName)
	}
	s.reports = strings.Fields(variable(job, "PTB_REPORTS"))
	return s, errors.Join(mistakes...)
}

// declaredReports expands the job's variables in its artifacts' paths, as the runner does.
func declaredReports(job *executor.Job) (patterns []string) {
	for _, pattern := range job.Reports {
		patterns = append(patterns, os.Expand(pattern, func(name string) string { return variable(job, name) }))
	}
	return patterns
}

// deadline is when the job's tests should have ended. A tenth of the time is left for after_script and uploads.
func deadline(job *executor.Job) (at time.Time) {
	if job.Timeout > 0 {
		at = job.Started.Add(job.Timeout * 9 / 10)
	}
	if limit, err := time.ParseDuration(variable(job, "RUNNER_SCRIPT_TIMEOUT")); err == nil && limit > 0 {
		if own := time.Now().Add(limit * 9 / 10); at.IsZero() || own.Before(at) {
			at = own
		}
	}
	return at
}
