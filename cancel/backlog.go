package cancel

import (
	"context"
	"sync"
	"time"
)

const (
	backlogSize    = 10_000
	backlogWorkers = 16
)

// backlog applies events in the background, so that whoever sent them doesn't wait for Redis or GitLab.
type backlog struct {
	tasks   chan func(context.Context)
	workers sync.WaitGroup
	abandon context.CancelFunc
}

func newBacklog() *backlog {
	ctx, abandon := context.WithCancel(context.Background())
	b := &backlog{tasks: make(chan func(context.Context), backlogSize), abandon: abandon}
	for range backlogWorkers {
		b.workers.Go(func() {
			for task := range b.tasks {
				limited, stop := context.WithTimeout(ctx, time.Minute)
				task(limited)
				stop()
			}
		})
	}
	return b
}

// add reports whether there was room for the task.
func (b *backlog) add(task func(context.Context)) bool {
	select {
	case b.tasks <- task:
		return true
	default:
		return false
	}
}

// close works off the tasks until the context ends. Nothing may be added after it has begun.
func (b *backlog) close(ctx context.Context) {
	defer context.AfterFunc(ctx, b.abandon)()
	close(b.tasks)
	b.workers.Wait()
	b.abandon()
}
