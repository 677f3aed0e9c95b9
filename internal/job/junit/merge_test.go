package junit

import (
	"bytes"
	"encoding/xml"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
)

type mergedCase struct {
	File    string `xml:"file,attr"`
	Failure struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	} `xml:"failure"`
	Errors []struct{} `xml:"error"`
}

// mergeOne returns the cases that a strict parser finds in a merged report, and Add's error.
func mergeOne(t *testing.T, report io.Reader) ([]mergedCase, error) {
	t.Helper()
	var out bytes.Buffer
	merger := NewMerger(&out)
	damage := merger.Add(report)
	if err := merger.Close(); err != nil {
		t.Fatal(err)
	}
	var merged struct {
		Cases []mergedCase `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal(out.Bytes(), &merged); err != nil {
		t.Fatal(err)
	}
	return merged.Cases, damage
}

func failing(message, text string) string {
	return `<testsuite><testcase><failure message="` + message + `">` + text + `</failure></testcase><testcase file="last" time="2"/></testsuite>`
}

func TestEveryCaseSurvives(t *testing.T) {
	both := func(text string) string { return failing(text, text) }
	in := func(e encoding.Encoding, label, text string) string {
		encoded, err := e.NewEncoder().String(`<?xml version="1.0" encoding="` + label + `"?>` + "\n" + both(text))
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	long := strings.Repeat("é€&amp;]]-\r\n", 9000)
	for name, c := range map[string]struct{ report, want string }{
		"a Latin-1 byte":        {both("caf\xe9!"), "caf\ufffd!"},
		"forbidden references":  {both("a&#27;&#x1B;&#0;&#xFFFE;&#xD800;&#99999999999;&#233;&#x41;"), "aéA"},
		"forbidden characters":  {both("a\x1b\x00\uffffb"), "ab"},
		"unescaped marks":       {both("a & b &nbsp; 1 < 2 ]]> &#;"), "a & b &nbsp; 1 < 2 ]]> &#;"},
		"XML 1.1":               {`<?xml version="1.1" encoding="UTF-8"?>` + both("é&#x1;"), "é"},
		"a BOM":                 {in(unicode.UTF8BOM, "UTF-8", "é"), "é"},
		"UTF-16":                {in(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16", "é丼"), "é丼"},
		"UTF-16 that says 8":    {in(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-8", "é丼"), "é丼"},
		"UTF-16 without a BOM":  {in(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "UTF-16BE", "é丼"), "é丼"},
		"UTF-8 that says 16":    {in(unicode.UTF8, "utf-16", "é丼"), "é丼"},
		"Windows-1252":          {in(charmap.Windows1252, "windows-1252", "é€"), "é€"},
		"Shift JIS":             {in(japanese.ShiftJIS, "Shift_JIS", "表"), "表"},
		"ISO-2022-JP":           {in(japanese.ISO2022JP, "ISO-2022-JP", "表"), "表"},
		"an unknown encoding":   {in(unicode.UTF8, "x-none", "é"), "é"},
		"comments and CDATA":    {"<!DOCTYPE testsuite>" + failing("&lt;a>&amp;#27;]", "<!-- -- <b> --><![CDATA[<a>&#27;]]]><?x y?>"), "<a>&#27;]"},
		"a long text":           {both(long), strings.NewReplacer("&amp;", "&", "\r", "").Replace(long)},
		"two reports in a file": {"<testsuite/>\n<?xml version='1.0'?>" + both("a"), "a"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, report := range []io.Reader{strings.NewReader(c.report), iotest.OneByteReader(strings.NewReader(c.report))} {
				cases, err := mergeOne(t, report)
				if err != nil || len(cases) != 2 || cases[0].Failure.Message != c.want || cases[0].Failure.Text != c.want {
					t.Errorf("got %.60v, %v", cases, err)
				}
			}
			expect(t, c.report, times{"last": 2})
		})
	}
}

func TestHugeTextsLoseNoCase(t *testing.T) {
	huge := strings.Repeat("€", maxTag)
	for _, text := range []string{huge, "<![CDATA[" + huge + "]]>", "<!--" + huge + "-->" + huge} {
		if cases, err := mergeOne(t, strings.NewReader(failing("", text))); err != nil || len(cases) != 2 || cases[0].Failure.Text != huge {
			t.Errorf("%.12s: %d cases, %v", text, len(cases), err)
		}
	}
	report := `<testsuite><testcase name="` + huge + `" file="a" time="1"/><testcase/></testsuite>`
	if cases, err := mergeOne(t, strings.NewReader(report)); err == nil || !strings.Contains(err.Error(), "shortened") || len(cases) != 2 || cases[0].File != "a" {
		t.Errorf("a huge attribute: %v, %v", cases, err)
	}
	expect(t, report, times{"a": 1})
}

func TestACaseThatIsCutOffDoesNotPass(t *testing.T) {
	cases, err := mergeOne(t, strings.NewReader(`<testsuite><testcase/><testcase><failure messa`))
	if err == nil || len(cases) != 2 || len(cases[0].Errors) != 0 || len(cases[1].Errors) != 1 {
		t.Errorf("got %v, %v", cases, err)
	}
}

// Whatever goes in, a merged report is well-formed and, unless Add says otherwise, has every case.
func FuzzMerge(f *testing.F) {
	samples, _ := filepath.Glob("testdata/*.xml")
	for _, path := range samples {
		text := load(f, path)
		f.Add(text)
		f.Add(text[:len(text)/2])
	}
	f.Add(`<testsuite xmlns:xsi="x" xsi:a="b" a="1" a="&#27;"><testcase><![CDATA[<>]]><!-- a --></testcase></testsuite>`)
	f.Fuzz(func(t *testing.T, text string) {
		var out bytes.Buffer
		merger := NewMerger(&out)
		_, damage := merger.Add(strings.NewReader(text)), merger.Add(strings.NewReader(text))
		if err := merger.Close(); err != nil {
			t.Fatal(err)
		}
		if err := xml.Unmarshal(out.Bytes(), new(struct{})); err != nil {
			t.Fatal(err)
		}
		one, _ := Read(strings.NewReader(text), NewMatcher([]string{"a/b.c", "a/d.py::e"}))
		both, err := Read(&out, NewMatcher(nil))
		if err != nil && !strings.Contains(err.Error(), "nests") || err == nil && damage == nil && both.Cases != 2*one.Cases {
			t.Errorf("%d cases became %d: %v", one.Cases, both.Cases, err)
		}
	})
}
