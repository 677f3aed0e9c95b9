package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"gitlab.com/ptb-ci/ptb/internal/report"
	"gitlab.com/ptb-ci/ptb/internal/sim"
	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestReportOfALiveRunAndARetry(t *testing.T) {
	const markup = "t/<img src=x onerror=alert(1)>\x1b[2J"
	seconds := map[string]float64{markup + "a": 90, markup + "b": 1, markup + "c": 1}
	s := newSite(t).suiteOf(seconds)
	s.teach(seconds)
	jobs := named(s.job(splitScript).With("PTB_TIMINGS_KEY=test"), "<b>rspec").Parallel(3)
	show := func(flags ...string) string {
		return s.ptb(append([]string{"report", "--pipeline", fmt.Sprint(jobs[0].Pipeline.ID)}, flags...)...)
	}
	s.run(fault(jobs[1], 0, "exit 1"))
	live := s.start(fault(jobs[0], 0, gate("a")))
	s.awaitGate("a")
	if text := show(); !regexp.MustCompile(`unfinished.*\n\nnode .*\n1 +▶.*\n2 +✗.*\n3 +hasn't started`).MatchString(text) {
		t.Errorf("the live run shows as:\n%s", text)
	}

	s.openGate("a")
	<-live
	s.green(jobs[1].Retry(), jobs[2])
	text, page, g := show(), show("--html"), decode[report.Report](t, show("--json")).Groups[0]
	s.says(text, "2 retry", "Not all files were timed")
	s.says(page, "&lt;img src=x", "&lt;b&gt;rspec")
	if strings.Contains(text, "\x1b") || strings.Contains(page, "<img") || strings.Contains(page, "ZgotmplZ") {
		t.Errorf("markup got through:\n%s\n%s", text, page)
	}
	if !g.Finished || len(g.Attempts) != 4 || g.Attempts[0].Expected != 90 || g.Attempts[1].Batches[0].State != report.Failed || !g.Attempts[2].Retry {
		t.Errorf("got %+v", g)
	}
	s.says(s.ptbFails("report", "--pipeline", "1"), "has no balanced job")
}

func TestListAndSimulateNeedNoServer(t *testing.T) {
	s := newSite(t).suite(3)
	s.config = "/nonexistent"
	if got := s.ptb("list", "--exclude", "t/*1.test", "t/**"); got != "t/00000.test\nt/00002.test\n" {
		t.Errorf("got %q", got)
	}
	s.says(s.ptbFails("list", "nothing/*"), "matches no file")

	s.write("timings.json", `{"a": 100, "b": 10, "c": 50, "d": 40}`)
	exact := []string{"simulate", "--nodes", "1-2,4", "--startup", "0s", "--drift", "0", "--speed-spread", "0"}
	got := decode[struct{ Forecasts []sim.Forecast }](t, s.ptb(append(exact, "--json", "timings.json")...)).Forecasts
	if want := "150 100 200"; fmt.Sprintf("%.0f %.0f %.0f", got[1].Count.Seconds, got[1].Split.Seconds, got[0].Queue.Seconds) != want {
		t.Errorf("got %+v", got)
	}
	s.says(s.ptb(append(exact, "timings.json")...), "With 2 nodes", "1 min 40 s  a")
	s.says(s.ptbFails("simulate", "--nodes", "0", "timings.json")+s.ptbFails("simulate", "timings.json", "--json"), "from 1 to 200", "flags first")
}

func TestImportMatchesAgainstACheckout(t *testing.T) {
	s := newSite(t).suiteOf(map[string]float64{"tests/v1.2/test_legacy.py": 0})
	s.ptb("timings", "import", "--project", fmt.Sprint(s.repo.Project), "--job", "test", "--checkout", ".", fixtures.Checkout()+"/internal/job/junit/testdata/pytest.xml")
	if got := s.timings("test"); len(got) != 1 || got[s.files[0]] != 0.201 {
		t.Errorf("got %v", got)
	}
}

func TestDoctorFailsOnlyForWhatBreaksAJob(t *testing.T) {
	s := newSite(t, cancelling("redis://"+ts.FreeAddress()))
	s.says(s.ptb("doctor"), "schema is at version 0", "warning  Redis", "cure: check redis_url", "jobs can read ptb's secrets", "gitlab-runner: on the job's PATH")
	for settings, words := range map[string]string{
		`run_as = "no-such-user"`:               "useradd",
		"[delegate]\nrun_exec = \"/no/driver\"": "make it executable",
		"colour = 1":                            "unknown key",
	} {
		s.configure(settings)
		s.says(s.ptbFails("doctor"), "BROKEN", words)
	}
	s.configure()
	s.db.Proxy.Always(ts.Cut)
	if out := s.ptbFails("doctor"); !strings.Contains(out, "cure: check database_url") || strings.Contains(out, ts.Password) {
		t.Error(out)
	}
}

// register reads a [[runners]] block as the runner would.
func register(t *testing.T, text string) tr.Driver {
	var file struct {
		Runners []struct {
			Executor string
			Custom   map[string]toml.Primitive
		}
	}
	meta := ts.Must(toml.Decode(text, &file))(t)
	if len(file.Runners) != 1 || file.Runners[0].Executor != "custom" {
		t.Fatalf("a template has one custom runner:\n%s", text)
	}
	command := func(stage string) (args []string) {
		var program string
		ts.Check(t, meta.PrimitiveDecode(file.Runners[0].Custom[stage+"_exec"], &program))
		if given, ok := file.Runners[0].Custom[stage+"_args"]; ok {
			ts.Check(t, meta.PrimitiveDecode(given, &args))
		}
		return append([]string{program}, args...)
	}
	return tr.Driver{Config: command("config"), Prepare: command("prepare"), Run: command("run"), Cleanup: command("cleanup")}
}

func TestRunnerBlocksWork(t *testing.T) {
	s := newSite(t).suite(4)
	s.Driver = register(t, s.ptb("runner-config"))
	s.eachFileOnce(s.green(s.job(queueScript).Parallel(2)...)...)

	s.Driver = register(t, strings.ReplaceAll(read(t, fixtures.Checkout()+"/runner-config.example.toml"), "/usr/local/bin", filepath.Dir(binary)))
	s.Env = []string{"PTB_CONFIG=" + s.config}
	s.eachFileOnce(s.green(s.job(splitScript).Parallel(2)...)...)
}

func TestTheDebianPackageRunsAPipeline(t *testing.T) {
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		t.Skip("skipped: dpkg-deb is missing")
	}
	s := newSite(t).suite(4)
	unpack := exec.Command("bash", "-ec", `make -s -C "$0" dist VERSION=v9.8.7 OUT="$PWD" TARGETS=linux/$1; dpkg-deb -x ./*.deb root; ls ./*.rpm ./*.tar.gz
		PATH=$PWD/root/usr/bin:$PATH; . root/usr/share/bash-completion/completions/ptb; set +e
		COMP_WORDS=(ptb sim) COMP_CWORD=1; _ptb; echo "completes ${COMPREPLY[*]}"
		COMP_WORDS=(ptb timings import --pro) COMP_CWORD=3; _ptb; echo "completes ${COMPREPLY[*]}"; ptb --version`, fixtures.Checkout(), runtime.GOARCH)
	unpack.Dir = s.Dir
	out, err := unpack.CombinedOutput()
	if s.says(string(out), "completes simulate\n", "completes --project\n", "ptb version v9.8.7"); err != nil {
		t.Fatal(err)
	}
	ts.Must(os.Stat(s.Dir + "/root/usr/lib/systemd/system/ptb-serve.service"))(t)
	stage := func(name string) []string { return []string{s.Dir + "/root/usr/bin/ptb-" + name, "--config", s.config} }
	s.Driver = tr.Driver{Config: stage("config"), Prepare: stage("prepare"), Run: stage("run"), Cleanup: stage("cleanup")}
	s.eachFileOnce(s.green(s.job(queueScript).Parallel(2)...)...)
}
