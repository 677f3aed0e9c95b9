package cancel

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed apply.lua
var applySource string

var applyScript = redis.NewScript(applySource)

// kind is what an event says. See apply.lua.
type kind string

const (
	kindJob       kind = "job"
	kindActive    kind = "active" // GitLab gave a status that can be cancelled
	kindInactive  kind = "inactive"
	kindVoid      kind = "void" // deleted, skipped or invalid
	kindPinned    kind = "pinned"
	kindRetried   kind = "retried"
	kindCancelled kind = "cancelled"
	kindLater     kind = "later"
	kindHandled   kind = "handled"
	kindRebuilt   kind = "rebuilt"
	kindShow      kind = "show"
)

type event struct {
	kind     kind
	pipeline int64
	sha      string // if empty, a pipeline that the index lacks stays out
	created  time.Time
	number   int64 // by kind: seconds to live or to wait, the time of a status, a count of jobs
	acting   bool  // the caller will cancel what is due

	job    Job
	status string
}

func about(p Pipeline, k kind) event {
	return event{kind: k, pipeline: p.ID, sha: fmt.Sprintf("%.16s", p.SHA), created: p.Created}
}

// Answer is what the index says after an event.
type Answer struct {
	Latest    int64
	Redundant bool // the event's own pipeline is
	Exempt    bool // a retry has exempted it

	ref     Ref
	rebuild bool
	due     []due
}

// due is a pipeline that the caller holds the lease to cancel.
type due struct {
	pipeline int64
	mode     Mode
	seen     int64
}

func (s *Service) run(ctx context.Context, ref Ref, e event) *redis.Cmd {
	name, flag := "", ""
	if e.kind == kindJob {
		sum := sha256.Sum256([]byte(e.job.Name))
		name = base64.RawURLEncoding.EncodeToString(sum[:6])
	}
	if e.job.Interruptible {
		flag = "i"
	}
	return applyScript.Run(ctx, s.redis, []string{ref.key()},
		string(e.kind), e.pipeline, int(s.rules.Mode), s.gitlab != nil, e.acting, int(s.skew.Seconds()),
		e.sha, e.created.Unix(), e.number, name, e.job.ID, e.status, flag, int(e.job.Mode), e.job.Retry)
}

// apply takes one round trip.
func (s *Service) apply(ctx context.Context, ref Ref, e event) (Answer, error) {
	v, err := s.run(ctx, ref, e).Int64Slice()
	if err != nil {
		return Answer{}, fmt.Errorf("telling Redis of pipeline %d: %w", e.pipeline, err)
	}
	answer := Answer{Latest: v[0], Redundant: v[1] == 1, Exempt: v[2] == 1, ref: ref, rebuild: v[3] == 1}
	for d := range slices.Chunk(v[4:], 3) {
		answer.due = append(answer.due, due{d[0], Mode(d[1]), d[2]})
	}
	if e.sha != "" && e.pipeline == answer.Latest {
		s.list(ctx, ref)
	}
	return answer, nil
}

// tell records a fact, and takes on no work.
func (s *Service) tell(ctx context.Context, ref Ref, k kind, pipeline, number int64) error {
	_, err := s.apply(ctx, ref, event{kind: k, pipeline: pipeline, number: number})
	return err
}

// Entry is a pipeline as the index holds it.
type Entry struct {
	ID     int64
	SHA    string
	Mode   Mode
	Active bool
	Spared string // why it isn't cancellable; empty if it is
	Jobs   []SeenJob

	Created time.Time
	// Outcome says what ptb did to the pipeline and why, such as "ptb cancelled it, because pipeline 12 replaced it".
	// It is empty if ptb did nothing.
	Outcome string
}

// SeenJob is the newest job of its name that ran through ptb.
type SeenJob struct {
	ID                     int64
	Running, Interruptible bool
}

// Show returns a ref's pipelines, newest first.
func (s *Service) Show(ctx context.Context, ref Ref) (entries []Entry, err error) {
	lines, err := s.run(ctx, ref, event{kind: kindShow}).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("reading %s from Redis: %w", ref, err)
	}
	jobs := map[int64][]SeenJob{}
	for _, line := range lines {
		var row struct {
			Entry
			Job         *SeenJob
			CreatedUnix int64
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			return nil, err
		}
		if row.Job != nil {
			jobs[row.ID] = append(jobs[row.ID], *row.Job)
		} else {
			row.Created = time.Unix(row.CreatedUnix, 0)
			entries = append(entries, row.Entry)
		}
	}
	for i := range entries {
		entries[i].Jobs = jobs[entries[i].ID]
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(b.ID, a.ID) })
	return entries, nil
}
