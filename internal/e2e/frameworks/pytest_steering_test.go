package frameworks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// pytestForSteering is one version, since these tests start many processes.
var pytestForSteering = []string{"newest"}

// pytestBare spares a process the loading of plugins that its test doesn't use.
const pytestBare = "env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $PYTHON -m pytest -q "

// pytestLong is a file to cut. With $MEET, node 1 stays in its first case until another node has loaded the file.
// Its parameters come from an iterator, and hold a path of the checkout.
const pytestLong = `import os, time, pytest
from notes import *
out, first = os.environ["OUT"], os.environ["CI_NODE_INDEX"] == "1"
if not first: open(out + "/open-meeting", "w").close()
@pytest.fixture(scope="module", autouse=True)
def module():
    note("module")
    open(out + "/at-meeting", "w").close()
    while os.getenv("MEET") and not os.path.exists(out + "/open-meeting"): time.sleep(0.02)
    yield
    note("module ended")
@pytest.mark.xdist_group("db")
def test_writes(): ran("00 db")
@pytest.mark.parametrize("path", iter([__file__ + os.getenv("ID", "") + str(n) for n in range(10, 20)]))
def test_many(path): ran(path[-2:])
@pytest.mark.incremental
class TestSteps:
    def test_1(self): ran("21 step")
    def test_2(self): ran("22 step")
    def test_3(self): ran("23 step")
@pytest.mark.xdist_group(name="db")
def test_reads(): ran("30 db")
`

var pytestLongCases = []string{"00 db", "10", "11", "12", "13", "14", "15", "16", "17", "18", "19", "21 step", "22 step", "23 step", "30 db"}

// pytestMeeting runs two nodes of three, so that the second gets a piece of the first one's file.
func pytestMeeting(s *testsite.Site, variables ...string) (first, second tr.Result) {
	job := s.Plain("ptb queue --framework pytest --cut -- " + pytestBare + "--junitxml=junit.xml").With("MEET=1").With(variables...)
	job.JUnit = []string{"junit.xml"}
	nodes := job.Parallel(3)
	running := s.Start(nodes[0])
	s.AwaitGate("meeting")
	second = s.Run(nodes[1])
	return <-running, second
}

func TestPytestCutsAFileBetweenNodes(t *testing.T) {
	withPytests(t, pytestForSteering, map[string]string{"test_long.py": pytestLong}, func(s *testsite.Site, _ string) {
		first, second := pytestMeeting(s)
		s.Files = pytestLongCases
		s.EachFileOnce(first, second)
		s.Says(first.Log, "of test_long.py, for other nodes to share")
		for _, r := range []tr.Result{first, second} {
			ran := slices.Concat(s.Batches(r)...)
			order := strings.Join(ran, ",")
			if r.Status != "success" || len(ran) == 0 || strings.Count(testsite.Read(s, r.Artifacts+"/junit.xml"), "<testcase") != len(ran) ||
				pytestNoted(s, r, "module") != pytestNoted(s, r, "module ended") {
				s.Errorf("wrong status, report or fixtures after %s in %s", order, r)
			}
			s.Says(r.Log, fmt.Sprint("\n", len(ran), " passed"))
			if strings.Count(order, "db") == 1 || strings.Contains(order, "step") && !strings.Contains(order, "21 step,22 step,23 step") {
				s.Errorf("a serial group is divided in %s", order)
			}
			// Each piece sets the module up, and only there may the order start again.
			starts := 1
			for i := 1; i < len(ran); i++ {
				if ran[i] < ran[i-1] {
					starts++
				}
			}
			if starts > pytestNoted(s, r, "module") {
				s.Errorf("a piece is out of order in %s", order)
			}
		}
		if retry := s.Green(first.Job.Retry())[0]; !slices.Equal(s.Ran(retry), s.Ran(first)) {
			s.Errorf("the node ran %q, and its retry %q", s.Ran(first), s.Ran(retry))
		}
	})
}

func TestPytestIsRedIfIdsDifferBetweenNodes(t *testing.T) {
	withPytests(t, pytestForSteering, map[string]string{"test_long.py": pytestLong}, func(s *testsite.Site, _ string) {
		_, second := pytestMeeting(s, "ID=$CI_JOB_ID")
		s.Red(second, 1, "the ids of its cases differ between nodes")
	})
}

func TestPytestTakesItsOwnPiecesAndKeepsDependentCasesWhole(t *testing.T) {
	withPytests(t, pytestForSteering, map[string]string{"test_long.py": pytestLong}, func(s *testsite.Site, _ string) {
		script := "ptb queue --framework pytest --cut -- " + pytestBare
		r := firstOfThree(s, script)
		pytestPassed(s, r, pytestLongCases...)
		if pytestNoted(s, r, "module") < 3 {
			s.Errorf("expected three pieces or more in %s", r)
		}

		s.Write("test_whole.py", strings.Replace(pytestLong, "mark.incremental", "mark.dependency()", 1))
		s.Teach(map[string]float64{"test_whole.py": 60})
		r = firstOfThree(s, "rm test_long.py", "PTB_GLOB=test_whole.py "+script)
		if pytestPassed(s, r, pytestLongCases...); pytestNoted(s, r, "module") != 1 || strings.Contains(r.Log, "put back") {
			s.Errorf("expected no cut in %s", r)
		}
	})
}

// pytestFlaky has a case that fails once in each job. $ALSO names what else goes wrong, likewise only once.
var pytestFlaky = map[string]string{
	"shop.py": "def cart():\n    return 1\ndef tax():\n    return 2\n",
	"conftest.py": `import os, pytest
def once(what):
    mark = os.environ["SEEN"] + "." + what
    if what not in ("case", os.getenv("ALSO")) or os.path.exists(mark): return False
    open(mark, "w").close()
    return True
@pytest.fixture(scope="module", autouse=True)
def module():
    yield
    assert not once("teardown")
def pytest_sessionfinish(session):
    if once("status"): session.exitstatus = 1
def pytest_unconfigure(): assert not once("unconfigure")
`,
	"test_shop.py": `import os, shop
from conftest import once
from notes import *
def test_steady(): ran("steady"); shop.cart()
def test_flaky():
    ran("flaky")
    assert not once("case") and not os.getenv("ALWAYS"), "the moon is full"
    shop.tax()
def test_last(): ran("last")
`,
}

const pytestRetrying = "ptb queue --framework pytest --retry-tests 1 -- "

func TestPytestRetriesAFlakyCase(t *testing.T) {
	withPytests(t, pytestForSteering, pytestFlaky, func(s *testsite.Site, _ string) {
		for _, command := range []string{"coverage run --include=shop.py -m pytest -p no:xdist", "pytest --cov=shop --cov-report= -n 1"} {
			job := s.Plain(pytestRetrying+"$PYTHON -m "+command+" --junitxml=junit.xml", "$PYTHON -m coverage report --fail-under=100")
			job.JUnit = []string{"junit.xml"}
			r := s.Run(job)
			pytestPassed(s, r, "steady", "flaky", "flaky", "last")
			s.Says(r.Log, "flaky: test_shop.py::test_flaky failed, and then passed", "test_shop.py:7: AssertionError: the moon is full")
			s.Says(s.Summary(r), "passed after", "it ran 1 file and 3 cases (1 flaky)")
			if report := testsite.Read(s, r.Artifacts+"/junit.xml"); strings.Count(report, "<testcase") != 3 || strings.Contains(report, "<failure") {
				s.Errorf("expected three passed cases in %s", report)
			}
		}
	})
}

func TestPytestRetriesNoFailureOutsideACase(t *testing.T) {
	withPytests(t, pytestForSteering, pytestFlaky, func(s *testsite.Site, _ string) {
		s.Files = []string{"flaky", "last", "steady"}
		for also, options := range map[string]string{"teardown": "", "status": "", "unconfigure": "", "threshold": "-p pytest_cov.plugin --cov=shop --cov-fail-under=100"} {
			r := s.Run(s.Plain(pytestRetrying + pytestBare + options).With("ALSO=" + also))
			s.Red(r, 1, "something has failed outside any case")
			s.EachFileOnce(r)
		}
	})
}

func TestPytestReplaysWhatFailedAndFailsFast(t *testing.T) {
	withPytests(t, pytestForSteering, pytestFlaky, func(s *testsite.Site, _ string) {
		expect := func(r tr.Result, cases ...string) {
			s.Helper()
			if got := slices.Concat(s.Batches(r)...); !slices.Equal(got, cases) {
				s.Errorf("ran %q, not %q, in %s", got, cases, r)
			}
		}
		job := s.Plain(pytestRetrying+pytestBare).With("ALWAYS=1", "PTB_REPLAY=failed").Parallel(1)[0]
		r := s.Run(job)
		s.Red(r, 1, "the moon is full")
		expect(r, "steady", "flaky", "last", "flaky")
		r = s.Run(job.Retry())
		s.Red(r, 1)
		expect(r, "flaky", "flaky")

		r = s.Run(s.Plain("ptb queue --framework pytest --fail-fast 1 -- " + pytestBare))
		s.Red(r, 1, "--fail-fast 1 stops this node", "1 failed, 1 passed in")
		expect(r, "steady", "flaky")
	})
}

// pytest numbers such parameters by their place, and Python orders a set differently in each process.
func TestPytestRetriesTheSameMemberOfASet(t *testing.T) {
	ts.Need(t, "pytest")
	s := testsite.New(t)
	s.Write("test_a.py", "import pytest\n@pytest.mark.parametrize('case', {(str(n),) for n in range(50)})\ndef test_it(case): assert case != ('7',)\n")
	r := s.Run(s.Plain("ptb queue --framework pytest --retry-tests 1 -- pytest -q -p no:cacheprovider"))
	if s.Red(r, 1, "running 1 failed case again"); strings.Contains(r.Log, "flaky") {
		t.Error(r)
	}
}
