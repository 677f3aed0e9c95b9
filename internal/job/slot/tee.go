package slot

import (
	"bytes"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/process"
)

const tailBytes = 64 << 10

// tee passes a batch's output on as it comes, and keeps the end of it.
type tee struct {
	process.Output

	copying sync.WaitGroup
	mu      sync.Mutex
	kept    []byte
}

func newTee() (t *tee, err error) {
	t = &tee{}
	if t.Stdout, err = t.pipeTo(os.Stdout); err != nil {
		return nil, err
	}
	t.Stderr, err = t.pipeTo(os.Stderr)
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
	if t.kept = append(t.kept, p...); len(t.kept) > 2*tailBytes {
		t.kept = slices.Delete(t.kept, 0, len(t.kept)-tailBytes-1)
	}
	return len(p), nil
}

// finish waits for the rest of the output, but not for a background process
// that holds the pipes, whose output keeps flowing.
func (t *tee) finish() {
	_, _ = t.Stdout.Close(), t.Stderr.Close()
	done := make(chan struct{})
	go func() { t.copying.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// tail returns the last whole lines.
func (t *tee) tail() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	tail := t.kept
	if len(tail) > tailBytes {
		_, tail, _ = bytes.Cut(tail[len(tail)-tailBytes:], []byte("\n"))
	}
	return append(slices.Clone(bytes.TrimRight(tail, "\n")), '\n')
}
