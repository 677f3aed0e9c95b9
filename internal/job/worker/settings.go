package worker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
)

var (
	// jobSets are the variables that a job may set, with those that only the driver reads.
	jobSets = []string{
		"PTB_GLOB", "PTB_EXCLUDE", "PTB_LIST", "PTB_DIR", "PTB_ALLOW_EMPTY", "PTB_FRAMEWORK", "PTB_GROUP", "PTB_NODE", "PTB_MODE", "PTB_POLICY",
		"PTB_TIMINGS_KEY", "PTB_REPORTS", "PTB_ON_ERROR", "PTB_ACCEPT_EXIT_CODE", "PTB_NO_APPEND",
		"PTB_CUT", "PTB_KEEP_WHOLE", "PTB_RETRY_TESTS", "PTB_REPLAY", "PTB_FAIL_FAST", "PTB_ANNOTATIONS",
		"PTB_URL", "PTB_ID_TOKEN", "PTB_SERVER_RETRY", "PTB_INTERRUPTIBLE", "PTB_AUTO_CANCEL",
	}
	// JobGets are the variables that ptb provides.
	JobGets = []string{"PTB_FILES", "PTB_FILES_PATH", "PTB_BATCH", api.SocketVariable}
)

// UnknownVariables has a warning for each name that starts with PTB_ and means nothing in a job.
func UnknownVariables(names []string) (warnings []string) {
	for _, name := range names {
		if strings.HasPrefix(name, "PTB_") && !slices.Contains(jobSets, name) && !slices.Contains(JobGets, name) {
			warnings = append(warnings, fmt.Sprintf("%s isn't a variable that a job can set, and is ignored; those are %s", name, strings.Join(jobSets, ", ")))
		}
	}
	return warnings
}

// Variables looks up a job's variable, or the flag that stands for it. One that isn't set is empty.
type Variables func(name string) string

func (v Variables) text(name string) string { return strings.TrimSpace(v(name)) }

func (v Variables) number(name string) int {
	n, _ := strconv.Atoi(v.text(name))
	return n
}

func (v Variables) flag(name string) (bool, error) {
	if v.text(name) == "" {
		return false, nil
	}
	on, err := strconv.ParseBool(strings.ToLower(v.text(name)))
	if err != nil {
		return false, fmt.Errorf("%s is %q; use true or false", name, v.text(name))
	}
	return on, nil
}

// Settings say which files a job wants, and how it shares them.
type Settings struct {
	Selection  jobfiles.Selection
	Dir        string      // relative to the checkout
	Place      api.Place   // as the job's name gives it, unless the job has chosen another
	Policy     *api.Policy // nil for the admin's
	TimingsKey string
	Reports    []string
	RunAll     bool   // if the coordinator is away
	Server     string // PTB_URL
	JobID      string
	Recovery
	// WholeInMatrix says that the job is one of a matrix, and shares its files with no other.
	WholeInMatrix bool
}

// ReadSettings lists all mistakes at once.
func ReadSettings(v Variables, job api.Job) (s Settings, err error) {
	var selectionErr, emptyErr, dirErr, placeErr error
	s.Selection, selectionErr = jobfiles.NewSelection(v("PTB_GLOB"), v("PTB_EXCLUDE"), v("PTB_LIST"))
	s.Selection.AllowEmpty, emptyErr = v.flag("PTB_ALLOW_EMPTY")
	s.Dir, dirErr = readDir(v.text("PTB_DIR"), job.Checkout)
	s.Place, placeErr = readPlace(v.text("PTB_GROUP"), v.text("PTB_NODE"), job.Place)
	s.WholeInMatrix = job.InMatrix && v.text("PTB_NODE") == ""
	s.Reports, s.TimingsKey = strings.Fields(v("PTB_REPORTS")), v.text("PTB_TIMINGS_KEY")
	s.Server, s.JobID = v.text("PTB_URL"), v.text("CI_JOB_ID")
	if file := v.text("PTB_ANNOTATIONS"); path.IsAbs(file) {
		s.Selection.Annotations = path.Clean(file)
	} else if file != "" {
		s.Selection.Annotations = path.Join(job.Checkout, file)
	}

	var recoveryErr error
	s.Recovery, recoveryErr = readRecovery(v)

	mistakes := []error{selectionErr, emptyErr, dirErr, placeErr, recoveryErr}
	if text := v.text("PTB_POLICY"); text != "" {
		s.Policy = new(api.Policy)
		if err := s.Policy.UnmarshalText([]byte(text)); err != nil {
			mistakes = append(mistakes, fmt.Errorf("PTB_POLICY: %w", err))
		}
	}
	onError := strings.ToLower(v.text("PTB_ON_ERROR"))
	s.RunAll = onError == "run-all"
	if !s.RunAll && onError != "fail" && onError != "" {
		mistakes = append(mistakes, fmt.Errorf("PTB_ON_ERROR is %q; use fail or run-all", v.text("PTB_ON_ERROR")))
	}
	for _, name := range []string{"PTB_TIMINGS_KEY", "PTB_GROUP"} {
		if len(v.text(name)) > balance.MaxName {
			mistakes = append(mistakes, fmt.Errorf("%s is over the limit of %d bytes; shorten it", name, balance.MaxName))
		}
	}
	return s, errors.Join(mistakes...)
}

// maxRetries is the most that --retry-tests takes.
const maxRetries = 10

// Recovery is what a job does about failures.
type Recovery struct {
	RetryTests   int // how many more times a failed case may run
	FailFast     int // the run's failures at which the node stops; 0 for never
	ReplayFailed bool
	Commit, Ref  string // tell which failures belong together
}

func readRecovery(v Variables) (r Recovery, err error) {
	count := func(name, flag string, most int) int {
		n, notNumber := strconv.Atoi(cmp.Or(v.text(name), "0"))
		if notNumber != nil || n < 0 || n > most {
			err = errors.Join(err, fmt.Errorf("%s (%s) is %q; give a whole number up to %d, or 0 to turn it off", flag, name, v.text(name), most))
		}
		return n
	}
	r.RetryTests, r.FailFast = count("PTB_RETRY_TESTS", "--retry-tests", maxRetries), count("PTB_FAIL_FAST", "--fail-fast", balance.MaxFiles)
	replay := strings.ToLower(v.text("PTB_REPLAY"))
	if r.ReplayFailed = replay == "failed"; !r.ReplayFailed && replay != "all" && replay != "" {
		err = errors.Join(err, fmt.Errorf("--replay (PTB_REPLAY) is %q; use all or failed", v.text("PTB_REPLAY")))
	}
	if r.RetryTests > 0 && v.text("PTB_FRAMEWORK") == "" {
		err = errors.Join(err, errors.New("--retry-tests (PTB_RETRY_TESTS) needs --framework, which tells ptb the cases that failed"))
	}
	r.Commit, r.Ref = v.text("CI_COMMIT_SHA"), v.text("CI_COMMIT_REF_NAME")
	return r, err
}

// Cutting says which files a node may divide.
type Cutting struct {
	Cut       bool
	KeepWhole jobfiles.Patterns
}

// readCutting is apart from ReadSettings, since only a worker with a framework can cut.
func readCutting(v Variables, f framework.Framework, mode balance.Mode) (c Cutting, err error) {
	c.Cut, err = v.flag("PTB_CUT")
	switch {
	case err != nil, !c.Cut:
		return c, err
	case f == nil || !f.Describe().Cuts:
		return c, errors.New("--cut (PTB_CUT) needs --framework pytest, rspec, minitest or playwright")
	case mode != balance.Queue:
		return c, errors.New("--cut (PTB_CUT) needs `ptb queue`, since a node puts cases back in the queue")
	}
	c.KeepWhole, err = jobfiles.NewPatterns("PTB_KEEP_WHOLE", v("PTB_KEEP_WHOLE"))
	return c, err
}

func readDir(given, checkout string) (string, error) {
	dir := path.Clean(strings.TrimPrefix(path.Clean(given)+"/", checkout+"/"))
	if !filepath.IsLocal(dir) {
		return "", fmt.Errorf("PTB_DIR is %q, which is outside the checkout; give its path from the top of the repository", given)
	}
	return dir, nil
}

func readPlace(group, node string, place api.Place) (api.Place, error) {
	if group != "" {
		place.Group = group
	}
	if node == "" {
		return place, nil
	}
	index, count, _ := strings.Cut(node, "/")
	place.Node, _ = strconv.Atoi(strings.TrimSpace(index))
	place.Nodes, _ = strconv.Atoi(strings.TrimSpace(count))
	switch {
	case place.Node < 1 || place.Node > place.Nodes || place.Nodes > api.MaxNodes:
		return place, fmt.Errorf("--node (PTB_NODE) is %q; write it like 2/4, counting from 1, with at most %d nodes", node, api.MaxNodes)
	case group == "":
		return place, errors.New(`--node (PTB_NODE) needs --group (PTB_GROUP), to name the jobs that share the files, as in --group "e2e $BROWSER" --node $SHARD/3`)
	}
	return place, nil
}
