package worker

import (
	"cmp"
	"fmt"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/junit"
)

// mostRepeated is how many files a command in the summary names.
const mostRepeated = 5

// titleOf names a case, with its file unless the case's own name has that.
func titleOf(file, name string) string {
	if strings.HasPrefix(name, file) || strings.Contains(name, "/"+file) {
		return name
	}
	return strings.Trim(file+": "+name, ": ")
}

// summarize adds what the framework has said of the batch to the node's summary.
func (s *session) summarize() {
	summary := s.feed.worker.Summary
	for _, e := range s.account.entries {
		switch {
		case e.ignored:
			summary.unfinished--
		case e.closed && len(e.stoppedCases()) == 0:
			summary.ran(e.Name)
		}
		for _, name := range e.order {
			s.summarizeCase(summary, e, name)
		}
		if e.broken {
			summary.failed.add(mostFailed, func() finding {
				return finding{what: e.Name + ", as a whole", repeat: s.repeat(e, "", framework.Hints{})}
			})
		}
	}
}

func (s *session) summarizeCase(summary *Summary, e *entry, name string) {
	c := e.cases[name]
	summary.cases += c.times
	switch {
	case c.outcome == framework.Skipped:
		summary.skipped += c.times
	case c.outcome == framework.Failed:
		summary.failedCases++
		summary.failed.add(mostFailed, func() finding { return finding{what: titleOf(e.Name, name), repeat: s.repeat(e, name, c.hints)} })
	case c.flaky():
		summary.flaky.add(mostFlaky, func() finding {
			return finding{fmt.Sprintf("%s failed, and then passed in retry %d", titleOf(e.Name, name), c.passedIn), c.message, s.repeat(e, name, c.hints)}
		})
	}
}

// summarize adds a run of a command that has no adapter to the node's summary. The report is empty if the job writes none.
func (l *loop) summarize(part jobfiles.Delivery, code int, report junit.Report) {
	s := l.summary
	s.ran(part.Files...)
	s.cases, s.skipped, s.failedCases = s.cases+report.Cases, s.skipped+report.Skipped, s.failedCases+len(report.Failed)
	for _, c := range report.Failed {
		s.failed.add(mostFailed, func() finding {
			files := part.Files
			if c.File != "" {
				files = []string{c.File}
			}
			return finding{what: cmp.Or(titleOf(cmp.Or(c.File, c.Class), c.Name), "a case without a name"), repeat: l.repeat(part, files)}
		})
	}
	if code != 0 && len(report.Failed) == 0 {
		s.failed.add(mostFailed, func() finding {
			return finding{what: fmt.Sprintf("batch %d, with exit code %d: %s", part.Batch, code, human.Some(part.Files)), repeat: l.repeat(part, part.Files)}
		})
	}
}

// repeat is empty under the driver, where the tests are the job's whole script.
func (l *loop) repeat(part jobfiles.Delivery, files []string) string {
	command, isCommand := l.tests.(testCommand)
	if !isCommand || len(files) > mostRepeated {
		return ""
	}
	part.Files = files
	return command.repeat(l.reports.Root, part)
}

// Count adds an ended batch of a `ptb queue` of the first release, which tells its driver of no cases.
func (s *Summary) Count(b *Batch, code int) {
	(&loop{summary: s}).summarize(b.Delivery, code, junit.Report{})
}
