package worker

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
)

var (
	// jobSets are the variables that a job may set, with those that only the driver reads.
	jobSets = []string{
		"PTB_GLOB", "PTB_EXCLUDE", "PTB_LIST", "PTB_DIR", "PTB_ALLOW_EMPTY", "PTB_FRAMEWORK", "PTB_GROUP", "PTB_NODE", "PTB_MODE", "PTB_POLICY",
		"PTB_TIMINGS_KEY", "PTB_REPORTS", "PTB_ON_ERROR", "PTB_ACCEPT_EXIT_CODE", "PTB_NO_APPEND",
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
	RunAll     bool // if the coordinator is away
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

	mistakes := []error{selectionErr, emptyErr, dirErr, placeErr}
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
