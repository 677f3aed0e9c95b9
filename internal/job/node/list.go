package node

import (
	"context"
	"fmt"
	"path"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/human"
	"gitlab.com/ptb-ci/ptb/internal/job/jobfiles"
	"gitlab.com/ptb-ci/ptb/internal/run"
)

// List finds the job's files. If the driver has listed the same selection before the script began, that listing stands.
func (n Node) List(ctx context.Context) (jobfiles.Listing, error) {
	s := n.Selection
	if l := n.Job.Listed; l != nil && s.List == "" && slices.Equal(l.Glob, s.Glob) && slices.Equal(l.Exclude, s.Exclude) && l.Dir == n.Dir &&
		!slices.ContainsFunc(l.Files, func(f run.File) bool { return path.Join(n.Job.Checkout, n.Dir, f.Path) == s.Annotations }) {
		return jobfiles.Listing{Files: l.Files, Unused: l.Unused, Unentered: l.Unentered}, nil
	}
	listing, err := n.checkout().List(ctx, s)
	if err != nil {
		return listing, fmt.Errorf("listing the tests: %w", err)
	}
	return listing, nil
}

// remark tells the job's author what they may not expect of the selection.
func (n Node) remark(listing jobfiles.Listing) {
	for _, pattern := range listing.Unused {
		if len(listing.Files) > 0 {
			n.Log.Warn("the pattern %q of PTB_GLOB matches no file", pattern)
		}
	}
	if len(listing.Made) > 0 {
		n.Log.Warn("left out %s that this job's script made: %s. If they are tests, list them with --list; if not, have git ignore them",
			human.Count(len(listing.Made), "matching file"), human.Some(listing.Made))
	}
	if len(listing.Unentered) > 0 {
		n.Log.Warn("ptb doesn't enter a linked folder or a nested clone, so the matching files under %s won't run. "+
			"Name their real folder in PTB_GLOB, make the clone a submodule, or leave them out with PTB_EXCLUDE", human.Some(listing.Unentered))
	}
	if n.WholeInMatrix {
		n.Log.Say(`this job is one of a parallel:matrix, so it gets all files. To share them, add a key such as SHARD: [1, 2, 3] to the matrix, ` +
			`and set PTB_NODE: $SHARD/3 and a PTB_GROUP made of the other keys (or pass --node and --group)`)
	}
}
