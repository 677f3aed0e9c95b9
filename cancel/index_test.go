package cancel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestWhatIsNeverCancelled(t *testing.T) {
	t.Parallel()
	same := func(*pipeline) {}
	on := func(ref string) func(*pipeline) { return func(p *pipeline) { p.Ref = ref } }
	tag := func(p *pipeline) { p.Tag = true }
	sha := func(p *pipeline) { p.SHA = "abc" }
	mergedFrom := func(source string) func(*pipeline) {
		return func(p *pipeline) { mergeRequest(shop, shop, "1/merge")(p); p.SourceSHA = source }
	}
	unlisted := func(p *pipeline) { p.Project = foreign }
	for name, c := range map[string]struct {
		older, newer func(*pipeline)
		redundant    bool
	}{
		"a newer push":                          {same, same, true},
		"an odd branch":                         {on("a:{b}/*'"), on("a:{b}/*'"), true},
		"a merge request":                       {mergeRequest(shop, shop, "1/head"), mergeRequest(shop, shop, "1/merge"), true},
		"a fork's merge request":                {mergeRequest(fork, shop, "1/head"), mergeRequest(fork, shop, "1/head"), true},
		"another merge request from a fork":     {mergeRequest(fork, shop, "1/head"), mergeRequest(fork, shop, "2/head"), false},
		"a fork's merge request and its branch": {mergeRequest(fork, shop, "1/head"), func(p *pipeline) { p.Project = fork }, false},
		"merged results of the same commit":     {mergedFrom("abc"), mergedFrom("abc"), false},
		"a fork's own, of the same iid":         {mergeRequest(fork, shop, "1/head"), mergeRequest(fork, fork, "1/head"), false},
		"a merge request and its branch":        {same, mergeRequest(shop, shop, "1/head"), false},
		"a merge train":                         {mergeRequest(shop, shop, "1/train"), mergeRequest(shop, shop, "1/head"), false},
		"by a merge train":                      {mergeRequest(shop, shop, "1/head"), mergeRequest(shop, shop, "1/train"), false},
		"the same commit":                       {sha, sha, false},
		"another branch":                        {same, on("other"), false},
		"another project":                       {same, func(p *pipeline) { p.Project = fork }, false},
		"an unlisted project":                   {unlisted, unlisted, false},
		"a tag":                                 {tag, tag, false},
		"by a tag of the same name":             {same, tag, false},
		"the default branch":                    {on("main"), on("main"), false},
		"a protected branch":                    {on("release"), on("release"), false},
		"by a child pipeline":                   {same, func(p *pipeline) { p.Source = "parent_pipeline" }, false},
		"a schedule":                            {func(p *pipeline) { p.Source = "schedule" }, same, false},
		"over a week old":                       {func(p *pipeline) { p.Created = p.Created.AddDate(0, 0, -8) }, same, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, false, 0)
			old := w.start(w.push(c.older), "test")
			newest := w.start(w.push(c.newer), "test")
			if got := w.runs(old).Redundant; got != c.redundant || w.runs(newest).Redundant {
				t.Errorf("by jobs: redundant is %t", got)
			}

			w = newWorld(t, true, 0)
			older, newer := w.push(c.older), w.push(c.newer)
			w.start(older, "test")
			w.hook(older)
			w.hook(newer)
			if w.later(time.Hour); c.redundant {
				w.expectCancels(whole(older))
			} else {
				w.expectCancels()
			}
		})
	}
}

func TestTheAdminMayAskForDefaultAndProtectedBranches(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	w.rules.DefaultBranch, w.rules.ProtectedBranches = true, true
	for _, branch := range []string{"main", "release"} {
		on := func(p *pipeline) { p.Ref = branch }
		old := w.start(w.push(on), "test")
		if w.start(w.push(on), "test"); !w.runs(old).Redundant {
			t.Errorf("%s is spared", branch)
		}
	}
}

func TestActivityByJobs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	p := w.push()
	ended := func(job Job) { ts.Must(w.JobEnded(t.Context(), job, "success"))(t) }
	expect := func(active bool, when string) {
		if w.entry(p).Active != active {
			t.Errorf("%s: active isn't %t", when, active)
		}
	}
	a, b := w.start(p, "a"), w.start(p, "b")
	ended(a)
	ended(a)
	expect(true, "with one job left")
	ended(b)
	expect(false, "with none left")
	w.start(p, "c")
	expect(true, "with its next job")
	w.elapsed = 2 * time.Hour
	expect(false, "after that job's host died")
	w.hook(p)
	ended(w.start(p, "d"))
	expect(true, "when a webhook says so, whatever cleanup says")
}

func TestARetryExemptsItsPipeline(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	old := w.push()
	first := w.start(old, "test")
	w.start(w.push(), "test")
	if ts.Must(w.JobEnded(t.Context(), first, "running"))(t); !w.runs(first).Redundant {
		t.Error("a second try of prepare counts as a retry")
	}
	if answer := w.runs(w.job(old, "test", true)); answer.Redundant || !answer.Exempt {
		t.Errorf("the retry got %+v", answer)
	}
}

func TestEverythingExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	old := w.push()
	w.start(old, "test")
	w.hook(w.push())
	w.later(0)
	for _, key := range w.server.Client.Keys(t.Context(), "*").Val() {
		if w.server.Client.TTL(t.Context(), key).Val() <= 0 {
			t.Errorf("%s never expires", key)
		}
	}
	w.elapsed = 8 * 24 * time.Hour
	w.start(w.push(), "test")
	if fields := w.server.Client.HKeys(t.Context(), "ptb:7:b:feature").Val(); w.entry(old).ID != 0 || slices.Contains(fields, "x1") || len(fields) != 9 {
		t.Errorf("a busy ref keeps %q", fields)
	}
}

// truth is a plain model of what the index has been told of a pipeline.
type truth struct {
	sha                   string
	mode                  Mode
	pinned, retried, void bool
	jobs                  map[string]int64
}

func (m *truth) hear(e event) {
	switch e.Kind {
	case kindJob:
		m.mode, m.pinned = max(m.mode, e.Job.Mode), m.pinned || !e.Job.Interruptible
		m.retried = m.retried || m.jobs[e.Job.Name] != 0 && m.jobs[e.Job.Name] != e.Job.ID
		m.jobs[e.Job.Name] = max(m.jobs[e.Job.Name], e.Job.ID)
	case kindGone:
		m.void = true
	}
}

// history is the events of one pipeline, and whether it is still running after them.
func history(rng *rand.Rand, id int64, created time.Time) (events []event, running bool) {
	p := Pipeline{ID: id, SHA: fmt.Sprint("c", id-int64(rng.IntN(4)/3)), Created: created}
	status := func(k kind, at int64) { e := about(p, k); e.AsOf = at; events = append(events, e) }
	status(kindActive, 1)
	mode := Mode(max(0, rng.IntN(9)-5))
	for i := range rng.IntN(4) {
		e := about(p, kindJob)
		e.Job, e.Seconds = &jobReport{Status: "r", ID: id*10 + int64(i), Name: fmt.Sprint(rng.IntN(12)), Interruptible: rng.IntN(5) > 0, Mode: mode}, 3600
		if events = append(events, e); rng.IntN(2) == 0 {
			e.Job = new(*e.Job)
			e.Job.Status = "s"
			events = append(events, e)
		}
	}
	switch rng.IntN(6) {
	case 0:
		status(kindInactive, 2)
	case 1:
		status(kindGone, 0)
	default:
		running = true
	}
	return events, running
}

func TestRepeatedReorderedAndLostEvents(t *testing.T) {
	t.Parallel()
	w, cancelled := newWorld(t, true, 0), 0
	w.rules.BeforeFirstJob = true
	seeds := fewerIfShort(400)
	for seed := range uint64(seeds) {
		rng, ref, lossy := rand.New(rand.NewPCG(seed, 0)), Ref{Project: shop, Branch: fmt.Sprint(seed), Instance: "gitlab.example.com"}, seed%2 == 0
		var events []event
		running, model := map[int64]bool{}, map[int64]*truth{}
		for id := range int64(2 + rng.IntN(5)) {
			var own []event
			own, running[id+1] = history(rng, id+1, w.now())
			for _, e := range own {
				if !lossy || rng.IntN(4) > 0 {
					events = append(events, slices.Repeat([]event{e}, 1+rng.IntN(2))...)
				}
			}
		}
		rng.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })

		protected := func(id int64) bool {
			var latest int64
			for other, m := range model {
				if !m.void {
					latest = max(latest, other)
				}
			}
			m := model[id]
			return m.void || id == latest || m.sha == model[latest].sha || m.retried || m.mode == None || m.mode != Interruptible && m.pinned
		}
		returned := map[int64]bool{}
		for _, e := range events {
			if model[e.Pipeline] == nil {
				model[e.Pipeline] = &truth{sha: e.Commits.SHA, jobs: map[string]int64{}}
			}
			model[e.Pipeline].hear(e)
			e.Acting = true
			for _, d := range ts.Must(w.apply(t.Context(), ref, e))(t).work.Due {
				if cancelled++; protected(d.Pipeline) || returned[d.Pipeline] {
					t.Fatalf("seed %d: pipeline %d was returned twice, or though protected: %+v", seed, d.Pipeline, model[d.Pipeline])
				}
				returned[d.Pipeline] = true
			}
		}
		for id, m := range model {
			if !lossy && running[id] && !protected(id) && m.mode != Interruptible && !returned[id] {
				t.Fatalf("seed %d: pipeline %d is redundant and was left: %+v", seed, id, m)
			}
		}
		for _, e := range ts.Must(w.Show(t.Context(), ref))(t) {
			if protected(e.ID) && e.Spared == "" || !lossy && running[e.ID] && !protected(e.ID) && e.Spared != "" {
				t.Fatalf("seed %d: the index says %+v of %+v", seed, e, model[e.ID])
			}
		}
	}
	if cancelled < seeds/4 {
		t.Errorf("only %d pipelines were ever redundant, which tests too little", cancelled)
	}
}
