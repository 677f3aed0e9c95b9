package e2e

import (
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestAnOutage(t *testing.T) {
	ts.EachBackend(t, func(t *testing.T, backend ts.Backend) {
		s := newSiteOn(t, backend.Database(t)).suite(30)
		s.ptb("migrate")
		// during runs a node whose database hangs from its first batch on.
		during := func(job tr.Job) tr.Result {
			name := fmt.Sprint(job.ID)
			s.configure(`database_retry = "6s"`)
			result := s.start(fault(job, 1, gate(name)))
			s.awaitGate(name)
			s.db.Proxy.Always(ts.Hang)
			defer s.db.Proxy.Judge(nil)
			s.openGate(name)
			return <-result
		}
		queued := s.job(queueScript + " || true").Parallel(3)[0]
		s.red(during(queued), 0, "the database is unavailable")
		s.eachFileOnce(s.green(queued.Retry())...)

		r := during(s.job(queueScript).With("PTB_ON_ERROR=run-all").Parallel(3)[0])
		if s.eachFileOnce(r); r.Status != "success" {
			t.Error(r)
		}
		r = during(s.job(splitScript).Parallel(1)[0])
		if s.says(r.Log, "nothing was learned"); r.Status != "success" {
			t.Error(r)
		}

		s.configure(`database_retry = "200ms"`)
		s.db.Proxy.Always(ts.Cut)
		s.red(s.run(s.job(splitScript)), 0, "the database is unavailable")
		for _, mode := range modes {
			s.eachFileOnce(s.green(s.jobIn(mode).With("PTB_ON_ERROR=run-all").Parallel(2)[1])...)
		}
	})
}

func TestTwoAttemptsOfOneNodeAtOnce(t *testing.T) {
	ts.EachBackend(t, func(t *testing.T, backend ts.Backend) {
		s := newSiteOn(t, backend.Database(t)).suite(30)
		job := s.job(queueScript).Parallel(3)[0]
		zombie := s.start(fault(job, 1, gate("a")))
		s.awaitGate("a")
		retry := s.green(job.Retry())[0]
		s.openGate("a")
		r := <-zombie
		s.red(r, 1, "a newer attempt")
		if s.eachFileOnce(retry); !reflect.DeepEqual(s.batches(r), s.batches(retry)[:1]) {
			t.Error("the attempts' batches differ")
		}
	})
}

func TestAllNodesDieAndOnlySomeAreRetried(t *testing.T) {
	ts.EachBackend(t, func(t *testing.T, backend ts.Backend) {
		s := newSiteOn(t, backend.Database(t)).suite(40)
		jobs, driver := s.job(queueScript).Parallel(3), 0
		s.OnCall = func(_ tr.Job, _ string, pid int) { driver = pid }
		var dead []tr.Result
		for i, job := range jobs {
			name := string(rune('a' + i))
			result := s.start(fault(job, 1, gate(name)))
			s.awaitGate(name)
			ts.Check(t, syscall.Kill(-driver, syscall.SIGKILL))
			dead = append(dead, <-result)
			s.red(dead[i], 0)
		}
		s.OnCall = nil
		// The retry drains the queue, but leaves the dead nodes' files to them.
		retry := s.green(jobs[1].Retry())[0]
		s.eachFileOnce(dead[0], retry, dead[2])
		s.eachFileOnce(append(s.green(jobs[0].Retry(), jobs[2].Retry()), retry)...)
		s.nothingIsLeft()
	})
}

func TestARestoredDumpReplaysAndGoesOn(t *testing.T) {
	s := newSite(t).suite(30)
	jobs := reporting(s.job(queueScript)).Parallel(2)
	first, learned := s.green(jobs...)[0], s.timings("test")

	restored := ts.Plain.Database(t)
	if out, err := exec.Command("bash", "-o", "pipefail", "-c", `pg_dump -Fc "$0" | pg_restore -d "$1"`, s.db.Direct, restored.Direct).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.db = restored
	s.configure()
	if got := s.timings("test"); len(learned) != len(s.files) || !reflect.DeepEqual(got, learned) {
		t.Errorf("the timings were %v, and are %v", learned, got)
	}
	if retry := s.green(jobs[0].Retry())[0]; !reflect.DeepEqual(s.batches(retry), s.batches(first)) {
		t.Error("the retry's batches differ")
	}
	s.eachFileOnce(s.green(s.job(queueScript).Parallel(2)...)...)
}

func TestAFullDisk(t *testing.T) {
	needRoot(t)
	s := newSite(t).suite(2000)
	small := ts.OpenDir(t)
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=24m", "ptb-test", small).CombinedOutput(); err != nil {
		t.Skipf("skipped: can't mount a small disk: %s", out)
	}
	defer func() { ts.Check(t, exec.Command("umount", small).Run()) }()
	ts.Check(t, exec.Command("ln", "-s", small, s.Dir+"/builds").Run())

	for _, mode := range []string{"queue", "rerun"} {
		// With the last list gone too, there is no room for the next.
		job := s.jobIn(mode).Parallel(4)[0]
		r := s.run(fault(job, 1, `rm "$PTB_FILES_PATH"; cat /dev/zero >filler; true`))
		if s.says(strings.ToLower(r.Log), "no space left"); r.Status != "failed" || len(s.batches(r)) != 1 {
			t.Error(r)
		}
		ts.Check(t, exec.Command("rm", r.Checkout+"/filler").Run())
		s.eachFileOnce(s.green(job.Retry())...)
	}
}
