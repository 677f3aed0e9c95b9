package balance

import (
	"context"
	"fmt"
	"sync"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/run"
)

// errNotSeeded is the usual reason to need a node's files. The other is that they differ from the run's.
var errNotSeeded = fmt.Errorf("%w", run.ErrNeedFiles)

// waitForSeeder is how long a node has to seed its run before the other nodes are asked for their files too.
const waitForSeeder = 10 * time.Second

// seeders remembers, for a minute, which job was asked for the files of a new run.
//
// Without it, 200 nodes that start together would each send a list of megabytes, of
// which one is used. It only saves work: a store that has forgotten asks one more node.
type seeders struct {
	mu    sync.Mutex
	byRun map[runName]*seeder
}

type runName struct {
	project, pipeline int64
	group             string
}

type seeder struct {
	job     int64
	ended   <-chan struct{} // closed when a node has tried to seed the run, or the time for that is up
	release func()
}

// await makes the first job that calls it the run's seeder, and has any other wait for that one. It reports whether it waited.
func (s *seeders) await(ctx context.Context, name runName, job int64) bool {
	first := s.choose(name, job)
	if first.job == job {
		return false
	}
	select {
	case <-ctx.Done():
	case <-first.ended:
	}
	return true
}

func (s *seeders) choose(name runName, job int64) *seeder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byRun == nil {
		s.byRun = map[runName]*seeder{}
	}
	if s.byRun[name] == nil {
		turn, release := context.WithTimeout(context.Background(), waitForSeeder)
		s.byRun[name] = &seeder{job: job, ended: turn.Done(), release: release}
		time.AfterFunc(time.Minute, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.byRun, name)
		})
	}
	return s.byRun[name]
}

// release lets the nodes that wait for this run go on.
func (s *seeders) release(name runName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.byRun[name]; first != nil {
		first.release()
	}
}
