package frameworks

import (
	"encoding/xml"
	"fmt"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// element is any part of a JUnit report. The tests don't use ptb's own reader, which would share its mistakes.
type element struct {
	XMLName  xml.Name
	Class    string    `xml:"classname,attr"`
	Name     string    `xml:"name,attr"`
	Children []element `xml:",any"`
}

func (e element) cases() (all []element) {
	if e.XMLName.Local == "testcase" {
		return []element{e}
	}
	for _, child := range e.Children {
		all = append(all, child.cases()...)
	}
	return all
}

func (e element) has(tag string) bool {
	return slices.ContainsFunc(e.Children, func(child element) bool { return child.XMLName.Local == tag })
}

// outcome is that of a case.
func (e element) outcome() string {
	switch {
	case e.has("failure") || e.has("error"):
		return "failed"
	case e.has("skipped"):
		return "skipped"
	}
	return "passed"
}

// reported is the cases in the reports that find gives for the pattern.
func (a *attempt) reported(c call, pattern string) (cases []element) {
	for _, file := range a.find(pattern) {
		var report element
		if err := xml.Unmarshal([]byte(testsite.Read(a.site, file)), &report); err != nil {
			c.Fatalf("%s: %v", file, err)
		}
		cases = append(cases, report.cases()...)
	}
	return cases
}

func (s *scenario) junit(c call) error {
	want := map[string]*string{}
	for _, what := range []string{"files", "cases", "failed", "skipped"} {
		want[what] = c.flags.String(what, "", "")
	}
	pattern := append(c.parse(0, 1), "")[0]
	got := map[string]int{}
	for _, a := range s.pickedJobs(c) {
		cases := a.reported(c, pattern)
		if *want["cases"] == "seen" && len(cases) != len(a.seen()) {
			return fmt.Errorf("job %d reported %d cases, and saw %q", a.Job.ID, len(cases), a.seen())
		}
		got["files"] += len(a.find(pattern))
		got["cases"] += len(cases)
		for _, one := range cases {
			got[one.outcome()]++
		}
	}
	for what, number := range want {
		if got["files"] == 0 || *number != "" && *number != "seen" && got[what] != c.integer(*number) {
			return fmt.Errorf("the reports have %v", got)
		}
	}
	return nil
}
