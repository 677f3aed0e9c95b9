package cancel

import (
	"context"
	"maps"
	"slices"
)

// refresh sets a ref's entry right from the API. The caller must act on the answer. It also reports whether the ref
// has a pipeline that is under way, and so is worth comparing again. A refresh that fails stays due.
func (s *Service) refresh(ctx context.Context, ref Ref) (_ Answer, underWay bool, err error) {
	if err := s.checkOwn(ctx, ref); err != nil {
		return Answer{}, false, err
	}
	v, err := s.view(ctx, ref)
	if err != nil {
		return Answer{}, false, err
	}
	head, spared, err := s.gitlab.head(ctx, ref, s.rules)
	if err != nil {
		return Answer{}, false, err
	}
	if spared {
		return Answer{}, false, s.tell(ctx, ref, event{Kind: kindRebuilt, Revision: v.Revision})
	}
	revision, underWay, err := s.refreshPipelines(ctx, ref, v)
	if err != nil {
		return Answer{}, false, err
	}
	// The head counts only if it was read after the index's last change.
	if revision != v.Revision {
		if head, _, err = s.gitlab.head(ctx, ref, s.rules); err != nil {
			return Answer{}, false, err
		}
	}
	answer, err := s.apply(ctx, ref, event{Kind: kindRebuilt, Head: short(head), Revision: revision, Acting: true})
	return answer, underWay, err
}

// refreshPipelines tells the index what the API says of a ref's pipelines, and returns the ref's revision after that.
func (s *Service) refreshPipelines(ctx context.Context, ref Ref, v view) (revision string, underWay bool, err error) {
	rows, err := s.gitlab.pipelinesOf(ctx, ref)
	if err != nil {
		return "", false, err
	}
	// Lists leave out what tells a tag or an invalid pipeline, so each that matters
	// is read on its own: the active ones, and the newest until one is valid.
	active := map[int64]bool{}
	for _, row := range rows {
		if row.ProjectID == ref.Project {
			active[row.ID] = cancellable(row.Status)
		}
	}
	for _, p := range v.Pipelines {
		active[p.ID] = active[p.ID] || p.Active
	}
	revision, foundValid := v.Revision, false
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(active))) {
		if foundValid && !active[id] {
			continue
		}
		state, err := s.gitlab.pipeline(ctx, ref, id)
		if err != nil {
			return "", false, err
		}
		e := state.event()
		answer, err := s.apply(ctx, ref, e)
		if err != nil {
			return "", false, err
		}
		revision, foundValid = answer.Memory.Revision, foundValid || !state.void && !state.gone
		// A pipeline may wait for a manual job for days, and a webhook tells when it goes on.
		underWay = underWay || e.Kind == kindActive && state.status != "manual"
	}
	return revision, underWay, nil
}
