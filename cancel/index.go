package cancel

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed script/*.lua
var scriptFiles embed.FS

// script is the files of that folder, joined in the order of their names.
var script = func() *redis.Script {
	var source strings.Builder
	files, _ := scriptFiles.ReadDir("script") // reading embedded files can't fail
	for _, file := range files {
		text, _ := scriptFiles.ReadFile("script/" + file.Name())
		source.Write(text)
	}
	return redis.NewScript(source.String())
}()

// kind is what an event says. See script/4-events.lua.
type kind string

const (
	kindJob       kind = "job"
	kindActive    kind = "active" // GitLab gave a status that can be cancelled
	kindInactive  kind = "inactive"
	kindVoid      kind = "void" // skipped or invalid, though it may start again
	kindGone      kind = "gone" // deleted, or of another ref
	kindPinned    kind = "pinned"
	kindRetried   kind = "retried"
	kindCancelled kind = "cancelled"
	kindLater     kind = "later"
	kindHandled   kind = "handled"
	kindOutcome   kind = "outcome"
	kindHead      kind = "head"
	kindRebuilt   kind = "rebuilt" // the ref was compared with the API, which also gave its head
	kindShow      kind = "show"
)

// event is the script's argument, which it gets as JSON.
type event struct {
	Kind     kind     `json:"kind"`
	Pipeline int64    `json:"pipeline"`
	Commits  *commits `json:"commits,omitempty"` // without them, a pipeline that the index lacks stays out
	Acting   bool     `json:"acting"`            // the caller will cancel what is due
	Revision string   `json:"revision"`          // of the ref, when the caller last heard of it

	Job     *jobReport `json:"job,omitempty"`
	Seconds int64      `json:"seconds"` // that a job has left, or that a cancellation must wait
	AsOf    int64      `json:"as_of"`   // the time of a status
	Seen    int64      `json:"seen"`    // how many interruptible jobs a cancellation has covered
	Outcome *outcome   `json:"outcome,omitempty"`
	Head    string     `json:"head"`

	Instance string `json:"instance"` // run sets this and Caller
	Caller   caller `json:"caller"`

	pushes []byte // of a job's Memory, which is binary and so goes beside the JSON
}

// commits place a pipeline among its ref's pushes.
type commits struct {
	SHA     string `json:"sha"`
	Before  string `json:"before"`
	Source  string `json:"source"`
	Created int64  `json:"created"`
}

type jobReport struct {
	ID            int64  `json:"id,string"`
	Name          string `json:"name"`   // a short digest of it
	Status        string `json:"status"` // its first letter
	Interruptible bool   `json:"interruptible"`
	Retry         bool   `json:"retry"`
	Mode          Mode   `json:"mode"`
}

// caller is those of a host's settings that the script needs. Hosts may differ in them.
type caller struct {
	Mode           Mode  `json:"mode"`
	HasToken       bool  `json:"has_token"`
	BeforeFirstJob bool  `json:"before_first_job"`
	Now            int64 `json:"now,omitempty"` // without it, the script uses Redis's clock, which all hosts share
}

// short is as much of a commit's id as the index stores.
func short(sha string) string { return fmt.Sprintf("%.16s", sha) }

func about(p Pipeline, k kind) event {
	c := &commits{SHA: short(p.SHA), Created: p.Created.Unix()}
	if p.Source == sourcePush {
		c.Before = short(p.BeforeSHA)
	} else if p.mergedResults() {
		c.Source = short(p.SourceSHA)
	}
	if p.SHA == "" {
		c = nil
	}
	return event{Kind: k, Pipeline: p.ID, Commits: c}
}

// Answer is what the index says after an event.
type Answer struct {
	Latest    int64
	Redundant bool // the event's own pipeline is
	Exempt    bool // a retry has exempted it
	// Undecided is above zero if the pipeline is spared only because Redis may have lost data. It says how much
	// longer the index waits for running jobs to repeat that data.
	Undecided time.Duration
	Memory    Memory // for the job's next report

	ref  Ref
	work work
}

// Memory is a job's copy of its ref's recent pushes, and of all that protects their pipelines. The job hands it
// back with each report, which restores the ref if Redis has lost it. It can be stored as JSON.
type Memory struct {
	Revision string
	Pushes   []byte
}

// reply is the script's answer.
type reply struct {
	Latest            int64
	Redundant, Exempt bool
	Revision          string
	Held              bool // the event's pipeline is redundant once Hold has passed
	List              bool // the caller should put the ref on its project's list
	work
}

// work is the part of an answer that says what to do next.
type work struct {
	Known   bool // the index has the event's pipeline
	Due     []due
	Rebuild bool
	Hold    int64 // in how many seconds a pipeline may become redundant with no further event
	DueIn   int64 `json:"due_in"` // in how many seconds the event's pipeline is due to be cancelled again
}

// due is a pipeline that the caller holds the lease to cancel.
type due struct {
	Pipeline   int64
	ReplacedBy int64 `json:"replaced_by"`
	Mode       Mode
	Seen       int64
}

// run calls the script. It returns the script's JSON, and a new copy of the pushes if the script sent one.
func (s *Service) run(ctx context.Context, ref Ref, e event) (text, pushes []byte, err error) {
	e.Instance = ref.Instance
	e.Caller = caller{Mode: s.rules.Mode, HasToken: s.gitlab != nil, BeforeFirstJob: s.rules.BeforeFirstJob}
	if s.clock != nil {
		e.Caller.Now = s.clock().Unix()
	}
	e.Acting = e.Acting && !s.knownForeign(ref)
	argument, err := json.Marshal(e)
	if err != nil {
		return nil, nil, err
	}
	parts, err := script.Run(ctx, s.redis, []string{ref.key(), ref.changesKey()}, argument, e.pushes).StringSlice()
	if err != nil {
		return nil, nil, err
	}
	if len(parts) > 1 {
		return []byte(parts[0]), []byte(parts[1]), nil
	}
	return []byte(parts[0]), e.pushes, nil
}

// apply takes one round trip, and a second one when the ref is due to be listed.
func (s *Service) apply(ctx context.Context, ref Ref, e event) (Answer, error) {
	var r reply
	text, pushes, err := s.run(ctx, ref, e)
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("telling Redis of pipeline %d: %w", e.Pipeline, err)
	}
	if r.List {
		s.list(ctx, ref)
	}
	answer := Answer{Latest: r.Latest, Redundant: r.Redundant, Exempt: r.Exempt, Memory: Memory{r.Revision, pushes}, ref: ref, work: r.work}
	if r.Held {
		answer.Undecided = seconds(r.Hold)
	}
	return answer, nil
}

// tell applies an event whose answer is of no interest.
func (s *Service) tell(ctx context.Context, ref Ref, e event) error {
	_, err := s.apply(ctx, ref, e)
	return err
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }
