package dashboard

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	keptResults = 2000
	// worthWaiting is how long a page waits for work in the background. After that it says so, and updates itself.
	worthWaiting = 300 * time.Millisecond
)

// background does the work that grows with a run's files. It does one piece at a time, to leave memory and a core for claims.
type background struct {
	ctx  context.Context
	stop context.CancelFunc
	turn chan struct{}
}

func newBackground() *background {
	b := &background{turn: make(chan struct{}, 1)}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// results remembers what has been worked out, so that it is done once however often it is viewed.
type results[Key comparable, Value any] struct {
	*background
	tasks *lru.Cache[Key, *task[Value]]
}

type task[Value any] struct {
	done  chan struct{}
	value Value
	err   error
}

func newResults[Key comparable, Value any](b *background) *results[Key, Value] {
	tasks, _ := lru.New[Key, *task[Value]](keptResults) // only a size below 1 fails
	return &results[Key, Value]{b, tasks}
}

// get starts the work unless it has been started, and waits for it until the given time. Work that fails is tried again by the next caller.
func (r *results[Key, Value]) get(key Key, until time.Time, work func(context.Context) (Value, error)) (value Value, ready bool, err error) {
	fresh := &task[Value]{done: make(chan struct{})}
	t, started, _ := r.tasks.PeekOrAdd(key, fresh)
	if !started {
		t = fresh
		go r.do(t, work)
	}
	select {
	case <-t.done:
	case <-time.After(max(time.Until(until), time.Millisecond)):
		return value, false, nil
	}
	if t.err != nil {
		r.tasks.Remove(key)
	}
	return t.value, true, t.err
}

func (r *results[Key, Value]) do(t *task[Value], work func(context.Context) (Value, error)) {
	defer close(t.done)
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	ctx, cancel := context.WithTimeout(r.ctx, 2*time.Minute)
	defer cancel()
	t.value, t.err = work(ctx)
}
