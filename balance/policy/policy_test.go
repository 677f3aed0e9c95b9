package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestGuess(t *testing.T) {
	files := []File{
		{Path: "slow/a"}, {Path: "slow/b"}, {Path: "slow/new"}, {Path: "fast/c"}, {Path: "fast/d"}, {Path: "fast/new"},
		{Path: "elsewhere/moved"}, {Path: "renamed", Blob: 7}, {Path: "x/twin"}, {Path: "y/twin"},
	}
	Guess(files, map[string]Timing{
		"slow/a": {Seconds: 60}, "slow/b": {Seconds: 80}, "fast/c": {Seconds: 1}, "fast/d": {Seconds: 1},
		"old/moved": {Seconds: 33}, "old/name": {Seconds: 21, Blob: 7}, "old/twin": {Seconds: 500},
	})
	if f := files[6]; f.Seconds != 33 || f.New || f.MovedFrom != "old/moved" {
		t.Errorf("a moved file: %+v", f)
	}
	if f := files[7]; f.Seconds != 21 || f.New {
		t.Errorf("a renamed file: %+v", f)
	}
	if !files[8].New || !files[9].New {
		t.Errorf("an ambiguous move taught something: %+v", files[8:])
	}
	if files[2].Seconds < 2*files[5].Seconds {
		t.Errorf("new files should resemble their folders: %v and %v", files[2], files[5])
	}
}

func TestGuessBySizeWithoutHistory(t *testing.T) {
	files := []File{{Path: "a", Size: 100}, {Path: "b", Size: 300}, {Path: "untracked"}}
	Guess(files, nil)
	if got := []float64{files[0].Seconds, files[1].Seconds, files[2].Seconds}; !slices.Equal(got, []float64{0.5, 1.5, 1}) {
		t.Errorf("got %v", got)
	}
}

func TestOrderPutsNewFilesBehindGiantsAndDealsThem(t *testing.T) {
	files := []File{{Path: "giant", Seconds: 500}, {Path: "usual", Seconds: 5}}
	for i := range 200 {
		files = append(files, File{Path: fmt.Sprintf("%d/%d", i/50, i), Seconds: 1, New: true})
	}
	order := Policy{}.Order(files, 4)
	if order[0] != 0 || order[len(order)-1] != 1 {
		t.Errorf("the order is %v", order)
	}
	for stretch := range slices.Chunk(order[1:201], 20) {
		inFirstFolder := len(slices.DeleteFunc(slices.Clone(stretch), func(i int) bool { return !strings.HasPrefix(files[i].Path, "0/") }))
		if inFirstFolder < 3 || inFirstFolder > 7 {
			t.Errorf("a stretch of 20 has %d of a folder that holds a quarter", inFirstFolder)
		}
	}
}

func TestDefaultHasNoAbsoluteSeconds(t *testing.T) {
	budget := func(k float64) float64 {
		busy := Node{Joined: true, Running: 30 * k, Since: 10 * k}
		busy.Add(20*k, 26*k, 24*k)
		return Policy{}.Claim(Progress{Nodes: []Node{busy, {}, {}}, Work: 300 * k, Known: 250 * k, Pending: 250 * k, Elapsed: 36 * k}, 1, math.Inf(1)).Budget / k
	}
	if small, large := budget(0.01), budget(1000); math.Abs(small/large-1) > 1e-6 {
		t.Errorf("budgets differ by scale: %g and %g", small, large)
	}
}

func TestFixedBudget(t *testing.T) {
	p, err := Parse("Fixed")
	for pending, want := range map[float64]float64{100_000: 600, 3600: 300, 100: 120} {
		if got := p.Claim(Progress{Nodes: make([]Node, 4), Work: 1e5, Known: 1e5, Pending: pending}, 0, math.Inf(1)).Budget; err != nil || got != want {
			t.Errorf("with %g pending: %g, %v", pending, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "fixed:60/12/2", "fixed:1/2/3", "fixed:NaN/1/1", "fixed:Inf/1/1", "fixed:6/1/1x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text)
		budget := p.Claim(Progress{Nodes: make([]Node, 2), Work: 10, Known: 10, Pending: 10}, 0, math.Inf(1)).Budget
		if err == nil && (math.IsNaN(budget) || budget <= 0 || math.IsInf(budget, 0)) {
			t.Errorf("%q gives the budget %g", text, budget)
		}
	})
}
