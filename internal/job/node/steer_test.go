package node

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/history"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/slot"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// steeredAdapter gives 00.test the cases in $CASES, and every other file one. $TWIST runs in each case, and may set its outcome.
const steeredAdapter = `exec 3>$PTB_ADAPTER/events 4<$PTB_ADAPTER/answers
say() { echo "{\"event\": \"$1\", \"file\": \"$file\", \"case\": \"$name\", \"text\": \"it broke\", \"seconds\": 0.001${2:+, $2}}" >&3; }
while [ $# != 0 ]; do
	for file; do
		case $file in *00.test) cases=$CASES ;; *) cases=only ;; esac
		name= dropped= list=
		for one in $cases; do
			case $one in s*) group=serial ;; *) group= ;; esac
			list="$list${list:+,}{\"name\": \"$one\", \"group\": \"$group\"}"
		done
		say began
		steered=$(grep -c '"steered":true' $PTB_ADAPTER/start.json)
		[ $steered = 0 ] || say found "\"cases\": [$list]"
		for name in $cases; do
			[ $steered = 0 ] || { say ask; read -r more <&4; dropped=$dropped$more; }
			case $dropped in *\"$name\"*) continue; esac
			id=${file##*/}:$name outcome=passed
			say began; echo $id >>$OUT; eval "$TWIST"; say $outcome
		done
		say finished
	done
	say next; read -r files <&4; set -- $(echo "$files" | tr '[]",' ' ')
done
[ $UNCLEAN ] || say clean
exit ${LAST_CODE:-0}`

type steeredFramework struct {
	shellFramework
	cases, twist, out string
}

func (steeredFramework) Describe() framework.Description {
	return framework.Description{Name: "shell", Warm: true, Cuts: true}
}

func (f steeredFramework) Prepare(s framework.Setup) (framework.Launch, error) {
	return framework.Launch{
		Args: append([]string{"sh", "-c", steeredAdapter, "sh"}, framework.Paths(s.Files)...),
		Env:  []string{"TWIST=" + f.twist, "OUT=" + f.out, "CASES=" + f.cases, fmt.Sprint("PROCESS=", s.Process)},
	}, nil
}

const eightCases = "a b c s1 s2 d a e"

// attempt is a job that has ended.
type attempt struct {
	code int
	err  error
	ran  []string // as file:case
}

func (a attempt) green() bool { return a.code == 0 && a.err == nil }

func (a attempt) ofTheFirstFile() (cases []string) {
	for _, id := range a.ran {
		if name, found := strings.CutPrefix(id, "00.test:"); found {
			cases = append(cases, name)
		}
	}
	return cases
}

// steeredNode is a node with its framework.
type steeredNode struct {
	Node
	suite steeredFramework
}

func (p *pipeline) steered(node int, f steeredFramework, variables ...string) steeredNode {
	f.out = p.TempDir() + "/out"
	return steeredNode{p.node(node, run.Queue, append(variables, "PTB_FRAMEWORK=pytest", "CI_COMMIT_SHA=abc")...), f}
}

func (p *pipeline) work(w steeredNode) (a attempt) {
	a.code, a.err = w.Work(p.Context(), slot.Framework{Framework: w.suite})
	_ = w.Summary.Say(w.Log, Ending(p.Context(), a.code, a.err), nil)
	out, _ := os.ReadFile(w.suite.out)
	a.ran = strings.Fields(string(out))
	return a
}

func (p *pipeline) expect(holds bool, attempts ...attempt) {
	if p.Helper(); !holds {
		p.Fatalf("%+v\n%s", attempts, &p.log)
	}
}

func (p *pipeline) verified() bool {
	return ts.Must(p.store().For(p.caller).Standings(p.Context()))(p)[0].Tally().Verdict() == run.Green
}

// withAGiant teaches that 00.test is nearly all of the suite.
func (p *pipeline) withAGiant() *pipeline {
	files := map[string]policy.Reported{}
	for _, file := range p.files {
		files[file] = policy.Reported{Seconds: 0.001}
	}
	files["00.test"] = policy.Reported{Seconds: 1000}
	ts.Check(p, p.store().Import(p.Context(), 1, "test", files))
	return p
}

// unanswered loses the answer whenever pieces are put back.
type unanswered struct{ run.Coordinator }

func (u unanswered) PutBack(ctx context.Context, p run.PutBack) (run.Prospect, error) {
	_, _ = u.Coordinator.PutBack(ctx, p)
	return run.Prospect{}, run.Errorf(run.Unavailable, "the answer was lost")
}

func TestACutFileRunsEachCaseOnceAndIsReplayed(t *testing.T) {
	p, f := newPipeline(t).withAGiant(), steeredFramework{cases: eightCases}
	first := p.work(p.steered(1, f, "PTB_CUT=true"))
	cases := first.ofTheFirstFile()
	p.expect(first.green() && strings.Join(slices.Sorted(slices.Values(cases)), " ") == "a a b c d e s1 s2" && len(first.ran) == 27, first)
	p.expect(strings.Contains(strings.Join(cases, " "), "s1 s2") && strings.Contains(p.log.String(), "ptb: put back ") && p.verified(), first)

	learned := ts.Must(p.store().Export(t.Context(), 1, "test"))(t)["00.test"]
	parts := learned / 0.001
	p.expect(parts > 1.9 && parts < 7.1, first) // each part says a millisecond

	retry := p.work(p.steered(1, f, "PTB_CUT=true"))
	p.expect(retry.green() && slices.Equal(retry.ran, first.ran), first, retry)

	f.cases = "x y z"
	other := p.work(p.steered(1, f, "PTB_CUT=true"))
	p.expect(other.err != nil && strings.Contains(other.err.Error(), "differ between nodes") && !p.verified(), other)
}

func TestAFileCanBeKeptWhole(t *testing.T) {
	p := newPipeline(t).withAGiant()
	a := p.work(p.steered(1, steeredFramework{cases: eightCases}, "PTB_CUT=true", "PTB_KEEP_WHOLE=00.* typo"))
	p.expect(strings.Count(p.log.String(), "matches no test file") == 1, a)
	p.expect(a.green() && strings.Join(a.ofTheFirstFile(), " ") == eightCases && !strings.Contains(p.log.String(), "put back"), a)
}

func TestANodeThatDoesNotHearOfItsPiecesLosesAndDoublesNothing(t *testing.T) {
	p, f := newPipeline(t).withAGiant(), steeredFramework{cases: eightCases}
	w := p.steered(1, f, "PTB_CUT=true")
	w.Coordinator = unanswered{w.Coordinator}
	first := p.work(w)
	second := p.work(p.steered(2, f, "PTB_CUT=true"))
	p.expect(!first.green() && second.green() && !p.verified(), first, second)
	retry := p.work(p.steered(1, f, "PTB_CUT=true"))
	p.expect(retry.green() && slices.Equal(retry.ran, first.ran) && len(retry.ran)+len(second.ran) == 27 && p.verified(), first, second, retry)
}

// forgetful says that it has stored the pieces, as does a database that then fails over to a replica without them.
type forgetful struct{ run.Coordinator }

func (f forgetful) PutBack(ctx context.Context, r run.PutBack) (run.Prospect, error) {
	r.Pieces = nil
	return f.Coordinator.PutBack(ctx, r)
}

func TestANodeNoticesThatItsPiecesAreLost(t *testing.T) {
	p := newPipeline(t).withAGiant()
	w := p.steered(1, steeredFramework{cases: eightCases}, "PTB_CUT=true")
	w.Coordinator = forgetful{w.Coordinator}
	a := p.work(w)
	p.expect(run.CodeOf(a.err) == run.LostClaims && !p.verified(), a)
}

func TestAFailureInAPieceSaysHowToKeepTheFileWhole(t *testing.T) {
	p := newPipeline(t).withAGiant()
	a := p.work(p.steered(1, steeredFramework{cases: eightCases, twist: `[ $name != e ] || outcome=failed`}, "PTB_CUT=true"))
	p.expect(a.code == 1 && strings.Contains(p.log.String(), "00.test was cut") && strings.Contains(p.log.String(), "--keep-whole 00.test"), a)
}

func TestRetryingFailedCases(t *testing.T) {
	const flaky = `[ $id != 00.test:b ] || [ $(grep -c :b$ $OUT) -gt 2 ] || outcome=failed; `
	for why, c := range map[string]struct {
		twist, says string
		green       bool
		tries       int
	}{
		"it passes at last":     {twist: flaky, green: true, tries: 3, says: "flaky: 00.test: b failed, and then passed in retry 2\nptb:   it broke\nptb:   repeat: "},
		"it always fails":       {twist: `[ $name != b ] || outcome=failed`, tries: 3},
		"it is then skipped":    {twist: flaky + `[ $PROCESS = 1 ] || [ $name != b ] || outcome=skipped`, tries: 3, says: "its retry was skipped"},
		"a hook fails too":      {twist: flaky + `[ $PROCESS != 1 ] || UNCLEAN=1`, tries: 1, says: "outside any case"},
		"the retry's hook does": {twist: flaky + `[ $PROCESS != 3 ] || UNCLEAN=1 LAST_CODE=1`, tries: 3},
		"the retry crashes":     {twist: flaky + `[ $PROCESS != 2 ] || exit 0`, tries: 2},
		"too many fail":         {twist: `outcome=failed`, tries: 1, says: "over 20 cases have failed"},
	} {
		t.Run(why, func(t *testing.T) {
			p := newPipeline(t)
			w := p.steered(1, steeredFramework{cases: eightCases, twist: c.twist}, "PTB_RETRY_TESTS=2")
			w.Place = run.Place{Group: "test", Node: 1, Nodes: 1}
			a := p.work(w)
			p.expect(a.green() == c.green && p.verified() == c.green && len(a.ran) == 26+c.tries && strings.Contains(p.log.String(), c.says), a)
			flaky := ts.Must(history.New(p.db).Flaky(t.Context(), 1, "", history.Page{}))(t)
			p.expect(!c.green || len(flaky) == 1 && flaky[0].Name == "b" && flaky[0].Message == "it broke" && flaky[0].Commit == "abc", a)
		})
	}
}

func TestReplayingWhatFailed(t *testing.T) {
	p := newPipeline(t)
	try := func(twist string) attempt {
		return p.work(p.steered(1, steeredFramework{cases: eightCases, twist: twist}, "PTB_REPLAY=failed"))
	}
	first := try(`case $id in *:b | 07.test:*) outcome=failed ;; *:c) outcome=skipped; esac`)
	second := try(`[ $name != b ] || outcome=failed`)
	p.expect(slices.Equal(slices.Sorted(slices.Values(second.ran)), []string{"00.test:b", "00.test:c", "07.test:only"}) && !p.verified(), first, second)
	third := try("")
	p.expect(third.green() && slices.Equal(third.ran, []string{"00.test:b"}) && p.verified(), third)
	flaky := ts.Must(history.New(p.db).Flaky(t.Context(), 1, "test", history.Page{}))(t)
	p.expect(len(flaky) == 2 && flaky[0].Name == "b" && flaky[0].Flakes == 2 && flaky[1].File == "07.test", third)

	afterGreen := try("LAST_CODE=3")
	p.expect(afterGreen.code == 3 && len(afterGreen.ran) == 27 && !p.verified(), afterGreen)
	afterAHook := try(`UNCLEAN=1; [ $name != b ] || outcome=failed`) // beside a failed case
	p.expect(len(afterAHook.ran) == 27, afterAHook)
	afterAHook = try("")
	p.expect(afterAHook.green() && len(afterAHook.ran) == 27 && p.verified(), afterAHook)
}

func TestFailingFastStopsEveryNodeAndARetryGoesOn(t *testing.T) {
	p := newPipeline(t).withAGiant()
	try := func(node int, twist string) attempt {
		return p.work(p.steered(node, steeredFramework{cases: eightCases, twist: twist}, "PTB_FAIL_FAST=2", "PTB_REPLAY=failed"))
	}
	first, late := try(1, `case $name in b | s1) outcome=failed; esac`), try(2, "")
	p.expect(strings.Join(first.ofTheFirstFile(), " ") == "a b c s1 s2 a" && len(first.ran) == 6 && len(late.ran) == 0, first, late)
	for _, a := range []attempt{first, late} {
		p.expect(a.err != nil && strings.Contains(a.err.Error(), "node 1 (job 1) has 2, starting with 00.test: b"), a)
	}
	second, retry := try(2, ""), try(1, "")
	p.expect(second.green() && len(second.ran) == 19 && retry.green() && strings.Join(retry.ofTheFirstFile(), " ") == "b s1 s2 d e" && p.verified(), second, retry)
}
