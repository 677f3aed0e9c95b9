package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

var (
	// Vitest 3.0 ends its output with an invisible code that shows the cursor.
	headline = regexp.MustCompile(`(?m)^(\x1b\[\?25h)?ptb: (.* (passed|failed|was stopped) after \d.*: it ran|nothing to run:) `)
	pageLine = regexp.MustCompile(`(?m)^ptb: the run's page: (\S+)$`)
)

// summary is the last summary in a job's log, and all of ptb's lines after it. Nothing else of ptb's may follow, such as a section.
func (s *site) summary(r tr.Result) (text string) {
	s.Helper()
	found := headline.FindAllStringIndex(r.Log, -1)
	if len(found) == 0 {
		s.Fatalf("no summary in %s", r)
	}
	for line := range strings.Lines(r.Log[found[len(found)-1][0]:]) {
		if strings.Contains(line, "ptb: ") || strings.Contains(line, ":ptb_") {
			text += line
		}
	}
	s.omitsAll(text, ":ptb_")
	return text
}

// repeats takes the command that the summary gives for a failure, and runs it as a developer would: in a checkout
// of its own, with no ptb and none of the job's variables. It expects the tests to record the given lines.
func (s *site) repeats(r tr.Result, failure string, setUp []string, expected ...string) {
	s.Helper()
	_, rest, _ := strings.Cut(s.summary(r), failure)
	_, rest, found := strings.Cut(rest, "\nptb:   repeat: ")
	command, _, _ := strings.Cut(rest, "\n")
	if !found || strings.Contains(command, r.Checkout) {
		s.Fatalf("expected a command for %q, without the job's checkout, in %s", failure, r)
	}
	dir := s.TempDir()
	ts.Must(s.repo.Git("clone", "-q", ".", dir+"/checkout"))(s)
	cmd := exec.Command("bash", "-ec", strings.Join(append(slices.Clone(setUp), command), "\n"))
	cmd.Dir, cmd.Env = dir+"/checkout", append(os.Environ(), "OUT="+dir, "RECORD="+dir+"/record")
	out, _ := cmd.CombinedOutput()
	record, _ := os.ReadFile(dir + "/record")
	if got := strings.Split(strings.TrimSpace(string(record)), "\n"); !slices.Equal(got, expected) {
		s.Errorf("%s\nran %q, not %q:\n%s", command, got, expected, out)
	}
}

// reportsCases is a test command with two cases for each file. The second fails if the file's name has "bad" in it, and is otherwise skipped.
const reportsCases = `#!/usr/bin/env bash
[[ $RECORD ]] && printf '%s\n' "$@" >>"$RECORD"
for file; do
  [[ $file == *bad* ]] && outcome='<failure/>' code=3 || outcome='<skipped/>'
  echo "<testsuite file=\"$file\"><testcase name=\"adds\"/><testcase name=\"pays&#10;twice\">$outcome</testcase></testsuite>"
done >junit.xml
exit ${code:-0}`

func TestASummaryWithoutAFramework(t *testing.T) {
	s := newSite(t).suite(2).withServer()
	const odd = "bad $(>made) 'é'.test"
	for _, name := range []string{"check", "a.test", "b.test", odd} {
		s.write("my app/"+name, reportsCases)
	}
	job := s.plain("cd 'my app'", `ptb queue --dir 'my app' --glob '*.test' -- "$PWD/check"`).With(oneFileABatch)
	r := s.run(job.With("PTB_REPORTS=junit.xml"))
	s.says(s.summary(r), "node 1 of 1 of test failed after", ": it ran 3 files and 6 cases (1 failed, 2 skipped)\nptb: failed: "+odd+`: pays\ntwice`)
	s.repeats(r, "failed: "+odd, nil, odd)
	links := pageLine.FindAllStringSubmatch(r.Log, -1)
	if len(links) != 2 || !strings.HasPrefix("PTB_URL="+links[0][1], s.variables[0]+"/run?") || !strings.HasSuffix(s.summary(r), links[0][0]+"\n") {
		t.Fatalf("expected the link twice, and last, in %s", r)
	}
	s.says(r.Log, " new\n"+links[0][0])

	job.Pipeline = job.Again()
	r = s.run(job)
	s.says(s.summary(r), ": it ran 3 files\nptb: failed: batch ", ", with exit code 3: ")
	s.repeats(r, "failed: batch", nil, odd)

	t.Log("ptb's own error comes before the summary, and a long list is cut short")
	r = s.run(fault(s.suite(14).job(queueScript), 0, "exit 1").With(oneFileABatch, "PTB_FAIL_FAST=12"))
	s.red(r, 1, "--fail-fast 12 stops this node")
	if s.omitsAll(s.summary(r), "--fail-fast"); strings.Count(s.summary(r), "repeat: ./record t/") != 10 || strings.Count(r.Log, "stops this node") != 1 {
		t.Error(r)
	}
	s.says(s.summary(r), "failed: 2 more")

	nodes := s.job(queueScript).Parallel(2)
	s.says(s.summary(s.green(nodes[0])[0]), "node 1 of 2 of test passed after", ": it ran 14 files\nptb: the run's page: ")
	s.says(s.summary(s.green(nodes[1])[0]), "nothing to run: the other nodes", "\nptb: the run's page: ")
}

func TestASummaryOfACancelledJob(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		job := s.suite(3).jobIn("rerun")
		if len(s.variables) > 0 {
			job = s.jobIn("queue")
		}
		result := make(chan tr.Result)
		go func() { result <- s.Run(ctx, fault(job, 2, gate("a")).With(oneFileABatch)) }()
		s.awaitGate("a")
		cancel()
		s.says(s.summary(<-result), "node 1 of 1 of test was stopped after", ": it ran 1 file, and left 1 file unfinished")
	})
}

// annotationsIn reads the links of a file by their sections.
func (s *site) annotationsIn(name string) map[string][]string {
	links := map[string][]string{}
	type entry struct {
		Link struct{ Label, URL string } `json:"external_link"`
	}
	for section, entries := range decode[map[string][]entry](s, read(s, s.out+"/"+name)) {
		for _, e := range entries {
			links[section] = append(links[section], e.Link.Label+" at "+e.Link.URL)
		}
	}
	return links
}

// expectLinks checks a file's sections: the job's has the links of its log, with their groups, and the others are as named.
func (s *site) expectLinks(r tr.Result, name string, groups []string, others ...string) {
	s.Helper()
	got := s.annotationsIn(name)
	want := map[string][]string{}
	links := slices.CompactFunc(pageLine.FindAllStringSubmatch(r.Log, -1), slices.Equal)
	for i, group := range groups[:min(len(groups), len(links))] {
		section := fmt.Sprint("ptb_job_", r.Job.ID)
		want[section] = append(want[section], "ptb: the run of "+group+" at "+links[i][1])
	}
	for _, section := range others {
		want[section] = []string{"Docs at https://docs.example.com"}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) || len(links) != len(groups) {
		s.Errorf("%s has %q, not %q, after %s", name, got, want, r)
	}
}

const docsLink = `[{"external_link": {"label": "Docs", "url": "https://docs.example.com"}}]`

func TestTheDriversSummaryAndAnnotations(t *testing.T) {
	s := newSite(t, "[serve]", `public_url = "https://ptb.example.com"`).suite(2)
	s.write("check", reportsCases)
	s.write("t/bad.test", "")
	s.write("t/links.json", `{"ptb_job_1": `+docsLink+`, "of an earlier job": `+docsLink+`}`)
	job := reporting(s.job("cp t/links.json $OUT/early", `echo '{"own": `+docsLink+`}' >t/links.json`, "./check $PTB_FILES"))
	job.AfterScript = []string{"cp t/links.json $OUT/late"}
	r := s.run(job.With("PTB_ANNOTATIONS=t/links.json"))
	s.red(r, 3)
	s.says(s.summary(r), ": it ran 3 files and 6 cases (1 failed, 2 skipped)\nptb: failed: t/bad.test: pays\\ntwice\nptb: the run's page: https://ptb.example.com/run?")
	s.expectLinks(r, "early", []string{"test"})
	s.expectLinks(r, "late", []string{"test"}, "own")

	t.Log("with no server there is no link")
	s.configure()
	job = s.job(splitScript, "cp t/links.json $OUT/early").With("PTB_ANNOTATIONS=t/links.json")
	r = s.green(job)[0]
	s.says(s.summary(r), ": it ran 3 files\nptb: for a page of this run, call `ptb report --html")
	s.expectLinks(r, "early", nil)
}

func TestAnnotationsOfTwoCalls(t *testing.T) {
	s := newSite(t).suite(2).withServer()
	hidden := component(t, "url=https://ptb.example.com")[".ptb"]
	file := hidden.Artifacts.Reports["annotations"]
	s.write(file, `{"ptb_job_1": `+docsLink+`}`)
	job := s.plain(slices.Concat(hidden.BeforeScript, []string{
		"cp " + file + " $OUT/early",
		`echo '{"own": ` + docsLink + `, "ptb_job_1": []}' >` + file,
		"(cd t && ptb split --group first --glob '{t/*,.ptb*}' -- true)",
		"ptb queue --group second --glob 't/*' -- ./record",
	})...).With("PTB_ANNOTATIONS=" + hidden.Variables["PTB_ANNOTATIONS"])
	job.AfterScript = []string{"cp " + file + " $OUT/late"}
	r := s.run(fault(job, 1, "kill -9 $PPID"))
	s.red(r, 137, "of first passed after", "it ran 2 files")
	s.omitsAll(r.Log, "warning: left out")
	s.expectLinks(r, "late", []string{"first", "second"}, "own")
	if early := s.annotationsIn("early"); len(early) > 0 {
		t.Errorf("the component left %q", early)
	}

	r = s.green(s.job("ptb split --group a --annotations t -- true", "ptb split --group b --annotations record -- true", "./record"))[0]
	s.says(r.Log, "warning: can't put the run's link in "+r.Checkout+"/t ", "something other than a JSON object")
}

func TestPytestsSummaryRepeatsOddCasesAndHidesSecrets(t *testing.T) {
	const tests = `import os, pytest
from notes import *
@pytest.mark.parametrize("what", ["a", "a::b $(c) 'd'", __file__])
def test_odd(what): ran(os.path.basename(what)); assert what == "a"
def test_secret():
    if not os.path.exists(mark := os.environ["RECORD"] + ".seen"):
        open(mark, "w").close()
        raise OSError(f"{os.environ['SHOP_TOKEN']} and {os.environ['DATABASE_URL']} " + "." * 1840 + os.environ["SHOP_TOKEN"])
`
	withPytests(t, pytestForSteering, map[string]string{
		"app/tests/test_odd.py": tests, "app/tests/test_broken.py": "open(__import__('os').environ['RECORD'], 'a').write('broken\\n'); 1 / 0",
		"app/tests/[id]/test_page.py": pytestCase("page", "assert False"), "app/tests/test_fine.py": pytestCase("fine", ""),
	}, func(s *site, _ string) {
		const token = "open-sesame-and-a-long-tail-of-more-characters-that-the-limit-cuts"
		setUp := []string{"export PYTHONPATH=$PWD PATH=$(dirname " + pythonWith(s, "newest") + "):$PATH"}
		job := s.plain("export PYTHONPATH=$PWD", "cd app", "ptb split --framework pytest -- "+pytestBare+"--junitxml=$PWD/junit.xml tests").
			With("SHOP_TOKEN="+token, "DATABASE_URL=postgres://shop:swordfish@db/shop").Parallel(1)[0]
		r := s.run(job)
		s.says(s.summary(r), ": it ran 4 files and 6 cases (4 failed)")
		s.repeats(r, "test_odd[a::b", setUp, "a::b $(c) 'd'")
		s.repeats(r, "test_odd[$CI_PROJECT_DIR", setUp, "a", "a::b $(c) 'd'", "test_odd.py")
		s.repeats(r, "test_page.py", setUp, "broken", "page") // the folder's other files are loaded, and not run
		s.repeats(r, "test_broken.py, as a whole", setUp, "broken")
		if failures := s.groupOf([]tr.Result{r}).Failures; len(failures) != 5 || !strings.Contains(fmt.Sprint(failures), "test_broken.py "+balance.WholeFile) {
			s.Errorf("the report's failures are %v", failures)
		}

		retry := job.Retry()
		ts.Check(s, os.WriteFile(fmt.Sprint(s.out, "/", retry.ID, ".seen"), nil, 0o644))
		s.run(retry)
		flaky := decode[[]balance.FlakyCase](s, s.ptb("flaky", "--json", "--project", fmt.Sprint(s.repo.Project)))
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
			s := newSite(t)
			s.write(p.file, p.text)
			s.green(s.plain("ptb queue --framework " + name + " -- " + p.command))
			const rows = "SELECT count(*) FROM test_balancing_case_timings WHERE "
			if s.db.Count(t, rows+"name LIKE '%slow' AND seconds >= 0.3") != 1 || s.db.Count(t, rows+"seconds > 0") != 2 {
				t.Error("expected the times of both cases")
			}
		})
	}
}
