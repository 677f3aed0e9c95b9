package frameworks

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// rubyCases adds to rubyRecorder what the cases of both frameworks do.
const rubyCases = `
def first_time?(name) = !File.exist?(path = "#{ENV["OUT"]}/#{name}.seen") && File.write(path, "")
def flaky(name) = (ran name; raise "#{name} is unlucky" if first_time?("#{name}-#{ENV["CI_PIPELINE_ID"]}"))
def meet_another_node
  File.write("#{ENV["SEEN"]}.here", "")
  6000.times { Dir["#{ENV["OUT"]}/*.here"].size > 1 ? break : sleep(0.01) }
end
def numbers = ENV["REVERSE"] ? (10..21).to_a.reverse : (10..21).to_a
at_exit { exit 1 if ENV["LAST_HOOK"] && first_time?("exit") }
if ENV["COVER"]
  require "simplecov"
  SimpleCov.start { add_filter %r{/(spec|test)/}; formatter SimpleCov::Formatter::SimpleFormatter; minimum_coverage ENV["COVER"].to_i }
end
require "./shop"
`

// rubyProject is one framework's way to write the same few files.
type rubyProject struct {
	framework, command string
	files              map[string]string
	path               string // of a test file, by its name
	junit              string // options, if a variable doesn't do
	reports            string
	flakyName          string
}

var rubyProjects = []rubyProject{{
	framework: "rspec", command: "rspec", path: "spec/%s_spec.rb", junit: rspecJUnit, reports: "rspec.xml",
	flakyName: "./spec/flaky_spec.rb[1:2] Shop is flaky",
	files: map[string]string{
		".rspec": "--require helper --order defined",
		"spec/helper.rb": rubyRecorder + rubyCases + `
			RSpec.configure { |config| config.after(:suite) { raise "no teardown" if ENV["SUITE_HOOK"] && first_time?("suite") } }`,
		"spec/flaky_spec.rb": `RSpec.describe("Shop") do
				it("is steady") { price; ran "steady" }
				it("is flaky") { flaky "flaky"; tax }
				context("apart") { before(:context) { note "hook" }; it("is steady") { ran "apart" } }
			end`,
		"spec/failing_spec.rb": `RSpec.describe("Failing") { 3.times { |i| it("fails #{i}") { ran "fails"; raise "always" } } }`,
		"spec/slow_spec.rb": `RSpec.describe("Slow #{Object.new.inspect} in #{__dir__}") do
				before(:context) { note "piece" }
				before { meet_another_node }
				numbers.each { |n| it("is #{n}") { ran n; note n } }
				context("serial", order: :defined) do
					it { ran "serial 1" }
					context("inside") { it { ran "serial 2" }; it { ran "serial 3" } }
				end
				context("skipped by its hook") { before(:context) { skip }; 2.times { it { ran "never" } } }
			end
			2.times { RSpec.describe("Twin") { it("is one") { meet_another_node; ran "twin" } } }`,
	},
}, {
	framework: "minitest", command: loadTests("*"), path: "test/%s_test.rb", reports: "test/reports/*.xml",
	flakyName: "Shop#test_flaky",
	files: map[string]string{
		"test/test_helper.rb": rubyRecorder + rubyCases + `
			require "minitest/autorun"
			Minitest.after_run { abort "no teardown" if ENV["SUITE_HOOK"] && first_time?("suite") }
			(require "minitest/reporters"; Minitest::Reporters.use!([Minitest::Reporters::JUnitReporter.new])) if ENV["JUNIT"]`,
		"test/flaky_test.rb": testClass("Shop", `def test_steady = (price; ran "steady"); def test_flaky = (flaky "flaky"; tax)`) +
			testClass("Apart", `def self.run(*) = (note "hook"; super); def test_steady = ran("apart")`),
		"test/failing_test.rb": testClass("Failing", `parallelize_me!; 3.times { |i| define_method("test_#{i}") { ran "fails"; raise "always" } }`),
		"test/slow_test.rb": `require "test_helper"
			class Slow < Minitest::Spec
				def self.test_order = :sorted
				def self.run(*) = (note "piece"; super)
				before { meet_another_node }
				numbers.each { |n| it("is #{n}") { ran n; note n } }
			end
			class Serial < Minitest::Test
				i_suck_and_my_tests_are_order_dependent!
				(1..3).each { |i| define_method("test_#{i}") { meet_another_node; ran "serial #{i}" } }
			end
			class Skipping < Minitest::Test; parallelize_me!; 2.times { |i| define_method("test_#{i}") { skip } }; end
			2.times { describe("Twin") { it("is one") { meet_another_node; ran "twin" } } }`,
	},
}}

func inRubyProjects(t *testing.T, test func(*testsite.Site, rubyProject)) {
	ts.Need(t, "rspec")
	t.Parallel()
	for _, p := range rubyProjects {
		t.Run(p.framework, func(t *testing.T) {
			files := maps.Clone(p.files)
			files["shop.rb"] = "def price\n  1\nend\ndef tax\n  2\nend\ndef unused\n  3\nend\n"
			test(frameworkSite(t, files), p)
		})
	}
}

// queue is the command for one of the project's test files.
func (p rubyProject) queue(file, flags string) string {
	return fmt.Sprintf("ptb queue --framework %s --glob %s %s -- %s", p.framework, fmt.Sprintf(p.path, file), flags, p.command)
}

func TestRubyRetriesFailedCases(t *testing.T) {
	inRubyProjects(t, func(s *testsite.Site, p rubyProject) {
		retrying := p.queue("flaky", "--retry-tests 2")
		count := func(text string) string { return fmt.Sprintf("$(cat %s | grep -Eo '%s' | wc -l)", p.reports, text) }
		r := s.Run(s.Plain(retrying+p.junit, `echo "`+count("<testcase")+" cases and "+count("<(failure|error) ")+` failures"`,
			`ruby -rsimplecov -e 'puts "covered #{SimpleCov::ResultMerger.merged_result.covered_percent}"'`).With("COVER=0", "JUNIT=1"))
		passes(s, r, "steady", "apart", "flaky", "flaky")
		s.Says(r.Log, "3 cases and 0 failures", "covered 83.3")
		_, note, _ := strings.Cut(r.Log, p.flakyName+" failed, and then passed in retry 1")
		s.Says(note, "flaky is unlucky", fmt.Sprintf(p.path, "flaky")+":")
		ts.Check(s, s.Repeats(r, "flaky: ", nil, "flaky"))

		r = s.Run(s.Plain(p.queue("failing", "--retry-tests 1")))
		s.Red(r, 1, "running 3 failed cases again")
		ranExactly(s, r, slices.Repeat([]string{"fails"}, 6)...)

		// Each of these hooks would pass in a second process.
		for _, hook := range []string{"SUITE_HOOK=1", "LAST_HOOK=1"} {
			r = s.Run(s.Plain(retrying).With(hook))
			s.Red(r, 1, "something has failed outside any case")
			ranExactly(s, r, "steady", "apart", "flaky")
		}
		s.Red(s.Run(s.Plain(retrying).With("COVER=90")), 2, "below the expected minimum coverage")
	})
}

func TestRubyReplaysFailedCasesAndFailsFast(t *testing.T) {
	inRubyProjects(t, func(s *testsite.Site, p rubyProject) {
		job := s.Plain(p.queue("flaky", "--replay failed")).Parallel(2)[0]
		r := s.Run(job)
		s.Red(r, 1, "flaky is unlucky")
		ranExactly(s, r, "steady", "apart", "flaky")
		again := s.Run(job.Retry())
		if passes(s, again, "flaky"); notes(s, r) != "hook" || notes(s, again) != "" {
			s.Errorf("only a group with a case to run should run its hook, but the attempts noted %q and %q", notes(s, r), notes(s, again))
		}

		r = loneNode(s, s.Plain(p.queue("failing", "--fail-fast 2")).With("MT_CPU=1"))
		s.Red(r, 1, map[string]string{"rspec": "2 examples, 2 failures\n", "minitest": "2 runs, 0 assertions, 0 failures, 2 errors, 0 skips"}[p.framework])
		ranExactly(s, r, "fails", "fails")
	})
}

func TestRubyCutsAFile(t *testing.T) {
	inRubyProjects(t, func(s *testsite.Site, p rubyProject) {
		s.Files = []string{"serial 1", "serial 2", "serial 3", "twin", "twin"}
		for n := 10; n <= 21; n++ {
			s.Files = append(s.Files, fmt.Sprint(n))
		}
		slices.Sort(s.Files)
		s.Teach(map[string]float64{fmt.Sprintf(p.path, "slow"): 1000})
		jobs := s.Plain(p.queue("slow", "--cut")).Parallel(2)
		results := s.Green(jobs...)
		s.EachFileOnce(results...)

		reported, serial := 0, ""
		for _, r := range results {
			if len(s.Ran(r)) == 0 {
				s.Fatalf("expected a part of the file to run in %s", r)
			}
			for piece := range strings.SplitSeq(notes(s, r), "piece") {
				if !slices.IsSorted(strings.Fields(piece)) {
					s.Errorf("a piece ran its cases in the order %s", piece)
				}
			}
			var count int
			_, _ = fmt.Sscan(regexp.MustCompile(`\d+ (examples?|runs),`).FindString(r.Log), &count)
			reported, serial = reported+count, serial+testsite.Read(s, recordOf(s, r))+"next node\n"
		}
		if s.Says(serial, "serial 1\nserial 2\nserial 3\n"); reported != len(s.Files)+2 {
			s.Errorf("the summaries count %d cases, not the %d that ran and the 2 skipped: %s", reported, len(s.Files), results)
		}

		passes(s, s.Run(jobs[0].Retry()), s.Ran(results[0])...)
		numbered := slices.IndexFunc(results, func(r tr.Result) bool { return strings.ContainsAny(notes(s, r), "12") })
		s.Red(s.Run(jobs[numbered].Retry().With("REVERSE=1")), 1, "the ids of its cases differ")
	})
}
