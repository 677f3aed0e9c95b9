package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/report"
	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

const (
	firstRelease = "5cf5598f25f106459ce8131072e5c15d4deda4f7"
	upgradeHint  = "upgrade ptb on this host"
)

// buildRelease builds beside the new binary, where TestMain cleans up.
var buildRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(filepath.Dir(binary), "..", "release")
	const script = `mkdir "$1" && git -C "$0" archive "$2" | tar -x -C "$1" && make -C "$1" build VERSION=v0.1.0 BIN=bin/ptb BUILDFLAGS=-buildvcs=false`
	if out, err := exec.Command("bash", "-o", "pipefail", "-c", script, fixtures.Checkout(), dir, firstRelease).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the first release: %w: %s", err, out)
	}
	return dir + "/bin/ptb", nil
})

// releasedBinary is ptb as it was first released.
func releasedBinary(t testing.TB) string {
	if out, err := exec.Command("git", "-C", fixtures.Checkout(), "cat-file", "-e", firstRelease).CombinedOutput(); err != nil {
		t.Skipf("skipped: git lacks the released commit %.7s; a shallow clone needs `git fetch --unshallow`. %s", firstRelease, out)
	}
	return ts.Must(buildRelease())(t)
}

// releasedHost is another runner on the site's database, with the released driver. It can run the site's jobs.
func (s *site) releasedHost(settings ...string) *site {
	host := newSiteOn(s.TB, s.db, settings...)
	host.Driver = tr.Subcommands(releasedBinary(s), "--config", host.config)
	return host
}

// throughServer runs a job that was written for the driver on a new runner that has none.
func (s *site) throughServer() func(tr.Job) tr.Result {
	host := newSiteOn(s.TB, s.db).withServer()
	return func(job tr.Job) tr.Result { return host.run(job.With(host.variables...)) }
}

func (s *site) schemaVersion() int { return s.db.Count(s, "SELECT version FROM test_balancing_schema") }

// expectReplay checks that a retry passed, and began with the batches of the earlier attempt.
func (s *site) expectReplay(earlier, retry tr.Result) {
	s.Helper()
	had, got := s.batches(earlier), s.batches(retry)
	if retry.Status != "success" || len(got) < len(had) || len(had) > 0 && !reflect.DeepEqual(got[:len(had)], had) {
		s.Errorf("the earlier attempt had %q, and the retry %q: %s", had, got, retry)
	}
}

// storedData is what a binary shows of the database and the Redis index.
type storedData struct {
	Reports []report.Report
	Batches []string
	Timings map[string]map[string]float64 // by group
	Index   string
}

func (s *site) readWith(program string, pipelines ...tr.Pipeline) storedData {
	ptb := func(args ...string) string {
		cmd := s.command(args...)
		cmd.Path = program
		return string(ts.Must(cmd.Output())(s))
	}
	project := fmt.Sprint(s.repo.Project)
	data := storedData{Timings: map[string]map[string]float64{}, Index: ptb("ref", "--project", project, "--branch", "feature")}
	for _, pipeline := range pipelines {
		id := fmt.Sprint(pipeline.ID)
		r := decode[report.Report](s, ptb("report", "--pipeline", id, "--json"))
		for i, g := range r.Groups {
			data.Timings[g.Name] = decode[map[string]float64](s, ptb("timings", "export", "--project", project, "--job", g.Name))
			data.Batches = append(data.Batches, ptb("batches", "--pipeline", id, "--job", g.Name, "--node", "1"))
			if r.Groups[i] = asReleased(g); !g.Finished {
				r.Groups[i] = withoutTimes(g)
			}
		}
		data.Reports = append(data.Reports, r)
	}
	return data
}

// asReleased keeps the measurements that the release's report has too. Its estimates were made in another way.
func asReleased(g report.Group) report.Group {
	return report.Group{
		Project: g.Project, Name: g.Name, Mode: g.Mode, Nodes: g.Nodes, Files: g.Files, NewFiles: g.NewFiles, Pending: g.Pending, Finished: g.Finished,
		Seconds: g.Seconds, Busy: g.Busy, Idle: g.Idle, Startup: g.Startup, Attempts: g.Attempts,
	}
}

// withoutTimes leaves out all that changes as a running batch gets older.
func withoutTimes(g report.Group) report.Group {
	kept := report.Group{Name: g.Name, Mode: g.Mode, Nodes: g.Nodes, Files: g.Files, Pending: g.Pending}
	for _, a := range g.Attempts {
		for i := range a.Batches {
			a.Batches[i].Seconds = 0
		}
		kept.Attempts = append(kept.Attempts, report.Attempt{Node: a.Node, Job: a.Job, Files: a.Files, Batches: a.Batches})
	}
	return kept
}

func TestTheReleasesDataOpensWhole(t *testing.T) {
	settings := cancelling(ts.NewRedis(t).URL())
	s := newSite(t, settings, "[serve]", `webhook_secret = "sesame"`).suite(24)
	old := s.releasedHost(settings)

	older, finished := s.job().Pipeline, map[string][]tr.Result{}
	for _, mode := range modes {
		job := named(reporting(s.jobIn(mode)), mode)
		job.Pipeline = older
		finished[mode] = old.green(job.Parallel(2)...)
	}
	// In each of these runs, node 1 dies in its second batch and node 2 never starts.
	halfDone := reporting(s.job(queueScript)).With("PTB_POLICY=fixed:12/3/3")
	forDriver, forServer := named(halfDone, "for-driver").Parallel(2), named(halfDone, "for-server").Parallel(2)
	dieMidway := func(job tr.Job) tr.Result { return old.run(fault(job, 2, "kill -9 $PPID")) }
	deadForDriver, deadForServer := dieMidway(forDriver[0]), dieMidway(forServer[0])

	stored := s.readWith(releasedBinary(t), older, halfDone.Pipeline)
	s.says(stored.Index, fmt.Sprint("\n", older.ID, " "), fmt.Sprint("\n", halfDone.Pipeline.ID, " "), "no: it is the latest")
	pending := 0
	for _, g := range stored.Reports[1].Groups {
		pending += g.Pending
	}
	if len(stored.Timings) != 5 || len(stored.Timings["queue"]) != len(s.files) || pending == 0 {
		t.Fatalf("the release stored less than this test needs: %+v", stored)
	}
	expectSameData := func(when string) {
		if got := s.readWith(binary, older, halfDone.Pipeline); !reflect.DeepEqual(got, stored) {
			t.Errorf("%s, the data is\n%+v\nand it was\n%+v", when, got, stored)
		}
		_, metrics := request("GET", s.serve()+"/metrics", nil)
		s.says(metrics, "ptb_postgres_up 1\n", "ptb_redis_up 1\n", "ptb_runs 5\n", "ptb_unfinished_runs 2\n", fmt.Sprintln("ptb_pending_files", pending))
	}
	expectSameData("before the migration")
	if version := s.schemaVersion(); version != 1 {
		t.Fatalf("reading migrated the schema to version %d", version)
	}
	s.ptb("migrate")
	if s.schemaVersion() == 1 {
		t.Fatal("`ptb migrate` left the schema at version 1")
	}
	expectSameData("after the migration")

	for _, mode := range modes {
		var retries []tr.Result
		for _, earlier := range finished[mode] {
			retry := s.run(earlier.Job.Retry())
			s.expectReplay(earlier, retry)
			retries = append(retries, retry)
		}
		s.eachFileOnce(retries...)
	}
	finish := func(run func(tr.Job) tr.Result, jobs []tr.Job, dead tr.Result) {
		newcomer, retry := run(jobs[1]), run(jobs[0].Retry())
		s.expectReplay(dead, retry)
		s.eachFileOnce(newcomer, retry)
		if newcomer.Status != "success" || len(s.batches(newcomer)) == 0 {
			t.Errorf("expected the pending files to pass in %s", newcomer)
		}
	}
	onServer := s.throughServer()
	finish(s.run, forDriver, deadForDriver)
	finish(onServer, forServer, deadForServer)
	for _, pipeline := range []tr.Pipeline{older, halfDone.Pipeline} {
		if r := onServer(tr.Job{Pipeline: pipeline, Name: "verify", Script: []string{"ptb verify"}}); r.Status != "success" {
			t.Error(r)
		}
	}
}

func TestTheReleaseSharesARunWithNewNodes(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			s := newSite(t).suite(24)
			s.ptb("migrate")
			hosts := []func(tr.Job) tr.Result{s.releasedHost().run, s.run}
			if mode == "queue" { // the one mode in which a script works unchanged with no driver
				hosts = append(hosts, s.throughServer())
			}
			for range 2 { // first the release seeds the run, and then a new binary does
				jobs := reporting(s.jobIn(mode)).With("PTB_POLICY=fixed:12/0.0001/1.5").Parallel(len(hosts))
				attempts := s.runTogether(hosts, jobs)
				s.eachFileOnce(attempts...)
				// Each job moves on from host to host, so each kind of host retries each other kind's job.
				for shift := 1; shift < len(hosts); shift++ {
					retries := make([]tr.Result, len(jobs))
					for i, job := range jobs {
						retries[i] = hosts[(i+shift)%len(hosts)](job.Retry())
						s.expectReplay(attempts[i], retries[i])
					}
					s.eachFileOnce(retries...)
				}
				slices.Reverse(hosts)
			}
		})
	}
}

// runTogether runs each job on its host, and expects it to pass. No first batch ends until all of the jobs have one.
func (s *site) runTogether(hosts []func(tr.Job) tr.Result, jobs []tr.Job) []tr.Result {
	results := make([]tr.Result, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		name := fmt.Sprint(job.ID)
		running.Go(func() { results[i] = hosts[i](fault(job, 1, gate(name))) })
		s.awaitGate(name)
	}
	for _, job := range jobs {
		s.openGate(fmt.Sprint(job.ID))
	}
	running.Wait()
	for _, r := range results {
		if r.Status != "success" {
			s.Fatalf("expected success of %s", r)
		}
	}
	return results
}

func TestAQueueAndADriverOfDifferentReleases(t *testing.T) {
	// works checks that the files run, that their times are learned, and that a failure and a retry count.
	works := func(s, host *site, program string) {
		jobs := reporting(s.job(program + " queue -- ./record")).Parallel(2)
		s.eachFileOnce(host.green(jobs...)...)
		if learned := s.timings("test"); len(learned) != len(s.files) || learned["t/00002.test"] != 0.003 {
			s.Errorf("the timings are %v", learned)
		}
		job := s.job(program + " queue -- ./record").Parallel(1)[0]
		failed := host.run(fault(job, 1, "exit 7"))
		s.red(failed, 7)
		s.says(failed.Log, " failed after ", ": it ran 12 files\nptb: failed: batch 1, with exit code 7: ")
		s.expectReplay(failed, host.run(job.Retry()))
	}
	t.Parallel()
	t.Run("released queue", func(t *testing.T) {
		s := newSite(t).quickSuite(12)
		works(s, s, releasedBinary(t))
	})
	t.Run("released driver", func(t *testing.T) {
		s := newSite(t).quickSuite(12)
		old := s.releasedHost()
		works(s, old, binary)
		for _, command := range []string{"split", "queue --glob 't/*1.test'", "queue --group shared --node 1/2"} {
			r := old.run(s.job(binary + " " + command + " -- ./record").With("PTB_MODE=queue"))
			if s.says(r.Log, upgradeHint); r.Status != "failed" || len(s.ran(r)) > 0 {
				t.Errorf("expected `ptb %s` to run nothing in %s", command, r)
			}
		}
	})
}

func TestARunWithItsOwnPlacesRefusesTheRelease(t *testing.T) {
	s := newSite(t).suite(12)
	old := s.releasedHost()
	job := s.job("ptb queue --group shared --node 1/2 -- ./record")
	s.eachFileOnce(s.green(job)...)

	// By their names, these are the same run's nodes: the one that is taken, and the one that is free.
	job.Name, job.Script = "shared", []string{queueScript}
	for _, node := range job.Parallel(2) {
		r := old.run(node)
		if s.says(r.Log, upgradeHint); r.Status != "failed" || len(s.ran(r)) > 0 {
			t.Errorf("expected no file to run in %s", r)
		}
	}
}
