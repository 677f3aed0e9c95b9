package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

var (
	pipelines = flag.Int("pipelines", 24, "how many pipelines TestChaos runs, over all backends")
	firstSeed = flag.Uint64("seed", 1, "the seed of its first pipeline")
)

// chaos runs pipelines with random modes, faults and retries. The seed fixes
// which faults there are; where exactly they land depends on the machine.
type chaos struct {
	*site
	server   *ts.Site
	pipeline tr.Pipeline
	killers  sync.Map // job id to how long its driver may run the script
	tally    map[string]int
}

func newChaos(t *testing.T, backend ts.Backend) *chaos {
	c := &chaos{server: backend.Private(t, "fsync=on"), tally: map[string]int{}}
	c.site = newSiteOn(t, c.server.Database(t)).suite(24)
	c.pipeline = c.job().Pipeline
	c.OnCall = func(job tr.Job, stage string, pid int) {
		if after, ok := c.killers.Load(job.ID); ok && stage == "build_script" {
			// The handle can't come to mean another process, should this one end first.
			if driver, err := os.FindProcess(pid); err == nil {
				time.AfterFunc(after.(time.Duration), func() { _ = driver.Signal(syscall.SIGKILL) })
			}
		}
	}
	return c
}

// attempt runs a job with a fault, or none.
func (c *chaos) attempt(rng *rand.Rand, job tr.Job, faulty bool) tr.Result {
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	soon := time.Duration(rng.IntN(600)) * time.Millisecond
	switch kind := rng.IntN(7); {
	case !faulty:
	case kind == 0:
		c.killers.Store(job.ID, soon)
	case kind == 1:
		defer time.AfterFunc(2*soon, cancel).Stop()
	default:
		job = fault(job, 1+rng.IntN(2), []string{"exit 1", "kill -9 $$", "kill -9 $PPID", "kill -TERM $PPID", "sleep 0.3"}[kind-2])
	}
	return c.Run(ctx, job)
}

// node runs a node's attempts, oldest first. An attempt may start while the last is still alive.
func (c *chaos) node(rng *rand.Rand, job tr.Job) []tr.Result {
	results := make([]tr.Result, 1+rng.IntN(3))
	var alive sync.WaitGroup
	for i := range results {
		own, attempt, faulty := rand.New(rand.NewPCG(rng.Uint64(), 0)), job.Retry(), i < len(results)-1 || rng.IntN(8) == 0
		time.Sleep(time.Duration(rng.IntN(200)) * time.Millisecond)
		if alive.Go(func() { results[i] = c.attempt(own, attempt, faulty) }); rng.IntN(4) > 0 {
			alive.Wait()
		}
	}
	alive.Wait()
	return results
}

// play runs one pipeline, and returns the promises that it saw broken.
func (c *chaos) play(seed uint64) []string {
	rng := rand.New(rand.NewPCG(seed, 0))
	mode := modes[rng.IntN(3)]
	job := tr.Job{Pipeline: c.pipeline.Again(), Name: fmt.Sprint("group", rng.IntN(3)), Script: []string{splitScript},
		Variables: []string{"OUT=" + c.out, "PTB_GLOB=t/**", "PTB_MODE=" + mode}}
	if mode == "queue" {
		job.Script = []string{[]string{queueScript, queueScript + " || true"}[rng.IntN(2)]}
	}
	if job = job.With([]string{"PTB_POLICY=common-end", "PTB_POLICY=fixed:12/3/3"}[rng.IntN(2)]); rng.IntN(2) == 0 {
		job = reporting(job)
	}
	var all sync.WaitGroup
	network, weather := rand.New(rand.NewPCG(seed, 1)), rng.IntN(10)
	c.configure()
	switch weather {
	case 0, 1, 2:
		c.db.Proxy.Judge(func([]byte) ts.Fault { return []ts.Fault{ts.Cut, ts.LoseAnswer, ts.Pass}[min(2, network.IntN(80))] })
	case 3:
		all.Go(func() {
			time.Sleep(time.Duration(network.IntN(1200)) * time.Millisecond)
			if c.server.Crash(); c.server.Start() != nil {
				c.Error("the server didn't restart")
			}
		})
	case 4:
		job = job.With([]string{"PTB_ON_ERROR=fail", "PTB_ON_ERROR=run-all"}[rng.IntN(2)])
		c.configure(`database_retry = "0s"`)
		c.db.Proxy.Judge(func([]byte) ts.Fault { return []ts.Fault{ts.Cut, ts.LoseAnswer, ts.Pass}[min(2, network.IntN(150))] })
	case 5, 6:
		job = job.With("RUNNER_SCRIPT_TIMEOUT=1ms") // every node wants to leave early
	}
	defer c.db.Proxy.Judge(nil)

	jobs := job.Parallel(1 + rng.IntN(4))
	nodes := make([][]tr.Result, len(jobs))
	for i, job := range jobs {
		own := rand.New(rand.NewPCG(rng.Uint64(), 0))
		all.Go(func() { nodes[i] = c.checked(c.node(own, job)...) })
	}
	all.Wait()
	return c.judge(nodes)
}

// judge checks the first three promises against what the scripts recorded.
func (c *chaos) judge(nodes [][]tr.Result) (broken []string) {
	var latest []tr.Result
	owner, ranAll := map[string]int{}, func(r tr.Result) bool { return strings.Contains(r.Log, "runs every file") }
	for node, attempts := range nodes {
		last := attempts[len(attempts)-1]
		latest = append(latest, last)
		for _, r := range attempts {
			if c.tally[r.Status]++; ranAll(r) {
				c.tally["ran all"]++
				continue
			}
			for _, file := range c.ran(r) {
				if other, taken := owner[file]; taken && other != node {
					broken = append(broken, "claim: "+file+" went to two nodes")
				}
				owner[file] = node
			}
			had, replayed := c.batches(r), c.batches(last)
			common := min(len(had), len(replayed))
			if !ranAll(last) && (common > 0 && !reflect.DeepEqual(had[:common], replayed[:common]) || last.Status == "success" && common < len(had)) {
				broken = append(broken, fmt.Sprintf("replay: job %d had %q, and its retry %q", r.Job.ID, had, replayed))
			}
		}
	}
	if !slices.ContainsFunc(latest, func(r tr.Result) bool { return r.Status != "success" }) {
		if c.tally["green pipelines"]++; !slices.Equal(slices.Compact(c.ran(latest...)), c.files) {
			broken = append(broken, fmt.Sprintf("drain: green, though only %q ran", c.ran(latest...)))
		}
	}
	return broken
}

func TestChaos(t *testing.T) {
	ts.EachBackend(t, func(t *testing.T, backend ts.Backend) {
		c, lane := newChaos(t, backend), slices.Index([]ts.Backend{ts.Plain, ts.Pooled, ts.Newest}, backend)
		for i := lane; i < *pipelines; i += 3 {
			seed := *firstSeed + uint64(i)
			if broken := c.play(seed); broken != nil {
				t.Fatalf("seed %d: %s", seed, strings.Join(broken, "\n"))
			}
			c.tally["pipelines"]++
		}
		c.nothingIsLeft()
		if t.Log(c.tally); c.tally["green pipelines"] == 0 {
			t.Error("no pipeline was green, which tests nothing")
		}
	})
}

func TestChaosCatchesBrokenDrivers(t *testing.T) {
	for promise, m := range map[string]struct{ file, from, to string }{
		"claim":  {"claim.go", "AND node_index IS NULL\n\t\t\t\tAND duration <= $10", "AND (node_index IS NULL OR node_index <> $4 AND $6 = 1) AND duration <= $10"},
		"replay": {"claim.go", "AND batch = $6 AND EXISTS", "AND batch = CASE WHEN $6 = 2 THEN 1 ELSE $6 END AND EXISTS"},
		"drain":  {"advance.go", "AND has_left) < $7", "AND has_left) <= $7"},
	} {
		t.Run(promise, func(t *testing.T) {
			t.Parallel()
			dir, original := ts.OpenDir(t), filepath.Join(fixtures.Checkout(), "balance", m.file)
			if !strings.Contains(read(t, original), m.from) {
				t.Fatalf("%s no longer has %q", m.file, m.from)
			}
			ts.Check(t, os.WriteFile(dir+"/broken.go", []byte(strings.Replace(read(t, original), m.from, m.to, 1)), 0o600))
			ts.Check(t, os.WriteFile(dir+"/overlay.json", fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, dir+"/broken.go"), 0o600))
			build := exec.Command("make", "-C", fixtures.Checkout(), "build", "BIN="+dir+"/ptb", "BUILDFLAGS=-overlay="+dir+"/overlay.json")
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			c := newChaos(t, ts.Plain)
			c.Driver = tr.Subcommands(dir+"/ptb", "--config", c.config)
			for seed := range uint64(200) {
				if slices.ContainsFunc(c.play(seed), func(broken string) bool { return strings.HasPrefix(broken, promise) }) {
					t.Log("caught in pipeline", seed+1)
					return
				}
			}
			t.Error("it went unnoticed")
		})
	}
}
