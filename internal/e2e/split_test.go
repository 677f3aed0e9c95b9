package e2e

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestTenNodesShareARealSuiteAndReplayIt(t *testing.T) {
	seconds := fixtures.Latest(t, "identity-idp")
	s := newSite(t).suiteOf(seconds)
	s.teach(seconds)
	jobs := s.job(splitScript).With("PTB_GLOB=spec/**/*_spec.rb").Parallel(10)
	results := s.green(jobs...)
	s.eachFileOnce(results...)

	var total, slowest float64
	var logs []string
	for _, r := range results {
		s.says(r.Log, "1123 files in all, 0 new")
		logs = append(logs, r.Log)
		var share float64
		for _, file := range s.ran(r) {
			share += seconds[file]
		}
		total, slowest = total+share, max(slowest, share)
	}
	// Only the first node to start is sure to expect this: later ones go by the pace of those that have ended.
	s.says(strings.Join(logs, "\n"), "about 11 min 32 s")
	if slowest > 1.01*total/10 {
		t.Errorf("the slowest share is %.1f s, and the mean %.1f s", slowest, total/10)
	}
	s.teachAll(1)
	for _, r := range results {
		if retry := s.green(r.Job.Retry())[0]; !reflect.DeepEqual(s.batches(retry), s.batches(r)) {
			t.Errorf("other files went to %s", retry)
		}
	}
}

func TestOddNamesArriveAsTheyAre(t *testing.T) {
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			seconds := map[string]float64{}
			for _, name := range []string{"app/[id]/(shop)/a b.t", "it's \"$HOME\" `x`.t", "größe.t", "*.t", `back\slash.t`, "-rf.t", "tab\t.t", "a;touch x.t", "app/i/(shop)/a_b.t"} {
				seconds[name] = 1
			}
			s := newSite(t).suiteOf(seconds)
			job := fault(s.jobIn(mode), 0, `cat "$PTB_FILES_PATH" >>"$OUT/verbatim"`).With("PTB_GLOB=**/*.t")
			job.Name = "e2e'; DROP TABLE x; $(y) [chrome]"
			results := s.green(job.Parallel(2)...)
			if got := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(read(t, s.out+"/verbatim"), "\n"), "\n")); !slices.Equal(got, s.files) {
				t.Errorf("PTB_FILES_PATH had %q", got)
			}
			s.files[slices.Index(s.files, "-rf.t")] = "./-rf.t"
			s.eachFileOnce(results...)
		})
	}
}

func TestTwentyTwoThousandFiles(t *testing.T) {
	s := newSite(t).suite(22_000)
	job := s.job(splitScript, `bash -c 'echo "a child sees $PTB_FILES"'`, `wc -l <"$PTB_FILES_PATH"`)
	r := s.green(job)[0]
	s.eachFileOnce(r)
	s.says(r.Log, "a child sees /PTB_FILES-is-too-long", "\n22000\n", "warning: these names take")

	r = s.green(fault(s.jobIn("queue"), 0, `IFS=' '; [[ $PTB_FILES == "$*" ]]`))[0]
	s.eachFileOnce(r)
	s.says(r.Log, "(part 2 of")
}

func TestListsFoldersMatricesAndSpareNodes(t *testing.T) {
	s := newSite(t).suite(3)
	t.Log("a node with nothing to run")
	results := s.green(s.job(splitScript).Parallel(5)...)
	s.eachFileOnce(results...)
	if s.says(results[4].Log, "nothing to run"); strings.Contains(results[4].Log, "./record") {
		t.Errorf("the script ran in %s", results[4])
	}

	t.Log("a matrix")
	job := s.job(splitScript)
	for i, name := range []string{"e2e: [chrome, 1/2]", "e2e: [firefox]"} {
		job.Name, job.Index, job.Total = name, i+1, 2
		s.eachFileOnce(s.green(job)...)
	}

	t.Log("a list in a folder")
	s.write("services/shop/packages.txt", "\ufeff./b\r\n\r\n./a\r\n./slow\r\n")
	r := s.green(s.job("cd $PTB_DIR", "../../record $PTB_FILES").With("PTB_GLOB=", "PTB_DIR=$CI_PROJECT_DIR/services/shop/", "PTB_LIST=packages.txt", "PTB_EXCLUDE=slow"))[0]
	if got := s.ran(r); !slices.Equal(got, []string{"./a", "./b"}) {
		t.Errorf("got %q", got)
	}
}

func TestMistakesFailBeforeTheScript(t *testing.T) {
	s := newSite(t).suite(2)
	s.write("odd/new\nline", "")
	for variables, words := range map[string][]string{
		"PTB_GLOB=t/[a":                 {`bad pattern "t/[a"`, "close each"},
		"PTB_GLOB=T/** PTB_DIR=odd":     {`"T/**" matches no file in`, "/odd"},
		"PTB_GLOB=../**":                {"leaves the folder"},
		"PTB_GLOB= PTB_LIST=gone.txt":   {"gone.txt", "commit it"},
		"PTB_GLOB=odd/*":                {`"odd/new\nline" has a newline`, "rename it"},
		"PTB_MODE=fast PTB_ON_ERROR=no": {"use split, queue or rerun", "use fail or run-all"},
		"PTB_DIR=nowhere":               {"no folder of the checkout"},
		"PTB_DIR=../..":                 {"outside the checkout"},
		"PTB_FILES=x":                   {"the job sets PTB_FILES"},
		"PTB_LIST=x":                    {"both set"},
		"PTB_GLOB= PTB_GLOBS=t/**":      {"both empty", "PTB_GLOBS isn't a variable"},
		"PTB_EXCLUDE=**":                {"leaves out all 2"},
		"PTB_POLICY=fixed:1":            {"fixed:600/120/3"},
	} {
		r := s.run(s.job(splitScript).With(strings.Fields(variables)...))
		if s.red(r, 1, words...); len(s.ran(r)) > 0 {
			t.Errorf("the script ran with %s", variables)
		}
	}
	jobs := s.job(splitScript).Parallel(2)
	s.green(jobs[0])
	s.red(s.run(jobs[1].With("PTB_EXCLUDE=t/00001.test", "PTB_ON_ERROR=run-all")), 1, `Only there: "t/00001.test"`)

	old := s.job(splitScript)
	old.Created = time.Now().AddDate(0, 0, -31)
	s.red(s.run(old), 1, "run a new pipeline")
}

func TestLearning(t *testing.T) {
	s := newSite(t).quickSuite(4)
	job := func() tr.Job { return reporting(s.job(splitScript)).With("PTB_TIMINGS_KEY=shared") }
	expect := func(want map[string]float64) {
		t.Helper()
		// An export would add hidden times, which depend on how long these batches happen to take.
		for path, seconds := range want {
			if s.db.Count(t, fmt.Sprintf("SELECT count(*) FROM test_balancing_timings JOIN test_balancing_files ON id = file_id WHERE path = '%s' AND abs(seconds - %g) < 1e-9", path, seconds)) != 1 {
				t.Errorf("%s isn't learned as %g s: %v", path, seconds, s.timings("shared"))
			}
		}
		if got := s.timings("shared"); len(got) != len(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	want := map[string]float64{"t/00000.test": 0.001, "t/00001.test": 0.002, "t/00002.test": 0.003, "t/00003.test": 0.004}
	s.says(s.green(job().Parallel(2)...)[0].Log, "4 new")
	expect(want)

	for bash, warning := range map[string]string{
		"rm junit.xml":                    "wrote no report",
		"truncate -s 80 junit.xml":        "cut off",
		"echo '<coverage/>' >junit.xml":   "isn't a JUnit report",
		"sed -i 's/t.0/other/' junit.xml": "names none of this batch's files",
		"sed -i /00002/d junit.xml":       `leaves out 1 file of this batch: "t/00002.test"`,
	} {
		s.says(s.green(fault(job(), 0, bash))[0].Log, warning)
		expect(want)
	}

	t.Log("failed tests teach nothing of files that have history, and need no warning")
	if r := s.green(fault(job(), 0, `sed -i 's/time="/&99/; s|/>|><failure/></testcase>|' junit.xml`))[0]; strings.Contains(r.Log, "warning") {
		t.Error(r)
	}
	expect(want)

	ts.Must(s.repo.Git("mv", "t/00003.test", "t/renamed.test"))(t)
	s.says(s.green(fault(job(), 0, "rm junit.xml"))[0].Log, " 0 new")
	want["t/renamed.test"] = 0.004
	expect(want)
}

func TestWallTimeStandsIn(t *testing.T) {
	s := newSite(t).suite(2)
	s.write("jest.xml", read(t, "../job/junit/testdata/jest-default.xml"))
	r := s.green(s.job("mkdir out; cp jest.xml out/1.xml; sleep 1").With("PTB_REPORTS=out/*.xml"))[0]
	s.says(r.Log, "addFileAttribute")
	got, wall := s.timings("test"), r.Main().Ended.Sub(r.Main().Began).Seconds()
	if a, b := got["t/00000.test"], got["t/00001.test"]; a+b < 1 || a+b > wall || math.Abs(a-b) > 1e-5 {
		t.Errorf("of %.1f s, the files got %v", wall, got)
	}
}

func TestMaintenanceHappensByItself(t *testing.T) {
	s := newSite(t).suite(1)
	result := s.start(s.job(gate("a")))
	s.awaitGate("a")
	s.eventually("maintenance was done", func() bool { return s.db.Count(t, "SELECT count(done_at) FROM test_balancing_maintenance") == 1 })
	s.eventually("no connection is held while tests run", func() bool { return s.db.Proxy.Open() == 0 })
	s.openGate("a")
	<-result
	s.says(s.ptb("maintain")+s.ptb("migrate"), "Made 0 partitions", "needs nothing")
}
