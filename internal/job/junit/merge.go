package junit

import (
	"bufio"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// Merger writes several reports as one, in UTF-8 and XML 1.0.
type Merger struct {
	out     *bufio.Writer
	encoder *xml.Encoder
	open    []xml.Name // the elements of the report in hand
}

var (
	root = xml.StartElement{Name: xml.Name{Local: "testsuites"}}
	// brokenOff keeps a case from showing as passed when its outcome couldn't be read.
	brokenOff = xml.StartElement{Name: xml.Name{Local: "error"}, Attr: []xml.Attr{
		{Name: xml.Name{Local: "message"}, Value: "ptb: the report broke off within this case"},
	}}
)

// NewMerger starts a report on w.
func NewMerger(w io.Writer) *Merger {
	m := &Merger{out: bufio.NewWriterSize(w, 32<<10)}
	m.encoder = xml.NewEncoder(m.out)
	_, _ = m.out.WriteString(xml.Header) // a failure shows in Close
	_ = m.encoder.EncodeToken(root)
	return m
}

// Add appends a report's suites. An error means that some of the report is missing from
// the merged one, which has what could be read and is still well-formed.
func (m *Merger) Add(r io.Reader) error {
	shortened, err := walk(r, m.copyToken)
	for _, name := range slices.Backward(m.open) { // a failure to write shows in Close
		if name.Local == "testcase" {
			_, _ = m.encoder.EncodeToken(brokenOff), m.encoder.EncodeToken(brokenOff.End())
		}
		_ = m.encoder.EncodeToken(xml.EndElement{Name: name})
	}
	m.open = nil
	if shortened {
		return fmt.Errorf("it has an attribute of over %d MB, which was shortened", longTag>>20)
	}
	return err
}

// copyToken leaves out a report's root, if that is <testsuites>.
func (m *Merger) copyToken(token xml.Token) error {
	switch t := token.(type) {
	case xml.StartElement:
		if t.Name.Local == root.Name.Local && len(m.open) == 0 {
			return nil
		}
		if !isPlainName(t.Name.Local) {
			return fmt.Errorf("it is malformed: it has an element named %.40q", t.Name.Local)
		}
		t = withoutNamespaces(t)
		m.open = append(m.open, t.Name)
		return m.encoder.EncodeToken(t)
	case xml.EndElement:
		if len(m.open) == 0 {
			return nil
		}
		last := m.open[len(m.open)-1]
		m.open = m.open[:len(m.open)-1]
		return m.encoder.EncodeToken(xml.EndElement{Name: last})
	case xml.CharData:
		return m.encoder.EncodeToken(t)
	}
	return nil
}

func isPlainName(name string) bool {
	first, _ := utf8.DecodeRuneInString(name)
	return startsName(first) && !strings.Contains(name, ":")
}

// withoutNamespaces drops the schema hints that Surefire adds, which the encoder would garble, and repeated attributes.
func withoutNamespaces(t xml.StartElement) xml.StartElement {
	seen := map[string]bool{"xmlns": true}
	return xml.StartElement{Name: xml.Name{Local: t.Name.Local}, Attr: slices.DeleteFunc(t.Attr, func(a xml.Attr) bool {
		if a.Name.Space != "" || !isPlainName(a.Name.Local) || seen[a.Name.Local] {
			return true
		}
		seen[a.Name.Local] = true
		return false
	})}
}

// Close ends the report.
func (m *Merger) Close() error {
	if err := m.encoder.EncodeToken(root.End()); err != nil {
		return err
	}
	if err := m.encoder.Close(); err != nil {
		return err
	}
	return m.out.Flush()
}
