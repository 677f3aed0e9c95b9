package junit

import (
	"bufio"
	"encoding/xml"
	"io"
)

// Merger writes several reports as one.
type Merger struct {
	out     *bufio.Writer
	encoder *xml.Encoder
}

var root = xml.StartElement{Name: xml.Name{Local: "testsuites"}}

// NewMerger starts a report on w.
func NewMerger(w io.Writer) *Merger {
	m := &Merger{out: bufio.NewWriter(w)}
	m.encoder = xml.NewEncoder(m.out)
	_, _ = m.out.WriteString(xml.Header) // a failure shows in Close
	_ = m.encoder.EncodeToken(root)
	return m
}

// Add appends a report's suites. If the report is cut off, it keeps what came
// before the cut, and returns the error.
func (m *Merger) Add(r io.Reader) error {
	var open []xml.StartElement
	err := walk(r, func(token xml.Token) error {
		switch t := token.(type) {
		case xml.StartElement:
			if t.Name.Local == root.Name.Local && len(open) == 0 {
				return nil
			}
			open = append(open, withoutNamespaces(t))
			return m.encoder.EncodeToken(open[len(open)-1])
		case xml.EndElement:
			if len(open) == 0 {
				return nil
			}
			last := open[len(open)-1]
			open = open[:len(open)-1]
			return m.encoder.EncodeToken(last.End())
		case xml.CharData:
			return m.encoder.EncodeToken(t)
		}
		return nil
	})
	for i := len(open) - 1; i >= 0; i-- {
		_ = m.encoder.EncodeToken(open[i].End())
	}
	return err
}

// withoutNamespaces drops the schema hints that Surefire adds, which the encoder would garble.
func withoutNamespaces(t xml.StartElement) xml.StartElement {
	plain := xml.StartElement{Name: xml.Name{Local: t.Name.Local}}
	for _, a := range t.Attr {
		if a.Name.Space == "" && a.Name.Local != "xmlns" {
			plain.Attr = append(plain.Attr, a)
		}
	}
	return plain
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
