package e2e

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/api"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// fleet is two replicas of ptb serve behind a balancer, for chaos among jobs that have no driver.
type fleet struct {
	site      *site
	program   string
	balancer  *ts.Balancer
	servers   [2]*server
	addresses [2]string
	admitted  sync.Map // the tokens of the jobs whose join a replica accepted
}

// trackedRecord is a test command that also notes the number of each batch that passes.
const trackedRecord = `#!/usr/bin/env bash
source ./record && echo "$PTB_BATCH" >>"$OUT/$CI_JOB_ID.passed"
`

func newFleet(s *site, program string) *fleet {
	f := &fleet{site: s, program: program}
	s.dropDriver()
	s.write("tracked", trackedRecord)
	f.balancer = ts.StartBalancer(s, func(r *http.Request, status int) {
		if r.URL.Path == "/v2/join" && status == http.StatusOK {
			f.admitted.Store(r.Header.Get(api.JobTokenHeader), true)
		}
	})
	for i := range f.servers {
		f.addresses[i] = ts.FreeAddress()
		f.start(i)
	}
	s.Cleanup(func() {
		for i := range f.servers {
			f.kill(i)
		}
	})
	return f
}

func (f *fleet) start(replica int) {
	running := &server{cmd: f.site.command("serve", "--listen", f.addresses[replica])}
	running.cmd.Path, running.cmd.Stderr = f.program, &running.log
	ts.Check(f.site, running.cmd.Start())
	f.servers[replica] = running
	f.site.eventually("a replica listens", func() bool { status, _ := request("GET", "http://"+f.addresses[replica]+"/", nil); return status != 0 })
}

// kill also checks the replica's log, since a panic in one call would otherwise pass for a lost answer.
func (f *fleet) kill(replica int) {
	f.servers[replica].kill()
	log := f.servers[replica].log.String()
	for _, unwanted := range []string{"panic", "job-token-", ts.Password} {
		if strings.Contains(log, unwanted) {
			f.site.Errorf("ptb serve logged %q:\n%s", unwanted, log)
		}
	}
}

// adapt turns a job for the driver into one that calls the fleet. Its script notes whether ptb succeeded, and may then hide a failure.
func (f *fleet) adapt(job tr.Job, mode string, rng *rand.Rand) tr.Job {
	if mode == "rerun" { // only the driver has it
		mode = "queue"
	}
	job.Script = []string{"ptb " + mode + ` -- ./tracked && : >"$OUT/$CI_JOB_ID.succeeded" || ` + []string{"false", "true"}[rng.IntN(2)]}
	if job.JUnit != nil {
		job = job.With("PTB_REPORTS=junit.xml")
	}
	return job.With("PTB_URL="+f.balancer.URL, "PTB_MODE="+mode)
}

// disturb sets one pipeline's network faults, and how many replicas it has.
// What it returns is to run beside the pipeline, and may kill a replica and restart it.
func (f *fleet) disturb(seed uint64, jobsRetry bool) func() {
	rng, network := rand.New(rand.NewPCG(seed, 2)), rand.New(rand.NewPCG(seed, 3))
	mishaps := []ts.Mishap{ts.DropRequest, ts.DropAnswer, ts.SendAgain, ts.SendTwins, ts.SendLate}
	oneIn := 2 + rng.IntN(4)
	if !jobsRetry { // a job then gives up at its first lost request, so most must get through
		oneIn = 10
	}
	f.balancer.Judge(func() ts.Fate {
		if network.IntN(oneIn) > 0 {
			return ts.Fate{Mishap: ts.Deliver}
		}
		return ts.Fate{Mishap: mishaps[network.IntN(len(mishaps))], Lag: 1 + network.IntN(12)}
	})
	replicas := min(2, 1+rng.IntN(4))
	f.balancer.Use(f.addresses[:replicas]...)
	return func() {
		if rng.IntN(3) > 0 {
			return
		}
		victim := rng.IntN(replicas)
		time.Sleep(time.Duration(rng.IntN(1200)) * time.Millisecond)
		f.kill(victim)
		f.start(victim)
	}
}
