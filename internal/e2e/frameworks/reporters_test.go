package frameworks

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

func TestASkippedModuleDoesNotHideAMisspeltMarker(t *testing.T) {
	ts.Need(t, "pytest")
	s := testsite.New(t)
	s.Write("t/test_a.py", "import pytest\npytest.importorskip('absent')")
	s.Red(s.Run(testsite.Reporting(s.Job("ptb queue --accept-exit-code 5 -- pytest -m smoek --junitxml=junit.xml"))), 1, "no test ran")
}

func TestAMisspeltMarkerIsRed(t *testing.T) {
	ts.Need(t, "pytest")
	s := testsite.New(t)
	s.Write("t/test_a.py", "def test_a(): pass")
	job := s.Job("ptb queue --accept-exit-code 5 -- pytest -m smoek --junitxml=junit.xml")
	s.Red(s.Run(testsite.Reporting(job)), 1, "no test ran")
}

func TestPytestsSummaryRepeatsOddCasesAndHidesSecrets(t *testing.T) {
	const tests = `import os, pytest
from notes import *
@pytest.mark.parametrize("what", ["a", "a::b $(c) 'd'", __file__])
def test_odd(what): ran(os.path.basename(what)); assert what == "a"
def test_secret():
    if not os.path.exists(mark := os.environ["SEEN"] + ".seen"):
        open(mark, "w").close()
        raise OSError(f"{os.environ['SHOP_TOKEN']} and {os.environ['DATABASE_URL']} " + "." * 1840 + os.environ["SHOP_TOKEN"])
`
	withPytests(t, pytestForSteering, map[string]string{
		"app/tests/test_odd.py": tests, "app/tests/test_broken.py": "open(__import__('os').environ['SEEN'], 'a').write('broken\\n'); 1 / 0",
		"app/tests/[id]/test_page.py": pytestCase("page", "assert False"), "app/tests/test_fine.py": pytestCase("fine", ""),
	}, func(s *testsite.Site, _ string) {
		const token = "open-sesame-and-a-long-tail-of-more-characters-that-the-limit-cuts"
		setUp := []string{"export PYTHONPATH=$PWD PATH=$(dirname " + testsite.PythonWith(s, "newest") + "):$PATH"}
		job := s.Plain("export PYTHONPATH=$PWD", "cd app", "ptb split --framework pytest -- "+pytestBare+"--junitxml=$PWD/junit.xml tests").
			With("SHOP_TOKEN="+token, "DATABASE_URL=postgres://shop:swordfish@db/shop").Parallel(1)[0]
		r := s.Run(job)
		s.Says(s.Summary(r), ": it ran 4 files and 6 cases (4 failed)")
		ts.Check(s, s.Repeats(r, "test_odd[a::b", setUp, "a::b $(c) 'd'"))
		ts.Check(s, s.Repeats(r, "test_odd[$CI_PROJECT_DIR", setUp, "a", "a::b $(c) 'd'", "test_odd.py"))
		ts.Check(s, s.Repeats(r, "test_page.py", setUp, "broken", "page")) // the folder's other files are loaded, and not run
		ts.Check(s, s.Repeats(r, "test_broken.py, as a whole", setUp, "broken"))
		if failures := testsite.Decode[struct {
			Groups []struct{ Failures []struct{ File, Case string } }
		}](s, s.PTB("report", "--json", "--pipeline", fmt.Sprint(r.Job.Pipeline.ID))).Groups[0].Failures; len(failures) != 5 || !strings.Contains(fmt.Sprint(failures), "test_broken.py (the file as a whole)") {
			s.Errorf("the report's failures are %v", failures)
		}

		retry := job.Retry()
		ts.Check(s, os.WriteFile(fmt.Sprint(s.Out, "/", retry.ID, ".seen"), nil, 0o644))
		s.Run(retry)
		flaky := testsite.Decode[[]struct {
			Message string `json:"last_message"`
		}](s, s.PTB("flaky", "--json", "--project", fmt.Sprint(s.Repo.Project)))
		if len(flaky) != 1 || !regexp.MustCompile(`OSError: \[MASKED\] and postgres://shop:\[MASKED\]@db/shop \.+\[MASKED\]$`).MatchString(flaky[0].Message) {
			s.Errorf("ptb stored %+v", flaky)
		}
	})
}

// Without --cut, a report needs these times to say what cutting would gain.
func TestTheCasesOfAGiantAreTimedWithoutCutting(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]struct{ command, file, text string }{
		"pytest":   {"pytest -p no:cacheprovider", "test_a.py", "import time\ndef test_slow(): time.sleep(0.3)\ndef test_quick(): pass\n"},
		"rspec":    {"rspec", "spec/a_spec.rb", `RSpec.describe("A") { it("slow") { sleep 0.3 }; it("quick") {} }`},
		"minitest": {"ruby test/a_test.rb", "test/a_test.rb", `require "minitest/autorun"; class A < Minitest::Test; def test_slow = sleep(0.3); def test_quick = nil; end`},
	} {
		t.Run(name, func(t *testing.T) {
			ts.Need(t, strings.Fields(p.command)[0])
			s := testsite.New(t)
			s.Write(p.file, p.text)
			s.Green(s.Plain("ptb queue --framework " + name + " -- " + p.command))
			const rows = "SELECT count(*) FROM test_balancing_case_timings WHERE "
			if s.DB.Count(t, rows+"name LIKE '%slow' AND seconds >= 0.3") != 1 || s.DB.Count(t, rows+"seconds > 0") != 2 {
				t.Error("expected the times of both cases")
			}
		})
	}
}
