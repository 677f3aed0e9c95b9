package worker

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
)

// SocketVariable tells `ptb queue` where its driver listens.
const SocketVariable = "PTB_SOCKET"

// The two calls. An answer other than 200 is a line of text for the job's log.
const (
	startPath = "/v1/start"
	nextPath  = "/v1/next"
)

type startAnswer struct {
	Session string
	Reports jobfiles.Reports
}

type nextRequest struct {
	Session string
	Last    *balance.Result
}

type nextAnswer struct {
	Batch *Batch // nil when the node has done its part
}

// Server answers one `ptb queue`. Whatever it is sent, it can reach only its own node.
type Server struct {
	Source   Source
	Mode     balance.Mode
	Reports  jobfiles.Reports
	MaxBytes int64 // of a request

	mu      sync.Mutex
	session string
	refusal error
	closed  bool
}

// Handler serves the calls, one at a time.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+startPath, s.start)
	mux.HandleFunc("POST "+nextPath, s.next)
	return mux
}

// Refusal is why a `ptb queue` was turned away, if one was. The job must then
// fail, even if its script hid the error.
func (s *Server) Refusal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal
}

// Close waits for a call in progress. After it the source is left alone.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func (s *Server) start(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.Mode != balance.Queue:
		s.refusal = fmt.Errorf("`ptb queue` needs queue mode, and this job is in %s mode; set PTB_MODE: queue", s.Mode)
	case s.session != "":
		s.refusal = errors.New("`ptb queue` ran a second time, but a job's files are handed out once; put both commands behind one `ptb queue`, or use two jobs")
	default:
		s.session = rand.Text()
		_ = json.NewEncoder(w).Encode(startAnswer{s.session, s.Reports})
		return
	}
	http.Error(w, s.refusal.Error(), http.StatusConflict)
}

func (s *Server) next(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var request nextRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, s.MaxBytes)).Decode(&request); err != nil || s.closed || s.session == "" || request.Session != s.session {
		http.Error(w, "that isn't a request of this job's `ptb queue`", http.StatusBadRequest)
		return
	}
	batch, err := s.Source.Next(r.Context(), request.Last)
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	_ = json.NewEncoder(w).Encode(nextAnswer{batch})
}
