package junit

import (
	"cmp"
	"encoding/xml"
	"io"
	"strconv"
	"strings"
)

// Timing is what a report says of one file.
type Timing struct {
	Seconds float64
	Failed  bool
}

// Namer turns a report's names into files. It returns "" for a name that it doesn't know.
type Namer interface {
	Path(name string) string
	Class(name string) string
}

// Report is the outcome of reading.
type Report struct {
	Files map[string]Timing
	Cases int
	// Foreign is a sample of a name that looks like a file's, and matched none.
	Foreign string
}

// suite is an open <testsuite>.
type suite struct {
	file, name string
	seconds    float64
	cases      map[string]Timing // by file; "" holds those that matched none
}

// Read sums a report's cases by file. Where a suite is one file, the larger of
// its time and its cases' sum counts, since set-up shows only in the former.
func Read(r io.Reader, namer Namer) (Report, error) {
	var (
		report  Report
		open    = []suite{{cases: map[string]Timing{}}}
		current string // the file of the open <testcase>
		inCase  bool
	)
	err := walk(r, func(token xml.Token) error {
		top := &open[len(open)-1]
		switch t := token.(type) {
		case xml.StartElement:
			switch t.Name.Local {
			case "testsuite":
				file := cmp.Or(attr(t, "file"), attr(t, "filepath"), top.file)
				open = append(open, suite{file, attr(t, "name"), seconds(t), map[string]Timing{}})
			case "testcase":
				current, inCase = report.fileOf(t, *top, namer), true
				add(top.cases, current, Timing{Seconds: seconds(t)})
				report.Cases++
			case "failure", "error":
				if inCase {
					add(top.cases, current, Timing{Failed: true})
				}
			}
		case xml.EndElement:
			switch t.Name.Local {
			case "testcase":
				inCase = false
			case "testsuite":
				for file, timing := range top.cases {
					if len(top.cases) == 1 {
						timing.Seconds = max(timing.Seconds, top.seconds)
					}
					add(open[len(open)-2].cases, file, timing)
				}
				open = open[:len(open)-1]
			}
		}
		return nil
	})
	report.Files = open[0].cases
	delete(report.Files, "")
	return report, err
}

// fileOf tries the case's path or its suite's, and then the names that may stand
// for one: a test that was inherited has its base class's path, but its own class.
func (r *Report) fileOf(testcase xml.StartElement, s suite, namer Namer) string {
	file, class := cmp.Or(attr(testcase, "file"), s.file), attr(testcase, "classname")
	if file != "" {
		if found := namer.Path(file); found != "" {
			return found
		}
	}
	// pytest takes a bracket in a path for the start of a test's parameters, and leaves the path in the name.
	if path, _, found := strings.Cut(attr(testcase, "name"), "::"); found && class == "" {
		class = path
	}
	for _, name := range []string{class, s.name} {
		if name != "" && (file == "" || looksLikeFile(name)) {
			if found := namer.Class(name); found != "" {
				return found
			}
		}
	}
	if file == "" && looksLikeFile(class) {
		file = class
	}
	r.Foreign = cmp.Or(r.Foreign, file)
	return ""
}

func looksLikeFile(name string) bool {
	return strings.ContainsAny(name, `./\`) && !strings.Contains(name, " ")
}

func add(files map[string]Timing, file string, t Timing) {
	files[file] = Timing{files[file].Seconds + t.Seconds, files[file].Failed || t.Failed}
}

// Add sums another report into r.
func (r *Report) Add(other Report) {
	if r.Files == nil {
		r.Files = map[string]Timing{}
	}
	for file, timing := range other.Files {
		add(r.Files, file, timing)
	}
	r.Cases, r.Foreign = r.Cases+other.Cases, cmp.Or(r.Foreign, other.Foreign)
}

func attr(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// seconds reads a time, which Surefire may write as 1,234.5 and other locales as 1,5.
func seconds(element xml.StartElement) float64 {
	text, comma := strings.TrimSpace(attr(element, "time")), "."
	if strings.Contains(text, ".") {
		comma = ""
	}
	value, err := strconv.ParseFloat(strings.ReplaceAll(text, ",", comma), 64)
	if err == nil && value > 0 && value <= MaxSeconds {
		return value
	}
	return 0
}
