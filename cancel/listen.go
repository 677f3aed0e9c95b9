package cancel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// After a loss of data, script/3-memory.lua waits for all jobs to report, and its times must exceed these.
const (
	// A job that hears nothing checks anyway. That is how it learns of a change if Redis denies streams to ptb's user,
	// or if the stream's entry expired before the job read it.
	slowCheck, slowCheckJitter = 30 * time.Second, 5 * time.Second
	// A job that has lost Redis tries again after a random pause, so that not all jobs come back at once.
	reconnect, reconnectJitter = 250 * time.Millisecond, 2500 * time.Millisecond
	// ListenWithin is how long a running job may go without listening, such as at the start of a stage.
	ListenWithin = 2 * time.Second

	redisTimeout = 5 * time.Second
)

// Listen keeps a running job in touch with the index until the context ends. It reports the job whenever Redis says
// that its ref has changed, passes each answer or error to heard, and acts on the answer. If the job has just
// reported, last is that answer, and Listen begins by acting on it. Otherwise it is the zero Answer.
//
// Listen waits in a blocking read, and so keeps one of the service's connections to itself. It reads a stream, where
// Pub/Sub would need a second connection for each job, and would lose a message that comes between two reads.
func (s *Service) Listen(ctx context.Context, job Job, last Answer, heard func(Answer, error)) {
	if !s.rules.Covers(job.Pipeline) || job.Remote {
		return
	}
	var err error
	var entry string
	for reported := last.Memory.Revision != ""; ; reported = true {
		switch {
		case err != nil:
			sleep(ctx, s.pauseAfter(ctx, err))
			entry = "" // another server may have taken over, whose clock gives its entries lower ids
		case !reported:
		case len(last.work.Due) > 0 || last.work.Rebuild:
			job.Memory = last.Memory
			s.Act(ctx, last) // that may outlast the stream's entry, so a report follows at once
		default:
			job.Memory = last.Memory
			if entry, err = s.awaitChange(ctx, last, entry); err != nil {
				continue
			}
		}
		if ctx.Err() != nil {
			return
		}
		limited, stop := context.WithTimeout(ctx, redisTimeout)
		last, err = s.JobRuns(limited, job)
		stop()
		if err == nil || ctx.Err() == nil {
			heard(last, err)
		}
	}
}

// awaitChange returns when the ref has changed since an answer, or when it is time to check anyway. It takes and
// returns the id of the last entry that it read from the ref's stream.
func (s *Service) awaitChange(ctx context.Context, since Answer, entry string) (string, error) {
	wait := s.slowCheck()
	for _, sooner := range []time.Duration{since.Undecided, seconds(since.work.DueIn)} {
		if sooner > 0 {
			wait = min(wait, sooner)
		}
	}
	// A revision starts with the id of its entry. That is usually the stream's newest, unless another GitLab's ref of the same name has changed since.
	if own, _, _ := strings.Cut(since.Memory.Revision, " "); laterEntry(own, entry) {
		entry = own
	}
	limited, stop := context.WithTimeout(ctx, wait+redisTimeout)
	defer stop()
	// The pipeline only builds the command, which has no constructor of its own.
	read := s.redis.Pipeline().XRead(limited, &redis.XReadArgs{Streams: []string{since.ref.changesKey()}, ID: cmp.Or(entry, "0"), Block: wait})
	done := make(chan error, 1)
	go func() { done <- s.redis.Process(limited, sentOnce{read}) }() // go-redis doesn't end a read when its context does
	select {
	case <-ctx.Done():
		return entry, nil
	case err := <-done:
		if errors.Is(err, redis.Nil) {
			return entry, nil
		}
		if redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command") {
			sleep(ctx, wait)
			return entry, nil
		}
		if err != nil {
			return entry, err
		}
	}
	for _, stream := range read.Val() {
		for _, message := range stream.Messages {
			entry = message.ID
		}
	}
	return entry, nil
}

// sentOnce keeps go-redis from repeating a read on a new connection. That would hide a restart of Redis, after which the job must report again.
type sentOnce struct{ redis.Cmder }

func (sentOnce) NoRetry() bool { return true }

// laterEntry compares two ids of a stream's entries. Each is a time and a counter, as in "1700000000000-0".
func laterEntry(a, b string) bool {
	parse := func(id string) []uint64 {
		parts := make([]uint64, 2)
		_, _ = fmt.Sscanf(id, "%d-%d", &parts[0], &parts[1])
		return parts
	}
	return slices.Compare(parse(a), parse(b)) > 0
}

func (s *Service) slowCheck() time.Duration {
	if s.checkEvery > 0 {
		return s.checkEvery
	}
	return slowCheck + rand.N(slowCheckJitter)
}

// pauseAfter prepares for the next try after an error, and says how long to wait for it.
func (s *Service) pauseAfter(ctx context.Context, err error) time.Duration {
	if redis.IsAuthError(err) || redis.IsPermissionError(err) || redis.IsOOMError(err) {
		return s.slowCheck() // it won't pass by itself
	}
	if cluster, ok := s.redis.(*redis.ClusterClient); ok && ctx.Err() == nil {
		cluster.ReloadState(ctx) // a replica may have taken over
	}
	return reconnect + rand.N(reconnectJitter)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
