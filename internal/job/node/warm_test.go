package node

import (
	"reflect"
	"slices"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/run"
)

// warmAttempt runs a new attempt at the first of two nodes, the only one that comes, and returns its requests and its batches.
func (p *pipeline) warmAttempt(twist string) (requests []run.Step, batches [][]string) {
	w := p.node(1, run.Queue)
	w.Place = run.Place{Group: "test", Node: 1, Nodes: 2}
	w.session = &session{framework: shellFramework{warm: true, twist: twist, out: p.TempDir() + "/out"}, log: w.Log}
	w.Coordinator = meddler{Coordinator: w.Coordinator, next: func(r run.Step, answer run.Reply) (run.Reply, error) {
		if requests = append(requests, r); answer.Batch != nil {
			batches = append(batches, answer.Batch.Files)
		}
		return answer, nil
	}}
	if code, err := w.Work(p.Context(), w.session); code != 0 || err != nil {
		p.Fatalf("exit code %d, %v\n%s", code, err, &p.log)
	}
	return requests, batches
}

// boot makes each process wait a tenth of a second before its first file.
const boot = `[ $BOOTED ] || sleep 0.1; BOOTED=1; `

func TestAWarmNodeLeavesItsBootOutAndIsReplayed(t *testing.T) {
	p := newPipeline(t)
	requests, batches := p.warmAttempt(boot)
	if first := requests[1].Result; first.Seconds >= 0.1 || first.Boot == 0 || slices.ContainsFunc(requests, func(r run.Step) bool { return !r.Warm }) {
		t.Errorf("the first batch counts as %g s, or a request isn't warm", first.Seconds)
	}
	if _, replayed := p.warmAttempt(""); len(batches) < 5 || !reflect.DeepEqual(replayed, batches) {
		t.Errorf("the node ran %q, and its retry %q", batches, replayed)
	}
}

func TestANodeThatCannotStayWarmReportsItsStartups(t *testing.T) {
	p := newPipeline(t)
	requests, batches := p.warmAttempt(boot + `say one_batch "it forks"; WARM=`)
	for _, r := range requests[1:] {
		if r.Warm || r.Result.Seconds < 0.1 {
			t.Errorf("after batch %d, the node says %g s and warm: %t", r.After, r.Result.Seconds, r.Warm)
		}
	}
	if len(batches) > 3 {
		t.Errorf("with start-ups far longer than the files, it ran %q", batches)
	}
}
