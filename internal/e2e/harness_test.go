package e2e

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// binary is the installed ptb, with its stage links beside it.
var binary string

func TestMain(m *testing.M) {
	prefix, err := os.MkdirTemp("", "ptb-e2e-")
	if err != nil || os.Chmod(prefix, 0o755) != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(prefix) }()
	if out, err := exec.Command("make", "-C", fixtures.Checkout(), "install", "PREFIX="+prefix, "VERSION=v9.8.7", "BIN="+prefix+"/built").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, out)
	}
	binary = filepath.Join(prefix, "bin", "ptb")
	defer ts.StopShared()
	m.Run()
}

// site is a runner with ptb, a database, and a project.
type site struct {
	testing.TB
	*tr.Runner
	db                   ts.Database
	repo                 *tr.Repo
	files                []string
	variables            []string // of every job
	config, out, runtime string
	alone                bool // one job runs at a time, so none has taken over its checkout
}

func newSite(t testing.TB, settings ...string) *site {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	return newSiteOn(t, ts.Plain.Database(t), settings...)
}

func newSiteOn(t testing.TB, db ts.Database, settings ...string) *site {
	dir := ts.OpenDir(t)
	s := &site{TB: t, db: db, config: dir + "/config.toml", out: dir + "/out", runtime: dir + "/run"}
	s.Runner = ts.Must(tr.New(dir, tr.Subcommands(binary, "--config", s.config)))(t)
	ts.Check(t, os.Mkdir(s.runtime, 0o755))
	ts.Check(t, os.Mkdir(s.out, 0o777))
	ts.Check(t, os.Chmod(s.out, 0o777))
	s.configure(settings...)
	s.repo = ts.Must(tr.NewRepo(dir + "/repo"))(t)
	t.Cleanup(s.repo.Close)
	s.write("record", read(t, "testdata/record"))
	return s
}

func (s *site) configure(settings ...string) {
	text := fmt.Sprintf("database_url = %q\nruntime_dir = %q\nbuilds_dir = %q\ncache_dir = %q\n", s.db.URL, s.runtime, s.Dir+"/builds", s.Dir+"/cache")
	ts.Check(s, os.WriteFile(s.config, []byte(text+strings.Join(settings, "\n")), 0o600))
}

func read(t testing.TB, path string) string {
	t.Helper()
	return string(ts.Must(os.ReadFile(path))(t))
}

func (s *site) write(name, content string) { ts.Check(s, s.repo.Write(name, content)) }

// suite adds test files under t/, which hold the seconds that they claim to take.
func (s *site) suite(count int) *site {
	seconds := map[string]float64{}
	for i := range count {
		seconds[fmt.Sprintf("t/%05d.test", i)] = float64(1 + i%7)
	}
	return s.suiteOf(seconds)
}

// quickSuite is suite in milliseconds, with a test command that really takes longer than any of its files.
func (s *site) quickSuite(count int) *site {
	seconds := map[string]float64{}
	for i := range count {
		seconds[fmt.Sprintf("t/%05d.test", i)] = float64(1+i%7) / 1000
	}
	s.variables = append(s.variables, "PAUSE=0.01")
	return s.suiteOf(seconds)
}

func (s *site) suiteOf(seconds map[string]float64) *site {
	for name, value := range seconds {
		s.write(name, fmt.Sprintln(value))
	}
	s.files = slices.Sorted(maps.Keys(seconds))
	return s
}

const (
	splitScript = "./record $PTB_FILES"
	queueScript = "ptb queue -- ./record"
)

var modes = []string{"split", "queue", "rerun"}

// plain pushes, and defines a job that isn't balanced.
func (s *site) plain(script ...string) tr.Job {
	return tr.Job{Pipeline: ts.Must(s.repo.Push())(s), Name: "test", Script: script, Variables: []string{"OUT=" + s.out}}.With(s.variables...)
}

func (s *site) job(script ...string) tr.Job { return s.plain(script...).With("PTB_GLOB=t/**") }

func (s *site) jobIn(mode string) tr.Job {
	if mode == "queue" {
		return s.job(queueScript)
	}
	return s.job(splitScript).With("PTB_MODE=" + mode)
}

func reporting(job tr.Job) tr.Job {
	job.JUnit = []string{"junit.xml"}
	return job.With("REPORT=junit.xml")
}

// checked holds every job to leaving nothing behind and showing no secret.
func (s *site) checked(results ...tr.Result) []tr.Result {
	s.Helper()
	for _, r := range results {
		for _, secret := range []string{ts.Password, ts.RedisPassword, testgitlab.Token} {
			if strings.Contains(r.Log+r.RunnerLog, secret) {
				s.Errorf("a secret shows in %s", r)
			}
		}
		if _, err := os.Stat(r.Checkout + ".tmp/ptb"); err == nil && s.alone {
			r.Leftovers = append(r.Leftovers, "the folder beside the checkout")
		}
		if len(r.Leftovers) > 0 || strings.Contains(r.Log, "panic") {
			s.Errorf("%q are left by %s", r.Leftovers, r)
		}
	}
	return results
}

func (s *site) run(job tr.Job) tr.Result {
	s.Helper()
	return s.checked(s.Run(s.Context(), job))[0]
}

func (s *site) start(job tr.Job) <-chan tr.Result {
	result := make(chan tr.Result, 1)
	go func() { result <- s.run(job) }()
	return result
}

func (s *site) green(jobs ...tr.Job) []tr.Result {
	s.Helper()
	results := s.checked(s.RunAll(s.Context(), jobs)...)
	for _, r := range results {
		if r.Status != "success" {
			s.Fatalf("expected success of %s", r)
		}
	}
	return results
}

// red expects the job's own failure, or with code 0 a system failure.
func (s *site) red(r tr.Result, code int, words ...string) {
	s.Helper()
	if r.Status != "failed" || r.ExitCode != code || r.SystemFailure != (code == 0) {
		s.Errorf("expected exit code %d of %s", code, r)
	}
	s.says(r.Log, words...)
}

func (s *site) says(text string, words ...string) {
	s.Helper()
	for _, want := range words {
		if !strings.Contains(text, want) {
			s.Errorf("expected %q in:\n%.8000s", want, text)
		}
	}
}

// batches is what the test command was really handed.
func (s *site) batches(r tr.Result) (batches [][]string) {
	text, _ := os.ReadFile(fmt.Sprint(s.out, "/", r.Job.ID))
	for line := range strings.Lines(string(text)) {
		batches = append(batches, strings.Split(strings.TrimSuffix(line, "\n"), "\x1f"))
	}
	return batches
}

func (s *site) ran(results ...tr.Result) (files []string) {
	for _, r := range results {
		files = append(files, slices.Concat(s.batches(r)...)...)
	}
	slices.Sort(files)
	return files
}

func (s *site) eachFileOnce(results ...tr.Result) {
	s.Helper()
	if got := s.ran(results...); !slices.Equal(got, s.files) {
		s.Errorf("ran %d files, not the %d there are: %.50q\n%s", len(got), len(s.files), got[:min(50, len(got))], results[0])
	}
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = s.repo.Dir, []string{"PATH=" + s.Dir + "/bin:" + os.Getenv("PATH"), "PTB_CONFIG=" + s.config}
	return cmd
}

// ptb runs a command that must succeed, and returns its standard output.
func (s *site) ptb(args ...string) string {
	s.Helper()
	cmd, stderr := s.command(args...), &strings.Builder{}
	cmd.Stderr = stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("ptb %q: %v\n%s%s", args, err, out, stderr)
	}
	return string(out)
}

func (s *site) ptbFails(args ...string) string {
	s.Helper()
	out, err := s.command(args...).CombinedOutput()
	if err == nil {
		s.Errorf("ptb %q succeeded: %s", args, out)
	}
	return string(out)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	ts.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (s *site) timings(key string) map[string]float64 {
	return decode[map[string]float64](s, s.ptb("timings", "export", "--project", fmt.Sprint(s.repo.Project), "--job", key))
}

func (s *site) teach(seconds map[string]float64) {
	path := s.Dir + "/timings.json"
	ts.Check(s, os.WriteFile(path, ts.Must(json.Marshal(seconds))(s), 0o600))
	s.ptb("timings", "import", "--project", fmt.Sprint(s.repo.Project), "--job", "test", path)
}

func (s *site) teachAll(each float64) {
	seconds := map[string]float64{}
	for _, file := range s.files {
		seconds[file] = each
	}
	s.teach(seconds)
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for giveUp := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			s.Fatal("it never came to be that " + what)
		}
	}
}

// gate is bash that waits in a job until the test opens it.
func gate(name string) string {
	return fmt.Sprintf(`: >"$OUT/at-%[1]s"; until [[ -e $OUT/open-%[1]s ]]; do sleep 0.05; done`, name)
}

func (s *site) awaitGate(name string) {
	s.Helper()
	s.eventually("a job reached the gate "+name, func() bool { _, err := os.Stat(s.out + "/at-" + name); return err == nil })
}

func (s *site) openGate(name string) { ts.Check(s, os.WriteFile(s.out+"/open-"+name, nil, 0o644)) }

// fault has the test command run bash in the given batch, or with 0 in all.
func fault(job tr.Job, batch int, bash string) tr.Job {
	if batch > 0 {
		job = job.With(fmt.Sprint("AT=", batch))
	}
	return job.With("FAULT=" + strings.ReplaceAll(bash, "$", "$$"))
}

func needRoot(t testing.TB) {
	if os.Geteuid() != 0 {
		t.Skip("skipped: it needs root")
	}
}
