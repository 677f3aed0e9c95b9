package cancel

import (
	"slices"
	"testing"
	"time"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestRefsAreListedByTheirLastActivity(t *testing.T) {
	t.Parallel()
	w := newWorld(t, false, 0)
	w.start(w.push(), "test")
	w.elapsed += time.Second
	w.start(w.push(mergeRequest(shop, shop, "1/head")), "test")
	w.start(w.push(func(p *pipeline) { p.Project = fork }), "test")
	w.elapsed += time.Second
	w.start(w.push(), "test")
	other := newWorldOn(t, w.server, false, 0)
	other.start(other.push(func(p *pipeline) { p.Ref = "of-another-gitlab" }), "test")
	want := []Ref{{Project: shop, Branch: "feature"}, {Project: shop, MergeRequest: 1, Target: shop}}
	if got := ts.Must(w.Refs(t.Context(), shop))(t); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
