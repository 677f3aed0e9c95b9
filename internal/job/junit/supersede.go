package junit

import (
	"encoding/xml"
	"io"
	"slices"
	"strconv"
)

// Retry is the cases that a later report has run again, which are to take the place of their earlier results.
type Retry struct {
	cases map[caseKey][]wholeCase
	order []caseKey
}

// caseKey tells a report's cases apart, as far as the report allows.
type caseKey struct{ class, name, file string }

// wholeCase is a <testcase> with all that it holds.
type wholeCase struct {
	key     caseKey
	outcome string // the name of the attribute that counts it in its suite, or empty if it passed
	tokens  []xml.Token
}

var countedAs = map[string]string{"failure": "failures", "error": "errors", "skipped": "skipped"}

// walkCases is walk, except that each <testcase> for which whole is true comes to onCase in one piece.
func walkCases(r io.Reader, whole func(caseKey) bool, onCase func(wholeCase) error, onToken func(xml.Token) error) error {
	var open *wholeCase
	var depth int
	_, err := walk(r, func(token xml.Token) error {
		start, starts := token.(xml.StartElement)
		if open == nil && starts && start.Name.Local == "testcase" {
			if key := (caseKey{attribute(start, "classname"), attribute(start, "name"), attribute(start, "file")}); whole(key) {
				open = &wholeCase{key: key}
			}
		}
		if open == nil {
			return onToken(token)
		}
		open.tokens = append(open.tokens, xml.CopyToken(token))
		if _, ends := token.(xml.EndElement); ends {
			depth--
		} else if starts {
			depth++
		}
		if starts && depth == 2 && (open.outcome == "" || open.outcome == "skipped") && countedAs[start.Name.Local] != "" {
			open.outcome = countedAs[start.Name.Local]
		}
		if depth > 0 {
			return nil
		}
		ended := *open
		open = nil
		return onCase(ended)
	})
	return err
}

func attribute(element xml.StartElement, name string) string {
	if i := slices.IndexFunc(element.Attr, func(a xml.Attr) bool { return a.Name.Local == name }); i >= 0 {
		return element.Attr[i].Value
	}
	return ""
}

func ignore(xml.Token) error { return nil }

// ReadRetry leaves out skipped cases, since some frameworks report all that a filter left out as skipped.
func ReadRetry(r io.Reader) (Retry, error) {
	retry := Retry{cases: map[caseKey][]wholeCase{}}
	err := walkCases(r, func(caseKey) bool { return true }, func(c wholeCase) error {
		if c.outcome != "skipped" {
			if retry.cases[c.key] == nil {
				retry.order = append(retry.order, c.key)
			}
			retry.cases[c.key] = append(retry.cases[c.key], c)
		}
		return nil
	}, ignore)
	return retry, err
}

// Amendment says how an earlier report is to change. Elements are numbered in the order in which they start.
type Amendment struct {
	retry    Retry
	replaced map[int][]wholeCase    // by the number among the cases that were run again
	counts   map[int]map[string]int // what to add to each suite's attributes
	added    []wholeCase            // that the earlier report lacks
}

// Plan reads the earlier report. A case's failed entries all go. Where cases share a name, as many more go as the retry has more.
func (r Retry) Plan(earlier io.Reader) (Amendment, error) {
	type place struct {
		number  int
		outcome string
		suites  []int
	}
	places, cases, suites := map[caseKey][]place{}, 0, 0
	var open []int
	err := walkCases(earlier, r.has, func(c wholeCase) error {
		places[c.key], cases = append(places[c.key], place{cases, c.outcome, slices.Clone(open)}), cases+1
		return nil
	}, func(token xml.Token) error {
		if start, ok := token.(xml.StartElement); ok && isSuite(start.Name) {
			open, suites = append(open, suites), suites+1
		} else if end, ok := token.(xml.EndElement); ok && isSuite(end.Name) {
			open = open[:len(open)-1]
		}
		return nil
	})

	a := Amendment{retry: r, replaced: map[int][]wholeCase{}, counts: map[int]map[string]int{}}
	count := func(suites []int, outcome string, by int) {
		for _, suite := range suites {
			if a.counts[suite] == nil {
				a.counts[suite] = map[string]int{}
			}
			a.counts[suite]["tests"] += by
			a.counts[suite][outcome] += by
		}
	}
	rank := map[string]int{"skipped": 1, "": 2} // failed entries come first
	for _, key := range r.order {
		old, later := places[key], r.cases[key]
		if len(old) == 0 {
			a.added = append(a.added, later...)
			continue
		}
		slices.SortStableFunc(old, func(a, b place) int { return rank[a.outcome] - rank[b.outcome] })
		for i, p := range old {
			if i < len(later) || rank[p.outcome] == 0 {
				a.replaced[p.number] = nil
				count(p.suites, p.outcome, -1)
			}
		}
		a.replaced[old[0].number] = later
		for _, c := range later {
			count(old[0].suites, c.outcome, 1)
		}
	}
	return a, err
}

func (r Retry) has(key caseKey) bool { return r.cases[key] != nil }

// Apply reads the earlier report a second time, and writes it with each case's last result.
func (a Amendment) Apply(earlier io.Reader, w io.Writer) error {
	m, cases, suites := NewMerger(w), 0, 0
	write := func(all ...wholeCase) error {
		for _, c := range all {
			for _, token := range c.tokens {
				if err := m.copyToken(token); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := walkCases(earlier, a.retry.has, func(c wholeCase) error {
		later, replaced := a.replaced[cases]
		if cases++; replaced {
			return write(later...)
		}
		return write(c)
	}, func(token xml.Token) error {
		if start, ok := token.(xml.StartElement); ok && isSuite(start.Name) {
			recount(start.Attr, a.counts[suites])
			suites++
		}
		return m.copyToken(token)
	})
	if err == nil && len(a.added) > 0 {
		suite := xml.StartElement{Name: xml.Name{Local: "testsuite"}, Attr: []xml.Attr{{Name: xml.Name{Local: "name"}, Value: "cases that first ran in a retry"}}}
		err = write(slices.Concat([]wholeCase{{tokens: []xml.Token{suite}}}, a.added, []wholeCase{{tokens: []xml.Token{suite.End()}}})...)
	}
	if err != nil {
		return err
	}
	return m.Close()
}

func recount(attributes []xml.Attr, by map[string]int) {
	for i, a := range attributes {
		if count, err := strconv.Atoi(a.Value); err == nil && by[a.Name.Local] != 0 {
			attributes[i].Value = strconv.Itoa(max(0, count+by[a.Name.Local]))
		}
	}
}
