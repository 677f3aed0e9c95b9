package cancel

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheOrderOfPushes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	// A push is its commit's letter and its pipeline's id. A "?" marks one that ptb never hears of, and a "+" one whose pipeline is created an hour later.
	for pushes, stopped := range map[string]string{
		"a1 b2 c3":          "a1 b2",
		"a2 b1":             "a2",
		"z1? a3 b2":         "a3",
		"a3 b2 c1":          "a3 b2",
		"a1 b2 a3":          "b2",
		"a1 b3 a2":          "b3",
		"a1 b2 a3 c4":       "a1 b2 a3",
		"a1 b2 a3 b4":       "a1 a3",
		"a1? b2 a3":         "", // this looks just like the next
		"b1? a3 b2":         "",
		"a1 b2? c3":         "", // and this like the next
		"b1? c3 z4? a2":     "",
		"a3 b2? c1":         "",
		"a1 b2? c3 d4":      "c3",
		"a1 b2 c3? a4":      "",
		"a1? b2 c3? a4+":    "", // the chain alone would take a4 for the push before b2
		"a1 b2+ c3+ b4+":    "a1 c3",
		"a1 b2 c3 d4 e5 a6": "b2 c3 d4 e5",
	} {
		for _, backwards := range []bool{false, true} {
			var jobs []Job
			names := map[int64]string{}
			for push := range strings.FieldsSeq(pushes) {
				p := w.push(func(p *pipeline) {
					p.Ref, p.SHA, p.ID = fmt.Sprint(pushes, backwards), strings.Repeat(push[:1], 40), int64(push[1]-'0')
					if strings.HasSuffix(push, "+") {
						p.Created = p.Created.Add(time.Hour)
					}
				})
				if !strings.HasSuffix(push, "?") {
					jobs, names[p.ID] = append(jobs, w.job(p, "test", true)), push[:2]
				}
			}
			heard := slices.Clone(jobs)
			if backwards {
				slices.Reverse(heard)
			}
			for _, job := range heard {
				w.runs(job)
			}
			var got []string
			for _, job := range jobs {
				if w.runs(job).Redundant {
					got = append(got, names[job.Pipeline.ID])
				}
			}
			if strings.Join(got, " ") != stopped {
				t.Errorf("of %s, heard backwards %t, %q are stopped; want %q", pushes, backwards, got, stopped)
			}
		}
	}
}

func TestEveryPipelineOfALongLineIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	first := w.push()
	jobs := []Job{w.start(first, "test")}
	for range 40 {
		jobs = append(jobs, w.start(w.push(), "test"))
	}
	for i, job := range jobs {
		w.expectRedundant(job, i < 40)
	}
	w.start(w.push(onCommitOf(first)), "test")
	w.expectRedundant(jobs[0], false)
}

func TestWithATokenTheHeadDecides(t *testing.T) {
	t.Parallel()
	for name, on := range map[string]func(*pipeline){
		"a branch":               func(*pipeline) {},
		"a merge request":        mergeRequest(shop, shop, "1/head"),
		"merged results":         mergeRequest(shop, shop, "1/merge"),
		"a fork's merge request": mergeRequest(fork, shop, "1/head"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, true, 0)
			older := w.push(on)
			w.push(on, withStatus("success")) // ptb never hears of this one
			head := w.push(on)
			w.swapIDs(older, head)
			headJob := w.start(head, "test")
			w.start(older, "test")
			w.later(time.Hour)
			w.expectRedundant(headJob, false)
			w.expectCancels(whole(older))
		})
	}
}

func TestWithATokenAForcePushThatPtbMissedSparesItsCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	first := w.push()
	w.start(first, "test")
	second := w.push()
	w.lab.Delete(w.push(onCommitOf(first)))
	w.hook(second)
	w.later(time.Hour)
	w.expectCancels()
}

func TestAPipelineThatStartsAgainCanBeTheLatest(t *testing.T) {
	t.Parallel()
	for name, void := range map[string]func(*pipeline){
		"skipped": withStatus("skipped"),
		"failed":  func(p *pipeline) { p.Status, p.Invalid = "failed", true },
	} {
		for _, byWebhook := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", by webhook ", byWebhook), func(t *testing.T) {
				w := newWorld(t, false, 0)
				old := w.start(w.push(), "test")
				newer := w.push(void, func(p *pipeline) { p.Updated = p.Created })
				stale := *newer
				w.hook(newer)
				w.expectRedundant(old, false)
				if w.set(newer, "pending"); byWebhook {
					w.hook(newer)
				} else {
					w.start(newer, "test")
				}
				w.expectRedundant(old, true)
				w.hook(&stale)
				w.expectRedundant(old, true)
			})
		}
	}
}

func TestAPipelineThatWaitsForAManualJobIsCancelledButNotWatched(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true, 0)
	old := w.push()
	w.ends(old, w.start(old, "test"))
	w.set(old, "manual")
	w.hook(old)
	if w.later(2 * time.Minute); w.server.Client.ZCard(t.Context(), watchKey(instanceAt(w.lab.ExternalURL))).Val() != 0 {
		t.Error("it would be compared with GitLab every minute, for days")
	}
	w.hook(w.push())
	w.expectCancels(whole(old))
}
