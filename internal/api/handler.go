package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Only a list of files makes a body larger than smallBody. Such bodies take
	// turns within roomForBodies, so that many jobs that start at once can't exhaust the memory.
	smallBody     = 16 << 10
	roomForBodies = 4 << 20
)

// Handler serves the calls.
type Handler struct {
	mux     *http.ServeMux
	maxBody int64
	room    *semaphore.Weighted
}

// NewHandler serves whichever coordinator identify finds for a request. It
// calls that before it reads a body, which may have up to maxBody bytes.
func NewHandler(identify func(*http.Request) (Coordinator, error), maxBody int64) *Handler {
	h := &Handler{mux: http.NewServeMux(), maxBody: maxBody, room: semaphore.NewWeighted(roomForBodies)}
	route(h, joinPath, identify, Coordinator.Join)
	route(h, nextPath, identify, Coordinator.Next)
	route(h, pulsePath, identify, Coordinator.Pulse)
	route(h, beatPath, identify, Coordinator.Heartbeat)
	route(h, verifyPath, identify, Coordinator.Verify)
	route(h, reportPath, identify, Coordinator.Report)
	return h
}

// Watch adds the calls that only the driver answers.
func (h *Handler) Watch(w Watcher) {
	driver := func(*http.Request) (Watcher, error) { return w, nil }
	route(h, startPath, driver, Watcher.Start)
	route(h, endPath, driver, Watcher.End)
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.mux.ServeHTTP(w, r) }

func route[Server, Request, Answer any](h *Handler, path string, identify func(*http.Request) (Server, error), call func(Server, context.Context, Request) (Answer, error)) {
	serve := func(w http.ResponseWriter, r *http.Request) (answer Answer, err error) {
		server, err := identify(r)
		if err != nil {
			return answer, err
		}
		release, err := h.admit(w, r)
		if err != nil {
			return answer, err
		}
		defer release()
		body := make([]byte, r.ContentLength)
		if _, err := io.ReadFull(r.Body, body); err != nil {
			return answer, Errorf(Busy, "the request didn't arrive whole and in time: %v", err)
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or it would cancel a long call
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return answer, Errorf(Invalid, "the body isn't a request for %s: %v", path, err)
		}
		return call(server, r.Context(), request)
	}
	h.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer, err := serve(w, r)
		if err == nil {
			_ = json.NewEncoder(w).Encode(answer)
			return
		}
		refusal := withCode(err)
		w.WriteHeader(refusal.Code.status())
		_ = json.NewEncoder(w).Encode(refusal)
	})
}

// admit waits until there is room for the request's body, and then gives the sender a limited time for it.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request) (release func(), err error) {
	size, weight := r.ContentLength, int64(0)
	switch {
	case size < 0:
		return nil, Errorf(Invalid, "the request has no Content-Length; have the proxy before ptb pass it on")
	case size > h.maxBody:
		return nil, Errorf(TooLarge, "the request has %d bytes, and the limit is %d MB; divide the files among several groups", size, h.maxBody>>20)
	case r.URL.Path == reportPath: // its answer may be large
		weight = roomForBodies / 2
	case size > smallBody:
		weight = min(size, roomForBodies)
		w.Header().Set("Connection", "close") // a TLS connection would keep the buffer that it grew for this body
	}
	release = func() {}
	if weight > 0 {
		if err := h.room.Acquire(r.Context(), weight); err != nil {
			return nil, err
		}
		release = func() { h.room.Release(weight) }
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(10*time.Second + timeToSend(size)))
	return release, nil
}

// timeToSend allows for a link as slow as 200 KB a second.
func timeToSend(bytes int64) time.Duration { return time.Duration(bytes) * time.Second / 200_000 }
