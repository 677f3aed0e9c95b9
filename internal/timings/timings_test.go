package timings

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/job/junit"
	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
)

func readText(t *testing.T, text string) (map[string]junit.Timing, error) {
	path := filepath.Join(t.TempDir(), "timings")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	read, _, err := Reader{}.Read([]string{path})
	return read, err
}

func TestPublicFilesSumToTheirSuites(t *testing.T) {
	for file, suite := range map[string]string{"knapsack_rspec_report.json": "identity-idp", "pytest-split.test_durations": "onegov-cloud"} {
		got, _, err := Reader{}.Read([]string{fixtures.Path(t, "reports/public/"+file)})
		want := fixtures.Latest(t, suite)
		if err != nil || len(got) != len(want) {
			t.Fatalf("%s: %d files, not %d: %v", file, len(got), len(want), err)
		}
		for path, seconds := range want {
			if math.Abs(got[path].Seconds-seconds) > 0.006 {
				t.Errorf("%s: %g, not %g", path, got[path].Seconds, seconds)
			}
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		`{"t/test_a.py": 3}`, "\ufeff\r\n{\r\n\"./t/test_a.py\": 3.0\r\n}\r\n\r\n", `{"t\\test_a.py::x": 1, "t/test_a.py::C::y[a::b]": 2}`,
		"\xff\xfe" + strings.Join(strings.Split(`{"t/test_a.py":3}`, ""), "\x00") + "\x00",
		`<testsuite><testcase classname="t.test_a.TestA" time="3"/></testsuite>`,
		`[["t/test_a.py::x", 1], ["t/test_a.py::C::y[1]", 2]]`,
		`<?xml version="1.1"?><testsuite><testcase classname="t.test_a.TestA" file="t/test_base.py" name="&#27;" time="3"/></testsuite>`,
	} {
		if got, err := readText(t, text); err != nil || len(got) != 1 || got["t/test_a.py"].Seconds != 3 {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n": "is empty", "a,1": "neither", "{}": "no timings", `{"a": "1"}`: `"a" has "1"`, `{"a": 1`: "should be JSON", `{"a": -1}`: `"a" has -1`,
		`{"a": null}`: `"a" has null`, `{"a":1}{"b":2}`: "more follows", `{"": 1}`: "isn't a test file",
		"[]": "no timings", `[["a", 1], ["b"]]`: "entry 2", `[[1, 1]]`: "entry 1", `[["a", "1"]]`: `"a" has "1"`, `[{"a": 1}]`: "should be JSON like [[",
		`<testsuite name="example.com/shop"/>`:                                 "no timings",
		`<testsuite name="Cart"><testcase classname="Cart adds"/></testsuite>`: "addFileAttribute",
	} {
		if _, err := readText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"a::b": 1.5, "c": 1e308, "c::d": 1e308}`)
	f.Add(`[["a::b", 1.5], ["c", 2]]`)
	f.Add(`<testsuite file="a"><testcase time="1"/></testsuite>`)
	f.Fuzz(func(t *testing.T, text string) {
		read, _ := readText(t, text)
		for name, timing := range read {
			if name == "" || math.IsNaN(timing.Seconds) || math.IsInf(timing.Seconds, 0) || timing.Seconds < 0 {
				t.Errorf("%q got %g seconds", name, timing.Seconds)
			}
		}
	})
}
