package worker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
)

// These keep a summary short enough to be read.
const (
	mostFailed, mostFlaky     = 10, 5
	messageLines, longestLine = 6, 300
)

// Summary is the last lines of a node's log. It says nothing unless the node has begun its work.
type Summary struct {
	node  string // such as "node 2 of 4 of rspec"
	began time.Time
	idle  string // why the node would have no batch
	page  page

	batches    int
	files      map[string]bool // that have run
	unfinished int             // files of the batch in hand

	cases, skipped int
	uncounted      bool // some cases may be in no report
	failed, flaky  findings
	failedCases    int // failed also has files and batches
}

// finding is something that has failed.
type finding struct {
	what    string
	message string
	repeat  string // a command, if there is one
}

// findings keeps the first few.
type findings struct {
	first []finding
	count int
}

// add calls describe only for one that will be shown.
func (f *findings) add(most int, describe func() finding) {
	if f.count++; f.count <= most {
		f.first = append(f.first, describe())
	}
}

func (s *Summary) begin(node string) {
	s.node, s.began, s.files = node, time.Now(), map[string]bool{}
	s.idle = "the other nodes have all the files, so the tests are skipped here"
}

// Took notes a new batch.
func (s *Summary) Took(files []string) { s.batches, s.unfinished = s.batches+1, len(files) }

// ran notes files of that batch that have ended.
func (s *Summary) ran(files ...string) {
	for _, file := range files {
		s.files[file] = true
	}
	s.unfinished -= len(files)
}

// Say writes the node's error, if it has one, and then the summary. It returns that error, marked as said.
func (s *Summary) Say(log joblog.Log, outcome Outcome, err error) error {
	if s.node == "" {
		return err
	}
	if err != nil {
		log.Say("%v", err)
		err = joblog.Said{Reason: err}
	}
	if s.batches > 0 || outcome != Passed {
		log.Say("%s %s after %s: %s", s.node, outcome, human.Seconds(since(s.began)), s.counts())
	} else if s.idle != "" {
		log.Say("nothing to run: %s", s.idle)
	}
	s.failed.say(log, "failed")
	s.flaky.say(log, "flaky")
	if s.page.lacksServer {
		log.Say("for a page of this run, call `ptb report --html FILE` in a later job")
	}
	s.page.say(log)
	return err
}

// Outcome is how a node has ended.
type Outcome string

// The outcomes, as the summary words them.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Stopped Outcome = "was stopped"
)

// OutcomeOf takes the context and the results of a node's work.
func OutcomeOf(ctx context.Context, code int, err error) Outcome {
	switch {
	case code == 0 && err == nil:
		return Passed
	case ctx.Err() != nil:
		return Stopped
	}
	return Failed
}

func (s *Summary) counts() string {
	text := "it ran " + human.Count(len(s.files), "file")
	switch {
	case s.cases > 0 && s.uncounted:
		text += " and at least " + human.Count(s.cases, "case")
	case s.cases > 0:
		text += " and " + human.Count(s.cases, "case")
	}
	var parts []string
	for i, count := range []int{s.failedCases, s.flaky.count, s.skipped} {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", []string{"failed", "flaky", "skipped"}[i]))
		}
	}
	if len(parts) > 0 {
		text += " (" + strings.Join(parts, ", ") + ")"
	}
	if s.unfinished > 0 {
		text += ", and left " + human.Count(s.unfinished, "file") + " unfinished"
	}
	return text
}

func (f findings) say(log joblog.Log, label string) {
	for _, one := range f.first {
		log.Say("%s: %s", label, human.Text(one.what))
		for _, line := range excerpt(one.message) {
			log.Say("  %s", line)
		}
		if one.repeat != "" {
			log.Say("  repeat: %s", one.repeat)
		}
	}
	if more := f.count - len(f.first); more > 0 {
		log.Say("%s: %d more, which the output above shows", label, more)
	}
}

// excerpt keeps the first and the last lines of a message, since frameworks put the cause at one end and its place at the other.
func excerpt(message string) (lines []string) {
	for line := range strings.Lines(message) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" {
			lines = append(lines, fmt.Sprintf("%.*s", longestLine, strings.ReplaceAll(line, "\t", "  ")))
		}
	}
	if len(lines) > messageLines+1 {
		lines = slices.Replace(lines, messageLines/2, len(lines)-messageLines/2, "...")
	}
	return lines
}
