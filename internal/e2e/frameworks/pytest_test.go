package frameworks

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

const pytestQueue = "ptb queue --framework pytest -- "

// withPytests runs a test with each version. Its jobs start Python as $PYTHON.
func withPytests(t *testing.T, versions []string, files map[string]string, test func(s *testsite.Site, version string)) {
	t.Parallel()
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			python, s := testsite.PythonWith(t, version), frameworkSite(t, files)
			s.Variables = append(s.Variables, "PYTHON="+python)
			s.Write("notes.py", pytestNotes)
			seconds := map[string]float64{}
			for name := range files {
				seconds[name] = 60
			}
			s.Teach(seconds)
			test(s, version)
		})
	}
}

// pytestNotes is a module of each project. A test calls ran, and a hook or a fixture calls note.
const pytestNotes = `import os
def ran(name, suffix=""):
    with open(os.environ["SEEN"] + suffix, "a", encoding="utf-8") as record: record.write(name + "\n")
def note(name): ran(name, ".notes")
`

// pytestCase is a file with one case, which records the name and then runs the statement.
func pytestCase(name, statement string) string {
	return fmt.Sprintf("import os, pytest\nfrom notes import *\ndef test_it():\n    ran(%q)\n    %s\n", name, statement)
}

// firstOfThree runs one node of three, which so gets all the files, in several batches.
func firstOfThree(s *testsite.Site, script ...string) tr.Result {
	return s.Run(s.Plain(script...).Parallel(3)[0])
}

func pytestNoted(s *testsite.Site, r tr.Result, note string) int {
	return strings.Count("\n\n"+strings.ReplaceAll(testsite.Read(s, fmt.Sprint(s.Out, "/", r.Job.ID, ".notes")), "\n", "\n\n"), "\n"+note+"\n")
}

// pytestPassed expects a green job that ran exactly the named cases.
func pytestPassed(s *testsite.Site, r tr.Result, cases ...string) {
	s.Helper()
	if r.Status != "success" {
		s.Fatalf("expected success of %s", r)
	}
	s.Files = slices.Sorted(slices.Values(cases))
	s.EachFileOnce(r)
}

var pytestProject = map[string]string{
	"pytest.ini": "[pytest]\ntestpaths = app tests\nnorecursedirs = old\nmarkers = slow\n",
	"conftest.py": `import pytest, random
from notes import note
collect_ignore = ["tests/test_by_conftest.py"]
def pytest_collection_modifyitems(items): note("batch"); random.Random(1).shuffle(items)
@pytest.fixture(scope="session", autouse=True)
def session():
    note("session"); yield; note("session ended")
`,
	"app/[id]/test_b.py":            pytestCase("brackets", ""),
	"app/-a b::'c'/test_é (1).py":   pytestCase("odd", ""),
	"app/moves_test.py":             pytestCase("moves", "os.chdir('/')"),
	"app/test_relative.py":          "open('pytest.ini').close()\n" + pytestCase("relative", ""),
	"app/test_nested.py":            pytestCase("nested", "assert not any('ptb_pytest' in v or k == 'PTB_ADAPTER' for k, v in os.environ.items()) and os.environ['PYTHONPATH'] == 'lib'"),
	"app/test_skipped.py":           "import pytest\npytest.importorskip('absent')\n" + pytestCase("no", ""),
	"app/test_empty.py":             "",
	"app/test-requirements.txt":     "pytest\n",
	"app/sub/conftest.py":           "import pytest\n@pytest.fixture\ndef local(): return 'local'\n",
	"app/sub/test_local.py":         "from notes import *\ndef test_it(local): ran(local)\n",
	"app/test_selection.py":         "import pytest\nfrom notes import *\n@pytest.mark.slow\ndef test_slow(): ran('no')\ndef test_named(): ran('no')\ndef test_deselected(): ran('no')\n@pytest.mark.parametrize('n', '12')\ndef test_kept(n): ran('kept' + n)\n@pytest.mark.xfail\ndef test_expected(): assert 0\n",
	"app/old/test_old.py":           pytestCase("no", ""),
	"elsewhere/test_elsewhere.py":   pytestCase("no", ""),
	"tests/test_by_conftest.py":     pytestCase("no", ""),
	"tests/test_by_option.py":       pytestCase("no", ""),
	"tests/pkg/__init__.py":         "",
	"tests/pkg/conftest.py":         "import os, pytest\nfrom notes import note\n@pytest.fixture(scope='package', autouse=True)\ndef package():\n    note('package'); os.environ['IN_PACKAGE'] = '1'; yield; del os.environ['IN_PACKAGE']\n",
	"tests/pkg/test_1.py":           pytestCase("pkg1", "assert 'IN_PACKAGE' in os.environ"),
	"tests/pkg/test_2.py":           pytestCase("pkg2", "assert 'IN_PACKAGE' in os.environ"),
	"tests/pkg/test_3.py":           pytestCase("pkg3", "assert 'IN_PACKAGE' in os.environ"),
	"tests/test_outside_package.py": pytestCase("outside", "assert 'IN_PACKAGE' not in os.environ"),
}

func TestPytestRunsWhatAPlainRunWouldInOneSession(t *testing.T) {
	withPytests(t, []string{"oldest", "debian", "newest"}, pytestProject, func(s *testsite.Site, _ string) {
		command := `$PYTHON -m pytest -q -m "not slow" -k "not named" --deselect app/test_selection.py::test_deselected --ignore tests/test_by_option.py`
		job := s.Plain(pytestQueue + "env PYTHONPATH=lib " + command + " --junitxml=junit.xml")
		job.JUnit = []string{"junit.xml"}
		nodes := job.Parallel(3)
		r := s.Run(nodes[0])
		pytestPassed(s, r, "brackets", "odd", "moves", "relative", "nested", "local", "kept1", "kept2", "pkg1", "pkg2", "pkg3", "outside")
		s.Says(r.Log, "12 passed, 1 skipped, 3 deselected, 1 xfailed")
		cases := strings.Count(testsite.Read(s, r.Artifacts+"/junit.xml"), "<testcase")
		if pytestNoted(s, r, "session") != 1 || pytestNoted(s, r, "session ended") != 1 || pytestNoted(s, r, "batch") < 3 || cases != 14 || strings.Contains(r.Log, "warning") {
			s.Errorf("expected one session, several batches and 14 cases, not %d, of %s", cases, r)
		}
		pytestPassed(s, s.Run(nodes[1]))

		r = firstOfThree(s, "ptb queue --framework pytest --glob 'tests/pkg/test_*.py' --glob 'app/old/*' -- "+command)
		pytestPassed(s, r, "pkg1", "pkg2", "pkg3")
		s.Says(r.Log, `pytest leaves out 1 listed file, as it does in a plain run: "app/old/test_old.py"`)
		if pytestNoted(s, r, "package") != 1 || pytestNoted(s, r, "batch") < 2 {
			s.Errorf("expected one package fixture for several batches of %s", r)
		}
	})
}

func TestPytestIsRedForWhatDidNotRun(t *testing.T) {
	files := map[string]string{
		"pytest.ini":             "[pytest]\nfilterwarnings = error::UserWarning\npython_files = test_*.py check_*.py\n",
		"check_unlisted.py":      pytestCase("no", ""),
		"test_a_exit.py":         pytestCase("exit", "os._exit(0)") + "def test_later(): ran('no')\n",
		"test_b_quit.py":         pytestCase("quit", "pytest.exit('enough', 0)"),
		"test_c_import.py":       "import os\nos._exit(0)\n",
		"test_d_fine.py":         pytestCase("d", ""),
		"test_e_fine.py":         pytestCase("e", ""),
		"test_x_syntax.py":       "def (",
		"test_y_warns.py":        "import warnings\nwarnings.warn('at import')\n" + pytestCase("no", ""),
		"stops/test_teardown.py": "import pytest\nfrom notes import *\n@pytest.fixture(scope='session')\ndef server():\n    yield; raise OSError('still busy')\ndef test_it(server): ran('z')\n",
		"stops/test_fails.py":    pytestCase("fails", "assert 0") + "def test_later(): ran('later')\n",
	}
	withPytests(t, []string{"oldest", "newest"}, files, func(s *testsite.Site, _ string) {
		r := firstOfThree(s, pytestQueue+"$PYTHON -m pytest -q --ignore stops")
		s.Red(r, 1, "in test_a_exit.py, in the case test_a_exit.py::test_it", "in the case test_b_quit.py::test_it", "in test_c_import.py; that file",
			`pytest also selects "check_unlisted.py"`, "couldn't load test_x_syntax.py", "couldn't load test_y_warns.py")
		s.Files = []string{"d", "e", "exit", "quit"}
		s.EachFileOnce(r)

		r = firstOfThree(s, pytestQueue+"$PYTHON -m pytest -x stops/test_fails.py")
		s.Red(r, 1, "pytest's -x ended the run early")
		s.Files = []string{"fails"}
		s.EachFileOnce(r)

		r = firstOfThree(s, pytestQueue+"$PYTHON -m pytest stops/test_teardown.py")
		s.Red(r, 1, "OSError: still busy", "1 passed, 1 error", "a fixture's teardown failed after stops/test_teardown.py::test_it")
	})
}

func TestPytestImportsLaterBatchesAsAPlainRunWould(t *testing.T) {
	files := map[string]string{"conftest.py": `import os, sys, pytest
from notes import note
def pytest_collection_modifyitems(): note("batch")
@pytest.fixture(scope="session", autouse=True)
def session():
    del os.environ["DATABASE_URL"]; os.environ["MODE"] = "fixture"; sys.path.insert(0, "/fakes")
`}
	for _, name := range []string{"a", "b"} {
		files[name+"/beside_"+name+".py"] = ""
		files[name+"/test_"+name+".py"] = fmt.Sprintf(`import os, sys, pytest
from notes import *
assert "/fakes" not in sys.path
os.environ.update(MODE="import", SET_%[1]s="1")
@pytest.mark.skipif(not os.getenv("DATABASE_URL"), reason="no database")
def test_it():
    import beside_%[1]s
    assert "DATABASE_URL" not in os.environ and os.environ["MODE"] == "fixture" and os.environ["SET_%[1]s"] and sys.path[0] == "/fakes"
    ran(%[1]q)
`, name)
	}
	withPytests(t, pytestForSteering, files, func(s *testsite.Site, _ string) {
		r := firstOfThree(s, "DATABASE_URL=sqlite: "+pytestQueue+"$PYTHON -m pytest")
		if pytestPassed(s, r, "a", "b"); pytestNoted(s, r, "batch") != 2 {
			s.Errorf("expected two batches of %s", r)
		}
	})
}

// pytestShop has a function for each test file, so that its coverage is whole only if every batch's data is kept.
func pytestShop() (files map[string]string, cases []string) {
	files = map[string]string{"conftest.py": "from notes import note\ndef pytest_sessionstart(session):\n    if not hasattr(session.config, 'workerinput'): note('process')\n"}
	for _, name := range []string{"cart", "price", "tax"} {
		files["shop.py"] += fmt.Sprintf("def %s():\n    return 1\n", name)
		files["test_"+name+".py"] = pytestCase(name, "import shop; shop."+name+"()")
		cases = append(cases, name)
	}
	return files, cases
}

func TestPytestCoverageHasEveryBatchAndNothingOfPtb(t *testing.T) {
	files, cases := pytestShop()
	withPytests(t, []string{"debian", "newest"}, files, func(s *testsite.Site, _ string) {
		for command, warm := range map[string]bool{
			"pytest --cov --cov-report=":               true,
			"coverage run --omit='/usr/*' -m pytest":   true,
			"pytest --cov=shop --cov-report= -n 1 -ra": false,
		} {
			job := s.Plain(pytestQueue+"$PYTHON -m "+command+" --junitxml=junit.xml", "$PYTHON -m coverage report --omit='/usr/*' --fail-under=100")
			job.JUnit = []string{"junit.xml"}
			r := s.Run(job.Parallel(2)[0])
			pytestPassed(s, r, cases...)
			if (pytestNoted(s, r, "process") == 1) != warm || strings.Contains(r.Log, "so ptb starts one process a batch") == warm ||
				strings.Count(testsite.Read(s, r.Artifacts+"/junit.xml"), "<testcase") != len(cases) || strings.Contains(r.Log, "ptb_pytest") {
				s.Errorf("wrong processes, report or coverage in %s", r)
			}
		}
	})
}

func TestPytestDjangoHasEachTestDatabaseOnce(t *testing.T) {
	uses := "import pytest\nfrom django.db import connections\nfrom notes import *\n@pytest.mark.django_db(databases=['%[1]s'])\n" +
		"def test_it():\n    assert 'memory' in connections['%[1]s'].settings_dict['NAME']; ran('%[1]s')\n"
	withPytests(t, []string{"debian", "newest"}, map[string]string{
		"settings.py": "DATABASES = {name: {'ENGINE': 'django.db.backends.sqlite3', 'NAME': name} for name in ['default', 'other']}\nUSE_TZ = True\n",
		"conftest.py": "import pytest\nfrom notes import note\ndef pytest_collection_modifyitems(): note('batch')\n" +
			"@pytest.fixture(scope='session')\ndef django_db_setup(django_db_setup): note('databases')\n",
		"test_a.py": fmt.Sprintf(uses, "default"), "test_b.py": fmt.Sprintf(uses, "default"), "test_c.py": fmt.Sprintf(uses, "other"),
	}, func(s *testsite.Site, _ string) {
		r := firstOfThree(s, pytestQueue+"$PYTHON -m pytest --ds=settings")
		pytestPassed(s, r, "default", "default", "other")
		if pytestNoted(s, r, "databases") != 1 || pytestNoted(s, r, "batch") < 2 {
			s.Errorf("expected one set-up for several batches of %s", r)
		}
	})
}

func TestPytestRecipeUnderTheDriver(t *testing.T) {
	ts.Need(t, "pytest")
	jobs, _ := recipes(t, "frameworks/pytest.md")
	s := testsite.New(t)
	files, cases := pytestShop()
	files["notes.py"] = pytestNotes
	files["test_frozen.py"] = "import freezegun, time\nfreezegun.freeze_time('2001-01-01').start()\n" + pytestCase("frozen", "time.sleep(0.2)")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s.Write(name, files[name])
	}
	s.Files = slices.Sorted(slices.Values(append(cases, "frozen")))
	job := jobOf(s, jobs["pytest"]).With("SEEN=" + s.Out + "/$CI_JOB_ID")
	results := s.Green(job.Parallel(2)...)
	s.EachFileOnce(results...)
	learnedFromReports(s, results, "junit.xml")
	if seconds := s.Timings("test")["test_frozen.py"]; seconds < 0.05 || seconds > 3600 {
		t.Errorf("a file that freezes the clock and sleeps took %v s", seconds)
	}

	job.Pipeline, job.Script = job.Again(), []string{"ptb split --framework pytest -- pytest --junitxml=junit.xml"}
	s.EachFileOnce(s.Green(job.Parallel(2)...)...)
}

func TestPytestUnusualCommands(t *testing.T) {
	files, cases := pytestShop()
	files["own_loop.py"] = "def pytest_runtestloop(session):\n    for item in session.items: item.ihook.pytest_runtest_protocol(item=item, nextitem=None)\n    return True\n"
	files["splitter.py"] = "def pytest_addoption(parser):\n    parser.addoption('--splits', type=int); parser.addoption('--group', type=int)\n"
	files["odd/crash.py"] = pytestCase("crash", "os._exit(0)") + "def test_later(): ran('later')\n"
	files["odd/interrupts.py"] = "import os, signal, time, pytest\nfrom notes import *\n@pytest.fixture(scope='session')\ndef server():\n    yield; note('ended')\n" +
		"def test_it(server): os.kill(os.getppid(), signal.SIGINT); time.sleep(600)\n"
	files["odd/broken/conftest.py"], files["odd/broken/test_under.py"] = "import absent\n", pytestCase("no", "")
	withPytests(t, []string{"debian"}, files, func(s *testsite.Site, _ string) {
		pytest := pytestQueue + "$PYTHON -m pytest --ignore odd "
		r := firstOfThree(s, pytest+"-p own_loop")
		pytestPassed(s, r, cases...)
		s.Says(r.Log, "own_loop has a pytest_runtestloop of its own, so ptb starts one process a batch")

		alone := func(script string) tr.Result { return s.Run(s.Plain(script)) }
		s.Red(alone(pytest+"-k nothing"), 1, "no test ran")
		s.Red(alone(pytestQueue+`sh -c "PYTHONPATH=src pytest"`), 1, "as in PYTHONPATH=src:$PYTHONPATH")
		s.Red(alone(pytest+"--collect-only"), 1, "pytest runs no test")
		s.Red(alone(pytest+"-p splitter --splits 2 --group 1"), 1, "--splits would drop cases")
		s.Red(alone(pytestQueue+`sh -c "pytest test_tax.py; pytest test_cart.py"`), 1, "starts pytest more than once")
		s.Red(alone(pytestQueue+"pytest"), 1, "No module named 'absent'")
		s.Red(alone("echo test_tax.py::test_it | ptb queue --framework pytest --list - -- pytest --ignore odd"), 1, "test_tax.py::test_it isn't a file")
		s.Red(alone("ptb queue --framework pytest --glob odd/crash.py -- pytest -n 1 odd/crash.py"), 1, "crashed while running", "1 failed, 1 passed")

		r = alone("ptb queue --framework pytest --glob odd/interrupts.py -- pytest odd/interrupts.py")
		s.Red(r, 2, "KeyboardInterrupt", "stopped by a signal")
		if pytestNoted(s, r, "ended") != 1 || pytestNoted(s, r, "process") != 1 {
			s.Errorf("expected one process, which ends its fixtures, in %s", r)
		}
	})
}

func TestPytestRefusesAnOldVersion(t *testing.T) {
	files, _ := pytestShop()
	withPytests(t, []string{"refused"}, files, func(s *testsite.Site, _ string) {
		r := firstOfThree(s, pytestQueue+"$PYTHON -m pytest")
		s.Red(r, 1, "needs pytest 7.0 and Python 3.8 or later, but the job has pytest 6.2.5")
		s.EachFileOnce(r)
	})
}
