package worker

import (
	"bytes"
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

const tailBytes = 64 << 10

// tee passes a batch's output on as it comes, and keeps the end of it.
type tee struct {
	stdout, stderr *os.File

	copying sync.WaitGroup
	mu      sync.Mutex
	tail    []byte
}

func newTee() (t *tee, err error) {
	t = &tee{}
	if t.stdout, err = t.pipeTo(os.Stdout); err != nil {
		return nil, err
	}
	t.stderr, err = t.pipeTo(os.Stderr)
	return t, err
}

func (t *tee) pipeTo(out *os.File) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		t.copying.Go(func() {
			_, _ = io.Copy(io.MultiWriter(out, t), r)
			_ = r.Close()
		})
	}
	return w, err
}

func (t *tee) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tail = append(t.tail, p...); len(t.tail) > 2*tailBytes {
		t.tail = slices.Delete(t.tail, 0, len(t.tail)-tailBytes-1)
	}
	return len(p), nil
}

// finish returns the last whole lines. It doesn't wait for a background process
// that holds the pipes, whose output keeps flowing.
func (t *tee) finish() []byte {
	_, _ = t.stdout.Close(), t.stderr.Close()
	done := make(chan struct{})
	go func() { t.copying.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	tail := t.tail
	if len(tail) > tailBytes {
		_, tail, _ = bytes.Cut(tail[len(tail)-tailBytes:], []byte("\n"))
	}
	return append(slices.Clone(bytes.TrimRight(tail, "\n")), '\n')
}
