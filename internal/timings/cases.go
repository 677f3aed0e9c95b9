package timings

import (
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/junit"
	"gitlab.com/ptb-ci/ptb/internal/sim"
)

// Cases collects the times of single cases. A case that is in several reports gets their mean.
type Cases struct {
	byFile map[string][]sim.Case
	seen   map[caseName]*sighting
}

type caseName struct{ file, class, name string }

type sighting struct {
	index   int // among its file's cases
	reports float64
}

// ByFile returns each file's cases, in the order in which they were first read.
func (c *Cases) ByFile() map[string][]sim.Case {
	if c == nil {
		return nil
	}
	return c.byFile
}

// add takes a report's cases. They are stretched to their file's time, which may include its set-up.
func (c *Cases) add(report junit.Report, cases []junit.Case) {
	if c == nil || report.Framework != "" { // of the frameworks that a report names, none is cut in a warm process
		return
	}
	if c.seen == nil {
		c.byFile, c.seen = map[string][]sim.Case{}, map[caseName]*sighting{}
	}
	var names []caseName
	seconds, totals := map[caseName]float64{}, map[string]float64{}
	for _, one := range cases { // cases of one name stay together, so they count as one
		name := caseName{one.File, one.Class, one.Name}
		if _, repeated := seconds[name]; !repeated {
			names = append(names, name)
		}
		seconds[name] += one.Seconds
		totals[one.File] += one.Seconds
	}
	for _, name := range names {
		if file, kept := report.Files[name.file]; kept && totals[name.file] > 0 {
			c.note(name, seconds[name]/totals[name.file]*file.Seconds)
		}
	}
}

func (c *Cases) note(name caseName, seconds float64) {
	s := c.seen[name]
	if s == nil {
		s = &sighting{index: len(c.byFile[name.file])}
		c.seen[name] = s
		c.byFile[name.file] = append(c.byFile[name.file], sim.Case{Name: strings.TrimSpace(name.class + " " + name.name)})
	}
	s.reports++
	mean := &c.byFile[name.file][s.index].Seconds
	*mean += (seconds - *mean) / s.reports
}
