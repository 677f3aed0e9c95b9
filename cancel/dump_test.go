package cancel

import (
	"encoding/json"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testgitlab"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

var dumpTo = flag.String("dump", "", "the file in which TestWriteADump saves what this version stores")

// dump is what a release stored in Redis, and what it then showed. testdata/README.md says how each was made.
type dump struct {
	Time     time.Time
	Hashes   map[string]map[string][]byte // by key and field
	Lists    map[string][]redis.Z         // the sorted sets, by key
	Shown    []shownRef
	Memories map[int64]Memory `json:",omitempty"` // by job id
}

type shownRef struct {
	Ref     Ref
	Entries []Entry
}

const dumpedInstance, otherInstance = "gitlab.example.com", "other.example.com"

func onBranch(name string) func(*pipeline) { return func(p *pipeline) { p.Ref = name } }

// running is a pipeline with the one job that runs in it.
type running struct {
	*pipeline
	job Job
}

// past is the pipelines that each release was told of. Their ids depend on the order of the calls in playPast,
// so a later version may only add to its end.
type past struct {
	// The branch "feature" has a pipeline for each verdict.
	cancelled, optedOut, pinned, retried, redundant, sameCommit, latest running
	// On the branch "swapped", the later push has the lower id.
	earlierPush, laterPush running
	// On the branch "unsure", no job of the newest pipeline has started, so it may yet turn out to be invalid.
	oldest            running
	finished, pending *pipeline
}

// useHost changes to a host that has the token or lacks it.
func (w *world) useHost(token string) {
	w.use(Settings{Rules: Rules{Projects: w.rules.Projects}, Redis: Redis{URL: w.server.URL()}, GitLabURL: w.lab.URL, Token: token})
}

func (w *world) pushAndStart(changes ...func(*pipeline)) running {
	p := w.push(changes...)
	return running{p, w.start(p, "test")}
}

func (w *world) pushAndFinish(changes ...func(*pipeline)) *pipeline {
	r := w.pushAndStart(changes...)
	w.ends(r.pipeline, r.job)
	w.set(r.pipeline, "success")
	w.hook(r.pipeline)
	return r.pipeline
}

// playPast ends on a host with the token.
func (w *world) playPast() (p past) {
	w.lab.ExternalURL = "https://" + dumpedInstance
	w.useHost(testgitlab.Token)
	p.cancelled = w.pushAndStart()
	p.optedOut = w.pushAndStart()
	optOut := w.job(p.optedOut.pipeline, "opt out", true)
	optOut.Mode = None
	w.runs(optOut)
	w.ends(p.optedOut.pipeline, optOut)
	p.pinned = w.pushAndStart()
	w.runs(w.job(p.pinned.pipeline, "deploy", false))
	p.retried = w.pushAndStart()
	p.retried.job = w.start(p.retried.pipeline, "test")
	w.pushAndFinish()
	p.redundant = w.pushAndStart()

	// A host without the token cancels nothing, so the rest is left for the next version to do.
	w.useHost("")
	p.sameCommit = w.pushAndStart()
	p.latest = w.pushAndStart(func(newer *pipeline) { newer.SHA = p.sameCommit.SHA })
	w.hook(w.push(func(skipped *pipeline) { skipped.Status = "skipped" }))
	w.runs(p.latest.job)

	earlier := w.push(onBranch("swapped"))
	later := w.push(onBranch("swapped"))
	w.swapIDs(earlier, later)
	p.earlierPush = running{earlier, w.start(earlier, "test")}
	p.laterPush = running{later, w.start(later, "test")}

	p.oldest = w.pushAndStart(onBranch("unsure"))
	p.finished = w.pushAndFinish(onBranch("unsure"))
	p.pending = w.push(onBranch("unsure"))
	w.hook(p.pending)

	foreigner := w.job(w.push(onBranch("elsewhere")), "test", true)
	foreigner.Pipeline.Ref = "feature"
	foreigner.Pipeline.ServerURL = "https://" + otherInstance
	w.runs(foreigner)

	w.useHost(testgitlab.Token)
	return p
}

// save writes a dump. It leaves out the streams that wake jobs, which last only ten seconds.
func (w *world) save(file string, refs ...Ref) {
	ctx, client := w.Context(), w.server.Client
	d := dump{Time: time.Now().UTC(), Hashes: map[string]map[string][]byte{}, Lists: map[string][]redis.Z{}, Memories: map[int64]Memory{}}
	for _, key := range ts.Must(client.Keys(ctx, "*").Result())(w) {
		switch ts.Must(client.Type(ctx, key).Result())(w) {
		case "hash":
			d.Hashes[key] = map[string][]byte{}
			for field, value := range ts.Must(client.HGetAll(ctx, key).Result())(w) {
				d.Hashes[key][field] = []byte(value)
			}
		case "zset":
			d.Lists[key] = ts.Must(client.ZRangeWithScores(ctx, key, 0, -1).Result())(w)
		}
	}
	for _, ref := range refs {
		d.Shown = append(d.Shown, shownRef{ref, ts.Must(w.Show(ctx, ref))(w)})
	}
	for id, memory := range w.memories.Range {
		d.Memories[id.(int64)] = memory.(Memory)
	}
	text := ts.Must(json.MarshalIndent(d, "", "\t"))(w)
	ts.Check(w, os.WriteFile(file, append(text, '\n'), 0o644))
}

func TestWriteADump(t *testing.T) {
	if *dumpTo == "" {
		t.Skip("skipped: it runs only with -dump FILE, when a version is released")
	}
	w := newWorld(t, true, 0)
	w.playPast()
	w.save(*dumpTo,
		Ref{Project: shop, Branch: "feature"},
		Ref{Project: shop, Branch: "swapped"},
		Ref{Project: shop, Branch: "unsure"},
		Ref{Project: shop, Branch: "feature", Instance: otherInstance},
	)
}
