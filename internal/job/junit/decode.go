// Package junit reads and merges JUnit reports as streams, and finds the test
// files that they name.
package junit

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"

	"golang.org/x/net/html/charset"
)

// Limits on what a report may make its reader hold or do.
const (
	MaxBytes   = 1 << 30
	MaxSeconds = 7 * 24 * 3600 // of one test
	maxText    = 32 << 20      // one attribute, message or piece of output
	maxDepth   = 200
)

// ErrNotJUnit means that the input is some other kind of file.
var ErrNotJUnit = errors.New("it isn't a JUnit report: its root is neither <testsuites> nor <testsuite>")

// controlFilter blanks control characters: XML forbids them, but reporters copy terminal colours into messages.
type controlFilter struct{ io.Reader }

func (f controlFilter) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	for i, c := range p[:n] {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' {
			p[i] = ' '
		}
	}
	return n, err
}

// walk calls visit for each token within the root element, and for the root's own tags.
func walk(r io.Reader, visit func(xml.Token) error) error {
	piece := &io.LimitedReader{R: controlFilter{r}}
	decoder := xml.NewDecoder(piece)
	decoder.CharsetReader = charset.NewReaderLabel
	for depth := 0; ; {
		piece.N = maxText
		token, err := decoder.Token()
		switch {
		case piece.N == 0:
			return fmt.Errorf("it has a single text of over %d MB", maxText>>20)
		case decoder.InputOffset() > MaxBytes:
			return fmt.Errorf("it is over the limit of %d GB", MaxBytes>>30)
		case errors.Is(err, io.EOF):
			return ErrNotJUnit
		case err != nil:
			return fmt.Errorf("it is cut off or malformed: %w", err)
		}
		if start, ok := token.(xml.StartElement); ok {
			if depth == 0 && start.Name.Local != "testsuites" && start.Name.Local != "testsuite" {
				return ErrNotJUnit
			}
			if depth++; depth > maxDepth {
				return fmt.Errorf("it nests over %d deep", maxDepth)
			}
		}
		if depth == 0 {
			continue
		}
		if err := visit(token); err != nil {
			return err
		}
		if _, ok := token.(xml.EndElement); ok {
			if depth--; depth == 0 {
				return nil
			}
		}
	}
}
