package balance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// second is how long a second of these tests is said to be. The policy works
// alike at any scale, and at this one the real time of its calls doesn't matter.
const second = 1000.0

// suite is a group whose batches take longer than their reports say.
type suite struct {
	*group
	startup float64
	hidden  map[string]float64
}

// newSuite has no history. Each file takes perFile beyond its reported time.
func newSuite(t *testing.T, mode run.Mode, nodes int, startup, perFile float64, reported []float64) suite {
	s := suite{newGroup(t, ts.Plain.Database(t), mode, nodes, 0), startup * second, map[string]float64{}}
	for i, seconds := range reported {
		path := fmt.Sprintf("spec/%02d_spec.rb", i)
		s.attempt.Files, s.seconds[path], s.hidden[path] = append(s.attempt.Files, run.File{Path: path}), policy.Reported{Seconds: seconds * second}, perFile*second
	}
	return s
}

// pipeline plays a new pipeline on equal nodes by an imaginary clock, and returns when it ended.
func (s suite) pipeline() (end float64) {
	s.attempt.Pipeline = lastID.Add(1)
	nodes, free := make([]*testNode, s.attempt.Nodes), make([]float64, s.attempt.Nodes)
	for i := range nodes {
		nodes[i] = s.join(i + 1)
	}
	var batches [][]string
	for now := 0.0; !math.IsInf(now, 1); now = slices.Min(free) {
		if now > end {
			s.db.Exec(s, fmt.Sprintf("UPDATE test_balancing_nodes SET running_since = running_since - interval '%[1]f s', joined_at = joined_at - interval '%[1]f s'", now-end))
		}
		i := slices.Index(free, now)
		b := ts.Must(nodes[i].Next(s.Context()))(s)
		ts.Check(s, nodes[i].warning)
		if end, free[i] = now, math.Inf(1); b == nil {
			continue
		}
		r := run.Result{Seconds: s.startup}
		for _, path := range b.Files {
			addFile(&r, path, s.seconds[path])
			r.Seconds += s.seconds[path].Seconds + s.hidden[path]
		}
		nodes[i].Finish(r)
		free[i], batches = now+r.Seconds, append(batches, b.Files)
	}
	s.expectEachFileOnce(batches...)
	return end / second
}

func inBothModes(t *testing.T, test func(t *testing.T, mode run.Mode)) {
	for _, mode := range []run.Mode{run.Split, run.Queue} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

func TestLoadingThatReportsLeaveOutIsNotTakenForStartup(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode run.Mode) {
		s := newSuite(t, mode, 4, 0, 1, append([]float64{0.3, 0.3, 0.3}, slices.Repeat([]float64{0.01}, 21)...))
		s.pipeline()
		const byCount = 6*1 + 0.3 + 5*0.01
		for pipeline := 2; pipeline <= 4; pipeline++ {
			if end := s.pipeline(); end > 1.1*byCount {
				t.Errorf("pipeline %d takes %.2f s, and a split by count %.2f s", pipeline, end, byCount)
			}
		}
	})
}

func TestASetUpThatReportsLeaveOutIsCreditedToItsFile(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode run.Mode) {
		s := newSuite(t, mode, 4, 1, 0, slices.Repeat([]float64{0.5}, 24))
		const slow = "spec/07_spec.rb"
		s.hidden[slow] = 3 * second
		for range 5 {
			s.pipeline()
		}
		for path, got := range s.timings() {
			if want := s.seconds[path].Seconds + s.hidden[path]; math.Abs(got/want-1) > 0.05 {
				t.Errorf("%s is learned as %.2f s, not %.2f s", path, got/second, want/second)
			}
		}
	})
}

// Claims take the longest files first, and would end after 7 s. A split by count takes 6 s.
func TestAQueueThatWouldLoseToASplitByCountIsDealt(t *testing.T) {
	t.Parallel()
	s := newSuite(t, run.Queue, 2, 0, 0, []float64{2, 3, 2, 3, 2})
	s.pipeline()
	if end := s.pipeline(); end != 6 {
		t.Errorf("the second pipeline takes %g s", end)
	}

	t.Log("a node takes over the share of one that is late")
	s.attempt.Pipeline = lastID.Add(1)
	batches := s.drain(s.join(2))
	if s.expectEachFileOnce(append(batches, s.drain(s.join(1))...)...); !slices.Equal(batches[0], []string{"spec/01_spec.rb", "spec/03_spec.rb"}) {
		t.Errorf("node 2 ran %q", batches)
	}
}
