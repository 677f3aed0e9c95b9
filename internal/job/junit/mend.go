package junit

import (
	"bufio"
	"bytes"
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxPiece   = 32 << 10 // a longer text is divided
	longTag    = 1 << 20  // past this size, a tag's long values are shortened
	shortValue = 4 << 10
	maxTag     = 2 << 20
	lookahead  = 40 // enough for any reference or opening mark
)

// place is the part of XML's syntax that a mender is in.
type place int

const (
	inText place = iota
	inCDATA
	inTag
	inValue
	inIgnored // a comment, a declaration or a processing instruction
)

// mender rewrites a report for package xml, which holds each token in memory and stops at the first
// fault. It divides long texts, shortens huge attributes, escapes what a reporter should have
// escaped, and drops forbidden references, comments and declarations. Its input is valid UTF-8.
type mender struct {
	in        *bufio.Reader
	out       bytes.Buffer
	place     place
	end       string // what ends the current value, CDATA section or ignored part
	tokenSize int    // of the current tag or piece of text
	valueSize int
	shortened bool
}

func (m *mender) Read(p []byte) (int, error) {
	for m.out.Len() < len(p) {
		if err := m.step(); err != nil && m.out.Len() == 0 {
			return 0, err
		} else if err != nil {
			break
		}
	}
	return m.out.Read(p)
}

// step passes on one run of plain characters, or one mark.
func (m *mender) step() error {
	ahead, err := m.in.Peek(max(lookahead, m.in.Buffered()))
	if len(ahead) == 0 {
		return err
	}
	switch isText := m.place == inText || m.place == inCDATA; {
	case isText && m.tokenSize > maxPiece:
		m.out.WriteString("<!---->")
		m.tokenSize = 0
	case m.tokenSize > maxTag:
		return fmt.Errorf("it has a tag of over %d MB", maxTag>>20)
	}
	n := plainRun(ahead)
	if n > 0 {
		m.emit(ahead[:n])
	} else {
		n = m.mark(ahead)
	}
	_, err = m.in.Discard(n)
	return err
}

// plainRun measures the text before the next byte that may be a mark. It never ends within a character or a CRLF.
func plainRun(ahead []byte) int {
	n := bytes.IndexAny(ahead, `<>&"']-?`)
	switch {
	case n >= 0:
		return n
	case len(ahead) < lookahead: // the report ends here
		return len(ahead)
	}
	for n = len(ahead) - 1; !utf8.RuneStart(ahead[n]) || ahead[n-1] == '\r' && ahead[n] == '\n'; {
		n--
	}
	return n
}

// mark handles the byte at the start of ahead, and returns how many bytes it has used.
func (m *mender) mark(ahead []byte) int {
	switch c := ahead[0]; {
	case m.place == inValue && c == m.end[0]:
		m.place = inTag
		m.emit(ahead[:1])
	case (m.place == inCDATA || m.place == inIgnored) && bytes.HasPrefix(ahead, []byte(m.end)):
		m.place = inText
		return len(m.end)
	case m.place == inTag:
		m.emit(ahead[:1])
		switch c {
		case '>':
			m.place, m.tokenSize = inText, 0
		case '"', '\'':
			m.place, m.end, m.valueSize = inValue, string(c), 0
		}
	case m.place == inText && c == '<':
		return m.open(ahead)
	case (m.place == inText || m.place == inValue) && c == '&':
		return m.reference(ahead)
	case c == '<' || c == '>' || c == '&':
		m.emit([]byte(html.EscapeString(string(c))))
	default:
		m.emit(ahead[:1])
	}
	return 1
}

var openings = []struct {
	start, end string
	place      place
}{{"<![CDATA[", "]]>", inCDATA}, {"<!--", "-->", inIgnored}, {"<!", ">", inIgnored}, {"<?", "?>", inIgnored}}

// open handles a "<" in text.
func (m *mender) open(ahead []byte) int {
	for _, o := range openings {
		if bytes.HasPrefix(ahead, []byte(o.start)) {
			m.place, m.end = o.place, o.end
			return len(o.start)
		}
	}
	if next, _ := utf8.DecodeRune(ahead[1:]); next == '/' || startsName(next) {
		m.place, m.tokenSize = inTag, 0
		m.emit(ahead[:1])
	} else {
		m.emit([]byte("&lt;"))
	}
	return 1
}

func startsName(r rune) bool { return r == '_' || unicode.IsLetter(r) }

var reference = regexp.MustCompile(`^&(?:lt|gt|amp|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);`)

// reference handles an "&". One that starts no reference of XML's own is plain text.
func (m *mender) reference(ahead []byte) int {
	found := reference.Find(ahead[:min(len(ahead), lookahead)])
	if found == nil {
		m.emit([]byte("&amp;"))
		return 1
	}
	if digits, numeric := strings.CutPrefix(string(found[:len(found)-1]), "&#"); numeric {
		base := 10
		if digits[0] == 'x' {
			digits, base = digits[1:], 16
		}
		if code, err := strconv.ParseInt(digits, base, 32); err != nil || !allowed(rune(code)) {
			return len(found)
		}
	}
	m.emit(found)
	return len(found)
}

func (m *mender) emit(text []byte) {
	switch {
	case m.place == inIgnored:
	case m.place == inValue && m.tokenSize > longTag && m.valueSize > shortValue:
		m.shortened = true
	default:
		m.out.Write(text)
		m.tokenSize += len(text)
		m.valueSize += len(text)
	}
}
