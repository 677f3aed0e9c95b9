package frameworks

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// rubyRecorder defines ran(name), which records a test, and note(name), which records anything else.
const rubyRecorder = `
def ran(name) = File.write(ENV["SEEN"], "#{name}\n", mode: "a")
def note(name) = File.write("#{ENV["SEEN"]}.notes", "#{name}\n", mode: "a")
def hang = (File.write("#{ENV["OUT"]}/at-hang", ""); sleep)
def check_environment(env) = env.each { |name, value| raise "#{name} is #{value}" if name == "PTB_ADAPTER" || value.b.include?("ptb_adapter") }
`

// loneNode runs one node of three, which then gets every file, in several batches.
func loneNode(s *testsite.Site, job tr.Job) tr.Result {
	s.Helper()
	return s.Run(job.Parallel(3)[0])
}

func ranExactly(s *testsite.Site, r tr.Result, expected ...string) {
	s.Helper()
	if got := s.Ran(r); !slices.Equal(got, slices.Sorted(slices.Values(expected))) {
		s.Errorf("ran %q, not %q, in %s", got, expected, r)
	}
}

func passes(s *testsite.Site, r tr.Result, expected ...string) {
	s.Helper()
	if ranExactly(s, r, expected...); r.Status != "success" {
		s.Errorf("expected success of %s", r)
	}
}

// notes is what a job's helpers and hooks have recorded, in order.
func notes(s *testsite.Site, r tr.Result) string {
	text, _ := os.ReadFile(recordOf(s, r) + ".notes")
	return strings.Join(strings.Fields(string(text)), " ")
}

func recordOf(s *testsite.Site, r tr.Result) string {
	return s.Out + "/" + strconv.FormatInt(r.Job.ID, 10)
}

// cancelledInHang cancels a job once one of its tests has called hang.
func cancelledInHang(s *testsite.Site, job tr.Job) tr.Result {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	result := make(chan tr.Result, 1)
	go func() { result <- s.Runner.Run(ctx, job) }()
	s.AwaitGate("hang")
	cancel()
	return s.Checked(<-result)[0]
}

// Each file ends its process, whose coverage must survive the next.
func TestSimpleCovKeepsEachProcessOfANode(t *testing.T) {
	ts.Need(t, "rspec")
	const start = `require "simplecov"; SimpleCov.start { add_filter %r{/(spec|test)/}; formatter SimpleCov::Formatter::SimpleFormatter }; require "./shop"`
	files := map[string]string{
		"shop.rb": "def a\n  1\nend\ndef b\n  2\nend\ndef c\n  3\nend\ndef unused\n  4\nend\n",
		".rspec":  "--require helper", "spec/helper.rb": start, "test/test_helper.rb": start + `; require "minitest/autorun"`,
	}
	for _, name := range []string{"a", "b", "c"} {
		files["spec/"+name+"_spec.rb"] = fmt.Sprintf("RSpec.describe('x') { it { %s; exit } }", name)
		files["test/"+name+"_test.rb"] = testClass("Shop", fmt.Sprintf("def test_%s = (%[1]s; exit)", name))
	}
	s := frameworkSite(t, files)
	for _, command := range []string{"rspec -- rspec", "minitest -- " + loadTests("*")} {
		r := loneNode(s, s.Plain("ptb queue --framework "+command+" || true",
			`ruby -rsimplecov -e 'puts "covered #{SimpleCov::ResultMerger.merged_result.covered_percent}"'`))
		s.Says(r.Log, "covered 87.5")
	}
}
