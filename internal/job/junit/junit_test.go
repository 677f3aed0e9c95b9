package junit

import (
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
)

func load(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func expect(t *testing.T, text string, want map[string]float64, others ...string) Report {
	t.Helper()
	report, err := Read(strings.NewReader(text), NewMatcher(slices.AppendSeq(others, maps.Keys(want))))
	if err != nil || !maps.EqualFunc(report.Files, want, func(got Timing, seconds float64) bool { return math.Abs(got.Seconds-seconds) < 0.011 }) {
		t.Errorf("got %v, %v; want %v", report.Files, err, want)
	}
	return report
}

func TestDialects(t *testing.T) {
	for name, want := range map[string]map[string]float64{
		"rspec":                {"spec/features/[id]/check out_spec.rb": 1.20, "spec/models/cart_spec.rb": 0.90, "spec/models/größe_spec.rb": 0.52},
		"pytest":               {"tests/test_cart.py": 0.70, "tests/api/test_orders.py": 1.00, "tests/v1.2/test_legacy.py": 0.20},
		"jest-with-file":       {"src/cart/cart.test.js": 1.16, "src/price.test.js": 0.54},
		"jest-default":         {},
		"vitest":               {"web/page.spec.ts": 0.80, "web/menu.spec.ts": 0.30},
		"mocha-junit-reporter": {"test/mail.js": 0.90, "test/tax.js": 0.40},
	} {
		t.Run(name, func(t *testing.T) {
			text := load(t, "testdata/"+name+".xml")
			report := expect(t, text, want, "src/cart.test.js")
			for file, timing := range report.Files {
				if timing.Failed != strings.Contains(file, "größe") {
					t.Errorf("%s: failed is %t", file, timing.Failed)
				}
			}
			if report.Foreign != "" {
				t.Errorf("%q counts as foreign", report.Foreign)
			}
			expect(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n\r\n"), want)
		})
	}
}

func TestPublicReportsNameTheirFiles(t *testing.T) {
	for name, file := range map[string]string{
		"phpunit-nested": "test/CommentsTest.php", "python-unittest": "tests/test_lib.py", "pytest-xunit1": "test/test_spark_keras.py",
		"surefire-pulsar": "pulsar-broker/src/test/java/org/apache/pulsar/AddMissingPatchVersionTest.java", "jest-monorepo": "e2e/__tests__/asyncAndCallback.test.ts",
	} {
		report, err := Read(strings.NewReader(load(t, fixtures.Path(t, "reports/public/"+name+".xml"))), NewMatcher([]string{file, "other/file.txt"}))
		if err != nil || len(report.Files) != 1 || report.Files[file].Seconds <= 0 {
			t.Errorf("%s: %v, %v", name, report, err)
		}
	}
}

func TestNamesMatchByRule(t *testing.T) {
	m := NewMatcher([]string{"web/src/a.test.js", "web/lib/a.test.js", "api/tests/test_b.py", "src/test/java/com/acme/CartTest.java", "tests/Unit/TaxTest.php", "./pkg/store"})
	for name, want := range map[string]string{
		`C:\builds\shop\web\src\a.test.js`: "web/src/a.test.js",
		"lib/a.test.js":                    "web/lib/a.test.js",
		"../lib/a.test.js":                 "web/lib/a.test.js",
		"a.test.js":                        "", // ambiguous
		"rc/a.test.js":                     "",
		"tests.test_b.TestB.TestInner":     "api/tests/test_b.py",
		"tests.test_c":                     "",
		"com.acme.CartTest$Nested":         "src/test/java/com/acme/CartTest.java",
		"Tests.Unit.TaxTest":               "tests/Unit/TaxTest.php",
		`App\Tests\Unit\TaxTest`:           "tests/Unit/TaxTest.php",
		"example.com/shop/pkg/store":       "./pkg/store",
	} {
		if got := m.Class(name).File; got != want {
			t.Errorf("%s matched %q, not %q", name, got, want)
		}
	}
}

func TestOddButReadableReports(t *testing.T) {
	expect(t, `<testsuite name="pytest"><testcase classname="" name="app.[id]/test_a.py::test_x" time="2"/></testsuite>`, map[string]float64{"app/[id]/test_a.py": 2})
	expect(t, "<?xml version='1.0' encoding='ISO-8859-1'?><testsuite><testcase file='\xe9.rb' time='1,5'><system-out>\x1b[31m</system-out></testcase>"+
		"<testcase file='b.rb' time='1,234.5'/><testcase file='b.rb' time='NaN'/></testsuite>", map[string]float64{"é.rb": 1.5, "b.rb": 1234.5})
}

func TestRefusals(t *testing.T) {
	for want, input := range map[string]io.Reader{
		"cut off":    strings.NewReader(load(t, "testdata/rspec.xml")[:600]),
		"isn't a JU": strings.NewReader("<coverage/>"),
		"a JUnit":    strings.NewReader(`{"json": 1}`),
		"nests":      strings.NewReader(strings.Repeat("<testsuite>", 300)),
	} {
		if _, err := Read(input, NewMatcher(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
