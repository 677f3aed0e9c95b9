// Package api has the calls between a job's worker and its coordinator: the
// wire types, one handler and one client. The coordinator is the driver, behind
// the job's socket, or `ptb serve`, behind HTTPS.
//
// Every call is a POST of JSON, can be repeated, and depends on nothing that an
// earlier call left in memory. Who is calling comes from the transport, never from the body.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/report"
)

// The routes. Version 1 is in version1.go.
const (
	joinPath   = "/v2/join"
	nextPath   = "/v2/next"
	pulsePath  = "/v2/pulse"
	beatPath   = "/v2/heartbeat"
	verifyPath = "/v2/verify"
	reportPath = "/v2/report"
	startPath  = "/v2/start" // only the driver has these two
	endPath    = "/v2/end"
)

// Coordinator answers one job.
type Coordinator interface {
	Join(context.Context, JoinRequest) (JoinAnswer, error)
	Next(context.Context, NextRequest) (NextAnswer, error)
	Pulse(context.Context, PulseRequest) (PulseAnswer, error)
	Heartbeat(context.Context, HeartbeatRequest) (Empty, error)
	Verify(context.Context, Empty) (VerifyAnswer, error)
	Report(context.Context, ReportRequest) (report.Report, error)
}

// Watcher is the driver. It sees the whole script, and so can fail a job whose worker started but didn't end.
type Watcher interface {
	Start(context.Context, StartRequest) (Job, error)
	End(context.Context, EndRequest) (Empty, error)
}

// Empty is a request or an answer that says nothing.
type Empty struct{}

// MaxNodes is the most jobs that GitLab's parallel: makes.
const MaxNodes = 200

// Place is a node of a group.
type Place struct {
	Group string `json:"group"`
	Node  int    `json:"node"` // from 1
	Nodes int    `json:"nodes"`
}

// File is a test file, or an item of a list.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size,omitempty"`
	Blob int64  `json:"blob,omitempty"` // the start of its git object id
}

// JoinRequest enters a node in its run.
type JoinRequest struct {
	Place
	Worker     string       `json:"worker"` // a random name for this call of ptb
	Mode       balance.Mode `json:"mode"`
	Dir        string       `json:"dir,omitempty"` // that the files are relative to
	TimingsKey string       `json:"timings_key"`
	Policy     *Policy      `json:"policy,omitempty"` // nil for the admin's

	// Accounted says that a framework accounts for each file. Warm says that one process serves the node, so a batch costs no start-up.
	Accounted bool `json:"accounted,omitempty"`
	Warm      bool `json:"warm,omitempty"`

	Cut          bool `json:"cut,omitempty"`
	FailFast     bool `json:"fail_fast,omitempty"`
	ReplayFailed bool `json:"replay_failed,omitempty"`

	// The job's own word counts for these. They only tell which failures belong together.
	Commit string `json:"commit,omitempty"`
	Ref    string `json:"ref,omitempty"`

	Setup float64 `json:"setup_seconds,omitempty"` // that the job has run so far
	Beats bool    `json:"beats,omitempty"`         // the worker will send heartbeats

	Presence *Presence `json:"presence,omitempty"`

	// These two count only where the transport doesn't tell them, as with an ID token.
	JobName         string    `json:"job_name"`
	PipelineCreated time.Time `json:"pipeline_created_at"`

	// A worker sends the digest of its files first, and the files only after the error need_files.
	Digest []byte        `json:"digest,omitempty"`
	Files  PerFile[File] `json:"files,omitempty"`
}

// JoinAnswer admits a node.
type JoinAnswer struct {
	NewFiles int `json:"new_files"`
	Replays  int `json:"replays"` // batches that earlier attempts claimed
	// Suspects have failed on this commit. A result says which of them have now passed.
	Suspects []balance.Case `json:"suspects,omitempty"`
	// Page is the signed link to the run's page. It is relative to the server's address if the admin hasn't set public_url.
	Page string `json:"page,omitempty"`
	// Indexed says that the cancellation index follows the job, which should then repeat its Presence with a heartbeat every minute.
	Indexed  bool     `json:"indexed,omitempty"`
	Warnings []string `json:"warnings,omitempty"` // about that Presence
}

// Presence is what a job that has no driver tells the cancellation index, from its own variables.
type Presence struct {
	JobName       string `json:"job_name"`
	Retry         bool   `json:"retry,omitempty"`
	SecondsLeft   int64  `json:"seconds_left,omitempty"`  // until its timeout, when it joined; 0 if that is unknown
	Interruptible string `json:"interruptible,omitempty"` // PTB_INTERRUPTIBLE, as it is written
	AutoCancel    string `json:"auto_cancel,omitempty"`   // PTB_AUTO_CANCEL, as it is written

	Source              string `json:"source"`
	Ref                 string `json:"ref"` // for a merge request, its source branch
	Tag                 bool   `json:"tag,omitempty"`
	Protected           bool   `json:"protected,omitempty"`
	DefaultBranch       string `json:"default_branch"`
	MergeRequest        int64  `json:"merge_request,omitempty"` // its iid
	MergeRequestProject int64  `json:"merge_request_project,omitempty"`
}

// NextRequest gives the result of one batch, and asks for the batch that follows it.
type NextRequest struct {
	Group  string  `json:"group"`
	Node   int     `json:"node"`
	After  int     `json:"after"` // the batch's number, or 0 to ask for the first
	Result *Result `json:"result,omitempty"`

	Replays     int      `json:"replays,omitempty"` // as the join gave it
	Files       int      `json:"files"`             // in the run
	Policy      *Policy  `json:"policy,omitempty"`  // nil for the admin's
	Warm        bool     `json:"warm,omitempty"`
	SecondsLeft *float64 `json:"seconds_left,omitempty"`

	PutBack      int  `json:"put_back,omitempty"` // the pieces that this attempt knows to be stored
	FailFast     int  `json:"fail_fast,omitempty"`
	ReplayFailed bool `json:"replay_failed,omitempty"`
}

// PulseRequest is a node's word in mid-batch, in a run that cuts files or fails fast.
type PulseRequest struct {
	Group string `json:"group"`
	Node  int    `json:"node"`
	Batch int    `json:"batch"`

	Held   float64                `json:"held_seconds,omitempty"` // that the node expects to need for what it keeps
	MayCut bool                   `json:"may_cut,omitempty"`      // it could yet put something back
	Pieces PerFile[balance.Piece] `json:"pieces,omitempty"`       // that it puts back now

	FailFast int              `json:"fail_fast,omitempty"`
	Failures balance.Failures `json:"failures,omitzero"` // of the batch so far

	FailedLate bool `json:"failed_late,omitempty"` // the node has failed in a way that no one batch accounts for
}

// PulseAnswer says that any pieces are stored.
type PulseAnswer struct {
	Outlook policy.Outlook `json:"outlook,omitzero"`
	Stop    string         `json:"stop,omitempty"` // why the node must stop after the case in hand
}

// HeartbeatRequest says that a node is still alive in a long batch or, with an ending, that it has ended.
type HeartbeatRequest struct {
	Group  string         `json:"group"`
	Node   int            `json:"node"`
	Ending balance.Ending `json:"ending,omitempty"`

	Presence *Presence `json:"presence,omitempty"`
}

// ReportRequest asks for the report of the job's pipeline.
type ReportRequest struct {
	Files bool `json:"files,omitempty"` // list each run's files too
}

// Result is how a batch went.
type Result struct {
	ExitCode  int                 `json:"exit_code"`
	Seconds   float64             `json:"seconds"`
	BadReport bool                `json:"bad_report,omitempty"` // it was missing, cut off or about other files
	Files     PerFile[FileResult] `json:"files,omitempty"`
	// NoCases says that the batch's reports were read, and had no test case. A job that allows an empty run never says so.
	NoCases bool `json:"no_cases,omitempty"`
	// Boot is the seconds that a warm process took to start. They aren't in Seconds.
	Boot float64 `json:"boot_seconds,omitempty"`
	// Untimed says that the framework timed no file, as when all results came from its cache.
	Untimed bool `json:"untimed,omitempty"`
	// Last says that the batch failed, and the node takes no more, as after pytest's -x.
	Last bool `json:"last,omitempty"`

	// These are as in balance.Result.
	Retrying  float64                     `json:"retrying_seconds,omitempty"`
	Partial   bool                        `json:"partial,omitempty"`
	Stopped   bool                        `json:"stopped,omitempty"`
	Failures  balance.Failures            `json:"failures,omitzero"`
	Cases     PerFile[balance.CaseResult] `json:"cases,omitempty"`
	Remaining PerFile[balance.Selection]  `json:"remaining,omitempty"`
}

// FileResult is what is known of one file of a batch.
type FileResult struct {
	Path    string   `json:"path"`
	Blob    int64    `json:"blob,omitempty"`
	Seconds *float64 `json:"seconds,omitempty"` // nil unless a report named the file
	Failed  bool     `json:"failed,omitempty"`
	// Cases has the seconds of each, if the file may be long enough to be worth cutting.
	Cases map[string]float64 `json:"cases,omitempty"`
}

// NextAnswer has no batch once the node has done its part, or if it is to wait and then repeat its request.
type NextAnswer struct {
	Batch   *Batch `json:"batch,omitempty"`
	Wait    bool   `json:"wait,omitempty"`
	Warning string `json:"warning,omitempty"` // why nothing was learned
}

// Batch is what a node hands to the test command at once.
type Batch struct {
	Number   int      `json:"number"`
	Files    []string `json:"files"`
	Expected float64  `json:"expected_seconds,omitempty"`
	Replay   bool     `json:"replay,omitempty"`

	// These are as in balance.Batch.
	Piece      bool                `json:"piece,omitempty"`
	Narrowed   bool                `json:"narrowed,omitempty"`
	Selections []balance.Selection `json:"selections,omitempty"`
	Guesses    []balance.Guess     `json:"guesses,omitempty"`
}

// VerifyAnswer has the runs of the job's pipeline.
type VerifyAnswer struct {
	Runs []Standing `json:"runs"`
}

// Standing is how far the latest attempts of a run's nodes have got.
type Standing struct {
	Group   string         `json:"group"`
	Files   int            `json:"files"`
	Nodes   []NodeStanding `json:"nodes"`
	NoCases bool           `json:"no_cases,omitempty"`          // in any batch's reports
	Pieces  int            `json:"unfinished_pieces,omitempty"` // of cut files, that haven't passed
}

// NodeStanding counts the files of a node's latest attempt.
type NodeStanding struct {
	Job        int64 `json:"job,omitempty"` // 0 if no attempt has joined
	Claimed    int   `json:"claimed_files"`
	Passed     int   `json:"passed_files"`
	Failed     int   `json:"failed_files"`
	FailedLate bool  `json:"failed_late,omitempty"` // in a way that no one batch accounts for
}

// StartRequest tells the driver that `ptb queue` or `ptb split` has started.
type StartRequest struct {
	Worker string       `json:"worker"`
	Mode   balance.Mode `json:"mode"`
}

// Job is what a worker must know of its job. The driver has it from the runner. Elsewhere it comes from the job's variables.
type Job struct {
	Place
	Name            string    `json:"name"`
	PipelineCreated time.Time `json:"pipeline_created_at"`
	Began           time.Time `json:"began_at,omitzero"`
	InMatrix        bool      `json:"in_matrix,omitempty"`
	Deadline        time.Time `json:"deadline,omitzero"` // for its tests

	Checkout string   `json:"checkout"`
	Scratch  string   `json:"scratch"`           // a folder for this worker alone, outside the checkout
	Reports  []string `json:"reports,omitempty"` // the patterns of artifacts:reports:junit, which only the driver sees
	Listed   *Listed  `json:"listed,omitempty"`
}

// Listed is what the job's own PTB_GLOB selected before its script began.
type Listed struct {
	Glob    []string      `json:"glob"`
	Exclude []string      `json:"exclude"`
	Dir     string        `json:"dir"`
	Files   PerFile[File] `json:"files"`
	Unused  []string      `json:"unused,omitempty"` // patterns that matched nothing
	// Unentered are the linked folders and nested clones whose matching files were left out.
	Unentered []string `json:"unentered,omitempty"`
}

// EndRequest tells the driver that a worker has done its part.
type EndRequest struct {
	Worker string `json:"worker"`
}

// PerFile is a list with at most one entry for each file of a run. A longer one is refused before it takes up memory.
type PerFile[T any] []T

// UnmarshalJSON implements json.Unmarshaler.
func (list *PerFile[T]) UnmarshalJSON(text []byte) error {
	if len(text) < 2*balance.MaxFiles { // too short to hold too many
		return json.Unmarshal(text, (*[]T)(list))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		if len(*list) == balance.MaxFiles {
			return fmt.Errorf("it names more than %d files, the limit for one group", balance.MaxFiles)
		}
		var entry T
		err = decoder.Decode(&entry)
		*list = append(*list, entry)
	}
	return err
}
