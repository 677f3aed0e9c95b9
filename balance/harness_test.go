package balance

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer ts.StopShared()
	m.Run()
}

var lastID atomic.Int64

// group is a test's view of one group, whose files have known timings.
type group struct {
	testing.TB
	db      ts.Database
	store   *Store
	attempt Attempt
	seconds map[string]FileResult

	accounted bool // the job has --framework
}

func newGroup(t testing.TB, db ts.Database, mode Mode, nodes, files int) *group {
	g := &group{TB: t, db: db, store: ts.Must(Open(db.URL, 20*time.Second))(t), seconds: map[string]FileResult{}}
	g.attempt = Attempt{Project: lastID.Add(1), Pipeline: lastID.Add(1), PipelineCreated: time.Now(), Group: "rspec", TimingsKey: "rspec", Nodes: nodes, Mode: mode}
	for i := range files {
		path := fmt.Sprintf("spec/features/area_%03d/thing_%06d_spec.rb", i/1000, i)
		// Many quick files and a few slow ones, 6 s on average.
		u := float64(i*7919%1000) / 1000
		g.attempt.Files, g.seconds[path] = append(g.attempt.Files, policy.File{Path: path}), FileResult{Seconds: 0.2 + 35*u*u*u*u*u}
	}
	ts.Check(t, g.store.Import(t.Context(), g.attempt.Project, "rspec", g.seconds))
	return g
}

func (g *group) tryJoin(node int) (*Node, error) {
	a := g.attempt
	a.Node, a.Job = node, lastID.Add(1)
	return g.store.join(g.Context(), Entry{Attempt: a, Accounted: g.accounted})
}

func (g *group) join(node int) *Node {
	g.Helper()
	return ts.Must(g.tryJoin(node))(g)
}

func (g *group) result(b *Batch) Result {
	r := Result{Seconds: 1, Files: map[string]FileResult{}}
	for _, path := range b.Files {
		r.Files[path], r.Seconds = g.seconds[path], r.Seconds+g.seconds[path].Seconds
	}
	return r
}

// run takes one batch, and finishes it as expected.
func (g *group) run(n *Node) []string {
	g.Helper()
	b, err := n.Next(g.Context())
	if err != nil {
		g.Error(err)
	}
	if b == nil {
		return nil
	}
	n.Finish(g.result(b))
	return b.Files
}

func (g *group) drain(n *Node) (batches [][]string) {
	for files := g.run(n); files != nil; files = g.run(n) {
		batches = append(batches, files)
	}
	return batches
}

// drainAll runs every node at once, and returns all their batches.
func (g *group) drainAll() [][]string {
	byNode := make([][][]string, g.attempt.Nodes)
	var all sync.WaitGroup
	for i := range byNode {
		all.Go(func() {
			if n, err := g.tryJoin(i + 1); err != nil {
				g.Error(err)
			} else {
				byNode[i] = g.drain(n)
			}
		})
	}
	all.Wait()
	return slices.Concat(byNode...)
}

func (g *group) expectEachFileOnce(batches ...[]string) {
	g.Helper()
	got := slices.Concat(batches...)
	if slices.Sort(got); !slices.Equal(got, policy.Paths(g.attempt.Files)) {
		g.Errorf("%d files were handed out, %d of them distinct; there are %d", len(got), len(slices.Compact(got)), len(g.attempt.Files))
	}
}

func (g *group) timings() map[string]float64 {
	return ts.Must(g.store.Export(g.Context(), g.attempt.Project, "rspec"))(g)
}

// runOf reads the row of a node's run.
func (g *group) runOf(n *Node) runRow {
	c := &call{Step: n.step}
	ts.Check(g, g.store.once(g.Context(), c.read))
	return c.run
}
