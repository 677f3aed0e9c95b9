package frameworks

import (
	"fmt"
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

const specHelper = rubyRecorder + `
note "boot"
RSpec.configure do |config|
  config.before(:suite) { note "before" }
  config.after(:suite) { note "after" }
end
`

func spec(name string) string { return fmt.Sprintf("RSpec.describe(%q) { it { ran %[1]q } }\n", name) }

const rspecJUnit = " -f progress -r rspec_junit_formatter -f RspecJunitFormatter -o rspec.xml"

func TestRSpecRunsEachExampleOnce(t *testing.T) {
	ts.Need(t, "rspec")
	jobs, _ := recipes(t, "frameworks/rspec.md")
	s := frameworkSite(t, map[string]string{
		"Gemfile":  `gem "rspec"; gem "rspec_junit_formatter"; gem "rake"`,
		"Rakefile": `require "rspec/core/rake_task"; RSpec::Core::RakeTask.new`,
		".rspec":   "--require helper --pattern **/*_spec.rb --exclude-pattern **/old/*_spec.rb --tag ~slow --order rand" + rspecJUnit,
		"spec/helper.rb": specHelper + spec("in the helper") + `
			def Process.clock_gettime(*) = 1e9`,
		"spec/late_helper.rb":         `RSpec.configure { |config| config.before(:suite) { $late = true } }`,
		"spec/a_spec.rb":              `RSpec.shared_examples("a list") { |name| it { ran name } }; ` + spec("a"),
		"spec/b_spec.rb":              `RSpec.describe("b") { it_behaves_like "a list", "shared"; it("is slow", :slow) { ran "slow" } }`,
		"spec/c_spec.rb":              `require_relative "d_spec"; ` + spec("c"),
		"spec/d_spec.rb":              `RSpec.describe("d") { it { sleep 0.1; ran "d" }; xit("waits") {} }`,
		"spec/empty_spec.rb":          "",
		"spec/late_spec.rb":           `require "late_helper"; RSpec.describe("late") { it { ran "late #{$late}" } }`,
		"spec/old/gone_spec.rb":       `raise "an excluded file was loaded"`,
		"spec/[id] (x)/-é\"&_spec.rb": spec("odd"),
		"spec/a:1/b[1:2]_spec.rb":     spec("colon"),
		"spec/child_spec.rb": `RSpec.describe("child") { it {
			check_environment(ENV); check_environment(Bundler.original_env) if defined?(Bundler); Process.wait(fork { exit! }); ran "child" } }`,
	}, "in the helper", "a", "shared", "c", "d", "late true", "odd", "colon", "child")

	job := jobOf(s, jobs["rspec"]).With("LC_ALL=C")
	job.JUnit = []string{"rspec.xml"}
	results, cases := s.Green(job.Parallel(3)...), 0
	s.EachFileOnce(results...)
	for _, r := range results {
		if notes := notes(s, r); notes != "" {
			cases += strings.Count(testsite.Read(t, r.Artifacts+"/rspec.xml"), "<testcase")
			if notes != "boot before after" || strings.Count(r.Log, "Finished in") != 1 || strings.Contains(r.Log, "warning") {
				t.Errorf("expected one ordinary run, but the hooks noted %q in %s", notes, r)
			}
			s.Says(r.Log, "Randomized with seed")
		}
	}
	if seconds := s.Timings("test")["spec/d_spec.rb"]; cases != len(s.Files)+1 || seconds < 0.1 {
		t.Errorf("the reports have %d cases, and a file that sleeps for 0.1 s took %v s", cases, seconds)
	}
	s.EachFileOnce(s.Green(s.Plain("ptb split --framework rspec -- rake spec").Parallel(2)...)...)
	passes(s, loneNode(s, s.Plain("ptb queue --framework rspec -- rspec spec/a_spec.rb spec/b_spec.rb spec/d_spec.rb:1")), "a", "shared", "d", "in the helper")
}

func TestRSpecFailures(t *testing.T) {
	ts.Need(t, "rspec")
	s := testsite.New(t)
	s.Variables = append(s.Variables, "SEEN="+s.Out+"/$CI_JOB_ID")
	for name, text := range map[string]string{
		".rspec": "--require helper --order defined", "spec/helper.rb": specHelper,
		"spec/a_spec.rb": spec("a"), "spec/z_spec.rb": spec("z"),
		"spec/load/syntax_spec.rb": "def", "spec/load/raise_spec.rb": spec("never") + `raise "no database"`,
		"spec/exit/hard_spec.rb": `RSpec.describe("x") { it { exit!(0) } }`,
		"spec/exit/soft_spec.rb": `RSpec.describe("x") { it { ran "soft" }; it { exit } }`,
		"spec/exit/load_spec.rb": "exit",
		"spec/fast/1_spec.rb":    `RSpec.describe("x") { it { ran "failed"; raise }; it { ran "never" } }`,
		"spec/fast/2_spec.rb":    `RSpec.describe("x") { it { ran "failed"; raise } }`,
		"spec/hang/1_spec.rb":    `RSpec.describe("x") { it { hang } }`,
		"spec/int/1_spec.rb":     `RSpec.describe("x") { it { Process.kill(:INT, $$); sleep 0.01 until RSpec.world.wants_to_quit }; it { ran "never" } }`,
		"spec/hook_spec.rb":      `RSpec.configure { |config| config.before(:suite) { raise "no browser" } }; ` + spec("never"),
		"spec/new_check.rb":      spec("check"),
		"old.rb":                 `require "rspec/core"; RSpec::Core::Version::STRING.replace("3.7.1"); RSpec::Core::Runner.invoke`,
	} {
		s.Write(name, text)
	}
	const queue = "ptb queue --framework rspec "

	r := loneNode(s, s.Plain(queue+"--glob 'spec/{load/*,a,z}_spec.rb' -- rspec"))
	s.Red(r, 1, "no database", "SyntaxError", "2 examples, 0 failures, 2 errors occurred outside of examples")
	ranExactly(s, r, "a", "z")

	job := s.Plain(queue+"--glob 'spec/{exit/{soft,load},a,z}_spec.rb' -- rspec"+rspecJUnit+" || code=$?", `grep -o 'file="./spec/._spec.rb"' rspec.xml`, "exit $code")
	r = loneNode(s, job)
	s.Red(r, 1, "in the case ./spec/exit/soft_spec.rb[1:2]", "in spec/exit/load_spec.rb", `file="./spec/a_spec.rb"`, `file="./spec/z_spec.rb"`)
	ranExactly(s, r, "a", "soft", "z")

	r = loneNode(s, s.Plain(queue+"--glob 'spec/{exit/hard,a,z}_spec.rb' -- rspec"))
	s.Red(r, 1, "exit code 0 in spec/exit/hard_spec.rb, in the case ./spec/exit/hard_spec.rb[1:1]")
	ranExactly(s, r, "a", "z")

	r = loneNode(s, s.Plain(queue+"--glob 'spec/fast/*' -- rspec --fail-fast"))
	s.Red(r, 1, "--fail-fast ended the run early", "1 example, 1 failure")
	ranExactly(s, r, "failed")

	r = loneNode(s, s.Plain(queue+"--glob 'spec/int/*' -- rspec"))
	s.Red(r, 1, "an interrupt or a failed hook ended the run early")
	ranExactly(s, r)

	r = loneNode(s, s.Plain(queue+"--glob spec/hook_spec.rb -- rspec"))
	s.Red(r, 1, "no browser", "a before(:suite) hook ended the run early")
	ranExactly(s, r)

	if r = cancelledInHang(s, s.Plain(queue+"--glob 'spec/hang/*' -- rspec")); r.Status != "canceled" || notes(s, r) != "boot before after" {
		t.Errorf("the hooks noted %q in %s", notes(s, r), r)
	}
	s.Red(loneNode(s, s.Plain(queue+"-- rspec --pattern 'spec/{a_spec,*_check}.rb'")), 1, `also selects "spec/new_check.rb"`, "--glob")
	s.Red(loneNode(s, s.Plain(queue+"--glob spec/a_spec.rb -- rspec --dry-run")), 1, "--dry-run runs no example")
	s.Red(loneNode(s, s.Plain(queue+"-- ruby old.rb")), 1, "RSpec 3.7.1 is too old")
	s.Red(loneNode(s, s.Plain(queue+"--glob spec/a_spec.rb -- sh -c 'rspec; rspec'")), 1, "starts RSpec more than once")
}

func TestRSpecLoadsLaterBatchesAsBeforeAnyHook(t *testing.T) {
	ts.Need(t, "rspec")
	files := map[string]string{
		".rspec": "--require helper", "lib/shop.rb": "", "spec/data/one.txt": "",
		"spec/helper.rb": specHelper + `RSpec.configure do |config|
			config.before(:suite) { Dir.chdir("lib"); ENV.delete("API_KEY"); ENV["HOOK"] = "hook" }
		end`,
	}
	var expected []string
	for _, name := range []string{"a", "b", "c", "d"} {
		expected = append(expected, name+" in lib with [nil, \"hook\", \"loaded\"]")
		files["spec/"+name+"_spec.rb"] = fmt.Sprintf(`require "./lib/shop"; note "load"; ENV["SET_%s"] = "loaded"
			RSpec.describe("api", if: ENV["API_KEY"] && !ENV["HOOK"]) do
				Dir["spec/data/*.txt"].each { it { note "run"; ran "%[1]s in #{File.basename(Dir.pwd)} with #{ENV.values_at("API_KEY", "HOOK", "SET_%[1]s")}" } }
			end`, name)
	}
	s := frameworkSite(t, files)
	r := loneNode(s, s.Plain("ptb queue --framework rspec -- rspec").With("API_KEY=key"))
	passes(s, r, expected...)
	s.Says(notes(s, r), "run load")
}

func TestRSpecFiltersSeeTheWholeSuite(t *testing.T) {
	ts.Need(t, "rspec")
	s := frameworkSite(t, map[string]string{
		".rspec": "--require helper",
		"spec/helper.rb": specHelper + `RSpec.configure do |config|
			config.fail_if_no_examples = true
			config.filter_run :focus
			config.run_all_when_everything_filtered = true
		end`,
		"spec/a_spec.rb": spec("a"), "spec/b_spec.rb": spec("b"),
		"spec/c_spec.rb":     `RSpec.describe("c") { it("is slow", :slow) { ran "slow" } }`,
		"spec/focus_spec.rb": "RSpec.describe('f') do\n fit { ran 'focus' }\n it { ran 'blurred' }\n end",
	})
	for command, expected := range map[string][]string{
		"-- rspec":                              {"focus"},
		"--exclude spec/focus_spec.rb -- rspec": {"a", "b", "slow"},
		"--exclude spec/focus_spec.rb -- rspec --tag slow": {"slow"},
	} {
		s.Files = expected
		s.EachFileOnce(s.Green(s.Plain("ptb split --framework rspec " + command).Parallel(3)...)...)
	}
}
