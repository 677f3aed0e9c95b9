package slot

import (
	"os"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/job/joblog"
	"gitlab.com/ptb-ci/ptb/internal/job/junit"
	"gitlab.com/ptb-ci/ptb/internal/job/summary"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestWarningsAboutReports(t *testing.T) {
	const goVersion = `<properties><property name="go.version" value="go1.26"/></properties>`
	sample := func(name string) string { return string(ts.Must(os.ReadFile("../junit/testdata/" + name + ".xml"))(t)) }
	for name, c := range map[string]struct {
		report, batch string
		warnings      int // over two batches alike
		ending        string
		noCases       bool
	}{
		"a skipped module":          {report: sample("pytest-inherited"), batch: "tests/test_base.py tests/test_child.py tests/test_skipped.py"},
		"nothing but that":          {report: sample("pytest-none"), batch: "tests/test_skipped.py", noCases: true},
		"a marker that is misspelt": {report: sample("pytest-none"), batch: "tests/test_skipped.py tests/test_base.py", noCases: true, warnings: 1, ending: "earlier timings stay"},
		"a package without tests":   {report: sample("gotestsum"), batch: "./nested ./parallel ./untested"},
		"one that is left out":      {report: `<testsuite>` + goVersion + `<testcase classname="a/b"/></testsuite>`, batch: "a/b a/c"},
		"a cut-off report":          {report: "<testsuite>", batch: "a", warnings: 2, ending: "unexpected EOF"},
		"a file that Jest ignored":  {report: sample("jest-concurrent"), batch: "js/a.test.js js/b.test.js [id].test.js", warnings: 2, ending: "(Jest needs --runTestsByPath)"},
		"one that Vitest ignored":   {report: sample("vitest"), batch: "web/page.spec.ts web/menu.spec.ts c.spec.ts", warnings: 2, ending: "ignored them"},
		"one that RSpec ignored":    {report: sample("rspec-shared"), batch: "spec/a_spec.rb spec/b_spec.rb c_spec.rb", warnings: 2, ending: "ignored them"},
		"a file of another batch":   {report: sample("rspec-shared"), batch: "spec/b_spec.rb", warnings: 1, ending: "another file's path"},
		"two lines of one file":     {report: sample("rspec-shared"), batch: "spec/a_spec.rb:4 spec/a_spec.rb:5"},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			files, root := strings.Fields(c.batch), t.TempDir()
			r := plain{Node: &Node{Remarks: &summary.Remarks{}, Log: joblog.Log{Writer: &log}, Reports: &Reports{Reports: jobfiles.Reports{
				Checkout: jobfiles.Checkout{Disk: jobfiles.Local{}, Root: root, Scratch: t.TempDir()},
				Declared: []string{"junit.xml"}, Listed: junit.NewMatcher(strings.Fields(c.batch + " spec/a_spec.rb")),
			}}}}
			ts.Check(t, os.WriteFile(root+"/junit.xml", []byte(c.report), 0o644))
			var result run.Result
			for range 2 {
				r.learnFrom(r.Reports.Read(t.Context(), files, 0), files, &result)
			}
			if strings.Count(log.String(), "warning") != c.warnings || !strings.HasSuffix(strings.TrimSpace(log.String()), c.ending) || result.NoCases != c.noCases {
				t.Errorf("got %+v, and:\n%s", result, &log)
			}
		})
	}
}
