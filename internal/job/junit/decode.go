// Package junit reads and merges JUnit reports as streams, and finds the test
// files that they name.
package junit

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// maxDepth keeps a merged report within the 256 levels that XML parsers commonly accept.
const maxDepth = 200

// ErrNotJUnit means that the input is some other kind of file.
var ErrNotJUnit = errors.New("it isn't a JUnit report: its root is neither <testsuites> nor <testsuite>")

// declaration finds a report's encoding. Package xml can't, because it refuses XML 1.1 first.
var declaration = regexp.MustCompile(`^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)`)

// declaredDecoder decodes the encoding that a report declares, provided that the declaration itself is
// written in it: a report that was converted to UTF-8 often still says UTF-16.
func declaredDecoder(head []byte) transform.Transformer {
	if label := declaration.FindSubmatch(bytes.ReplaceAll(head, []byte{0}, nil)); label != nil {
		if encoding, _ := charset.Lookup(string(label[1])); encoding != nil {
			if decoded, _ := encoding.NewDecoder().Bytes(head); declaration.Match(decoded) {
				return encoding.NewDecoder()
			}
		}
	}
	return transform.Nop
}

// allowed reports whether XML 1.0 allows a character. Reporters copy others, such as terminal colours, into messages.
func allowed(r rune) bool {
	return r == '\t' || r == '\n' || r == '\r' || r >= ' ' && r < 0xd800 || r >= 0xe000 && r <= 0xfffd || r >= 0x10000 && r <= 0x10ffff
}

// asText gives a report as UTF-8, without the characters that XML forbids, and with U+FFFD for each invalid byte.
func asText(r io.Reader) io.Reader {
	raw := bufio.NewReader(r)
	head, _ := raw.Peek(512) // a report that fails this early ends as cut off
	forbidden := runes.Predicate(func(r rune) bool { return !allowed(r) })
	return transform.NewReader(raw, transform.Chain(unicode.BOMOverride(declaredDecoder(head)), runes.Remove(forbidden)))
}

func isSuite(name xml.Name) bool { return name.Local == "testsuites" || name.Local == "testsuite" }

// walk calls visit for each token of the root element, and of any further roots that a reporter has appended.
// A long text comes as several tokens. shortened says that an attribute was too long to pass on whole.
func walk(r io.Reader, visit func(xml.Token) error) (shortened bool, err error) {
	text := &mender{in: bufio.NewReader(asText(r))}
	decoder := xml.NewDecoder(text)
	for depth, hasRoot := 0, false; ; {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && hasRoot:
			return text.shortened, nil
		case errors.Is(err, io.EOF):
			return false, ErrNotJUnit
		case err != nil:
			return false, fmt.Errorf("it is cut off or malformed: %w", err)
		}
		switch t := token.(type) {
		case xml.StartElement:
			if depth == 0 && !isSuite(t.Name) {
				return false, ErrNotJUnit
			}
			hasRoot = true
			if depth++; depth > maxDepth {
				return false, fmt.Errorf("it nests over %d deep", maxDepth)
			}
		case xml.EndElement:
			depth--
		default:
			if depth == 0 {
				continue
			}
		}
		if err := visit(token); err != nil {
			return false, err
		}
	}
}
