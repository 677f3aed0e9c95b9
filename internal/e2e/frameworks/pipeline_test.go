package frameworks

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

type pipeline struct {
	tr.Pipeline
	marks string
	jobs  []*job
}

// job is a job's definition, with all of its nodes.
type job struct {
	nodes    []*node
	paths    []string // its artifacts:paths
	coverage string   // its coverage: pattern
}

type node struct {
	tr.Job
	latest *attempt // nil until it has started
}

// attempt is one run of a node. It has a Result once it has ended.
type attempt struct {
	tr.Result
	site    *testsite.Site
	node    *node
	earlier *attempt
	cancel  func()
	ended   chan struct{}
}

// attempts is the latest attempt of each node that has started.
func (j *job) attempts() (all []*attempt) {
	for _, n := range j.nodes {
		if n.latest != nil {
			all = append(all, n.latest)
		}
	}
	return all
}

func (p *pipeline) attempts() (all []*attempt) {
	for _, j := range p.jobs {
		all = append(all, j.attempts()...)
	}
	return all
}

// begin starts the node's first attempt, or a retry.
func (n *node) begin(site *testsite.Site, variables ...string) *attempt {
	ctx, cancel := context.WithCancel(site.Context())
	a := &attempt{site: site, node: n, earlier: n.latest, cancel: cancel, ended: make(chan struct{})}
	n.latest = a
	definition := n.With(variables...).Retry()
	go func() {
		defer close(a.ended)
		defer cancel()
		a.Result = site.Checked(site.Runner.Run(ctx, definition))[0]
	}()
	site.Cleanup(a.wait)
	return a
}

func (a *attempt) wait() { <-a.ended }

func (a *attempt) hasEnded() bool {
	select {
	case <-a.ended:
		return true
	default:
		return false
	}
}

func (a *attempt) passed() bool { return a.Status == "success" }

// seenFile is the job's $SEEN.
func (a *attempt) seenFile() string { return fmt.Sprint(a.site.Out, "/", a.Job.ID) }

// keepCheckout is every job's after_script. The next job on the runner may take over the checkout itself.
const keepCheckout = `cp -a . "$SEEN.checkout"`

func (a *attempt) keptCheckout() string { return a.seenFile() + ".checkout" }

func (a *attempt) seen() []string { return linesOf(a.seenFile()) }

func (a *attempt) notes() []string { return linesOf(a.seenFile() + ".notes") }

// linesOf is empty for a file that doesn't exist.
func linesOf(path string) (lines []string) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// seenBy is the names that the attempts saw, one attempt after another.
func seenBy(attempts ...*attempt) (names []string) {
	for _, a := range attempts {
		names = append(names, a.seen()...)
	}
	return names
}

func sorted(names []string) []string { return slices.Sorted(slices.Values(names)) }

// find lists the files of the job's checkout that match a pattern or, if that is empty, the reports that it uploaded.
func (a *attempt) find(pattern string) []string {
	folder := a.keptCheckout()
	if pattern == "" {
		folder, pattern = a.Artifacts, "**"
	}
	return ts.Must(doublestar.FilepathGlob(folder+"/"+pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow()))(a.site)
}
