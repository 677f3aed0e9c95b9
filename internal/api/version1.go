package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"gitlab.com/ptb-ci/ptb/balance"
)

// Version 1 is what the first release speaks on the job's socket. There the
// driver does the listing and the joining, and keeps count of the batches.
// The driver still answers it, for an older ptb in a job's image. The worker
// still speaks it, for a driver that was running when its binary was replaced.
const (
	v1StartPath = "/v1/start"
	v1NextPath  = "/v1/next"
)

// V1Start answers the first call.
type V1Start struct {
	Session string `json:"Session"`
	Reports struct {
		Root     string   `json:"Root"`
		Dir      string   `json:"Dir"`
		Scratch  string   `json:"Scratch"`
		Declared []string `json:"Declared"`
		Chosen   []string `json:"Chosen"`
	} `json:"Reports"`
}

// V1Batch is a batch with its line for the log.
type V1Batch struct {
	Batch    int      `json:"Batch"`
	Files    []string `json:"Files"`
	NotFiles []string `json:"NotFiles"`
	Title    string   `json:"Title"`
}

type v1Request struct {
	Session string          `json:"Session"`
	Last    *balance.Result `json:"Last"`
}

type v1Answer struct {
	Batch *V1Batch `json:"Batch"`
}

// V1Driver answers version 1.
type V1Driver interface {
	V1Start(context.Context) (V1Start, error)
	V1Next(ctx context.Context, session string, last *Result) (*V1Batch, error)
}

// AnswerV1 adds the routes of version 1, whose errors are a line of text.
func (h *Handler) AnswerV1(driver V1Driver) {
	h.mux.HandleFunc("POST "+v1StartPath, func(w http.ResponseWriter, r *http.Request) {
		start, err := driver.V1Start(r.Context())
		answerV1(w, start, err)
	})
	h.mux.HandleFunc("POST "+v1NextPath, func(w http.ResponseWriter, r *http.Request) {
		var request v1Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, h.maxBody)).Decode(&request); err != nil {
			answerV1(w, Empty{}, Errorf(Invalid, "the body isn't a request for %s", v1NextPath))
			return
		}
		batch, err := driver.V1Next(r.Context(), request.Session, resultFromV1(request.Last))
		answerV1(w, v1Answer{batch}, err)
	})
}

func answerV1[T any](w http.ResponseWriter, answer T, err error) {
	switch {
	case err == nil:
		_ = json.NewEncoder(w).Encode(answer)
	case CodeOf(err) == Invalid:
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

func resultFromV1(last *balance.Result) *Result {
	if last == nil {
		return nil
	}
	result := &Result{ExitCode: last.ExitCode & 0xff, Seconds: last.Seconds, BadReport: last.BadReport}
	for _, path := range slices.Sorted(maps.Keys(last.Files)) {
		result.Files = append(result.Files, FileResult{Path: path, Seconds: new(last.Files[path].Seconds), Failed: last.Files[path].Failed})
	}
	return result
}

// V1Start implements V1Driver.
func (c *Client) V1Start(ctx context.Context) (V1Start, error) {
	return call[V1Start](ctx, c, v1StartPath, Empty{})
}

// V1Next implements V1Driver.
func (c *Client) V1Next(ctx context.Context, session string, last *Result) (*V1Batch, error) {
	request := v1Request{Session: session}
	if last != nil {
		request.Last = last.forStore()
		request.Last.Blobs = nil // that driver has its own, and limits the body
	}
	answer, err := call[v1Answer](ctx, c, v1NextPath, request)
	return answer.Batch, err
}
