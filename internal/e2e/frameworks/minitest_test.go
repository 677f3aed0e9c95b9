package frameworks

import (
	"fmt"
	"os"
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

const testHelper = rubyRecorder + `
require "minitest/autorun"
note "boot"
Minitest.after_run { note "after" }
`

const rakefile = `require "rake/testtask"; Rake::TestTask.new { |t| t.libs << "test"; t.pattern = "test/**/*_test.rb"; t.warning = true }`

// testClass is a file with one class, whose body is given.
func testClass(name, body string) string {
	return fmt.Sprintf("require 'test_helper'\nclass %s < Minitest::Test\n%s\nend\n", name, body)
}

func minitestFile(name string) string {
	return testClass(name, fmt.Sprintf("def test_it = ran(%q)", name))
}

// loadTests is a command that requires the files which match a pattern.
func loadTests(pattern string) string {
	return fmt.Sprintf(`ruby -Itest -e 'Dir["./test/%s_test.rb"].shuffle.each { require _1 }' -- `, pattern)
}

func TestMinitestRunsEachCaseOnce(t *testing.T) {
	ts.Need(t, "bundle")
	jobs, _ := recipes(t, "frameworks/minitest.md")
	s := frameworkSite(t, map[string]string{
		"Gemfile": `gem "minitest"; gem "rake"`, "Rakefile": rakefile,
		"test/test_helper.rb": testHelper + `
			module Shared; def test_shared = ran("shared #{self.class}"); end
			class InHelper < Minitest::Test; def test_it = ran("in the helper"); end`,
		"test/a_test.rb":           testClass("A", `include Shared; def setup = @a = 1; def test_a = ran("a #{self.class}")`),
		"test/b_test.rb":           `require_relative "a_test"; class B < A; end`,
		"test/reopen_test.rb":      testClass("A", `def test_later = ran("later #{self.class} #{@a}")`),
		"test/spec_test.rb":        `require "test_helper"; describe("a spec") { it("sleeps") { sleep 0.1; ran "spec" }; it("waits") { skip } }`,
		"test/[id] (x)/-é_test.rb": minitestFile("Odd"),
		"test/threads_test.rb":     testClass("Threads", `parallelize_me!; 2.times { |i| define_method("test_#{i}") { sleep 0.1; ran "thread #{i}" } }`),
		"test/child_test.rb":       testClass("Child", `def test_it = (check_environment(ENV); check_environment(Bundler.original_env) if defined?(Bundler); ran "child")`),
		"test/empty_test.rb":       "",
	}, "in the helper", "a A", "a B", "shared A", "shared B", "later A 1", "later B 1", "spec", "Odd", "thread 0", "thread 1", "child")

	results := s.Green(jobOf(s, jobs["minitest"]).With("MT_CPU=2").Parallel(2)...)
	s.EachFileOnce(results...)
	for _, r := range results {
		if notes := notes(s, r); notes != "" && (notes != "boot after" || strings.Count(r.Log, "Finished in") != 1 || strings.Contains(r.Log, "warning")) {
			t.Errorf("expected one ordinary run, but the hooks noted %q in %s", notes, r)
		}
	}
	if seconds := s.Timings("test"); seconds["test/spec_test.rb"] < 0.1 || seconds["test/threads_test.rb"] < 0.05 {
		t.Errorf("two files sleep for 0.1 s, but ptb learned %v", seconds)
	}
	s.EachFileOnce(s.Green(s.Plain("ptb split --framework minitest -- " + loadTests("**/*")).With("LC_ALL=C").Parallel(3)...)...)

	const queue = "ptb queue --framework minitest "
	passes(s, loneNode(s, s.Plain(queue+"--exclude test/reopen_test.rb -- "+loadTests("**/*")+"--name '/^A#/'")), "a A", "shared A")
	r := loneNode(s, s.Plain(queue+"-- "+loadTests("a")))
	passes(s, r, "in the helper", "a A", "shared A")
	s.Says(r.Log, "minitest leaves out 7 listed files", "test/b_test.rb")
}

func TestMinitestFailures(t *testing.T) {
	ts.Need(t, "rake")
	s := testsite.New(t)
	s.Variables = append(s.Variables, "SEEN="+s.Out+"/$CI_JOB_ID")
	for name, text := range map[string]string{
		"Rakefile": rakefile, "test/test_helper.rb": testHelper,
		"test/a_test.rb": minitestFile("A"), "test/z_test.rb": minitestFile("Z"),
		"test/load/syntax_test.rb": "def", "test/load/exit_test.rb": "exit",
		"test/exit/hard_test.rb": testClass("Hard", "def test_it = exit!(0)"),
		"test/exit/soft_test.rb": testClass("Soft", "def test_it = exit"),
		"test/hang_test.rb":      testClass("Hang", "def test_it = hang"),
		"test/int_test.rb":       testClass("Int", "def test_it = (Process.kill(:INT, $$); sleep)"),
		"test/new_spec.rb":       minitestFile("New"),
	} {
		s.Write(name, text)
	}
	const queue = "ptb queue --framework minitest -- "

	r := loneNode(s, s.Plain(queue+"rake test 'TEST=test/{load/*,a,z}_test.rb'"))
	s.Red(r, 1, "load/syntax_test.rb:", "SyntaxError", "SystemExit", "2 runs")
	ranExactly(s, r, "A", "Z")

	r = loneNode(s, s.Plain(queue+loadTests("{exit/*,a,z}")))
	s.Red(r, 1, "in test/exit/hard_test.rb, in the case Hard#test_it", "in the case Soft#test_it")
	ranExactly(s, r, "A", "Z")

	s.Red(loneNode(s, s.Plain(queue+loadTests("int"))), 1, "an interrupt ended the run early")
	if r = cancelledInHang(s, s.Plain(queue+loadTests("hang"))); r.Status != "canceled" || notes(s, r) != "boot after" {
		t.Errorf("the hooks noted %q in %s", notes(s, r), r)
	}
	s.Red(loneNode(s, s.Plain(queue+`ruby -Itest -e '%w[a load/exit z].each { load "test/#{_1}_test.rb" }'`)), 1, "test/load/exit_test.rb called exit")
	s.Red(loneNode(s, s.Plain(queue+"ruby -Itest -rminitest/autorun test/new_spec.rb")), 1, `also selects "test/new_spec.rb"`, "--glob")
	s.Red(loneNode(s, s.Plain(queue+`ruby -rminitest/autorun -e 'Minitest::VERSION.replace("5.10.3")'`)), 1, "Minitest 5.10.3 is too old")
}

func TestMinitestUnderRails(t *testing.T) {
	ts.Need(t, "rails")
	jobs, _ := recipes(t, "frameworks/minitest.md")
	files := map[string]string{
		"bin/rails": "#!/usr/bin/env ruby\nAPP_PATH = File.expand_path('../config/application', __dir__)\nrequire 'pathname'\nrequire 'rails/commands'\n",
		"config.ru": "",
		"config/application.rb": `require "rails"; require "rails/test_unit/railtie"
			class Shop < Rails::Application; config.eager_load = false; config.secret_key_base = "x"; end`,
		"test/test_helper.rb": rubyRecorder + `
			require_relative "../config/application"; Rails.application.initialize!; require "rails/test_help"
			note "boot"
			if ENV["PARALLEL_WORKERS"]
				require "minitest/reporters"
				Minitest::Reporters.use!([Minitest::Reporters::JUnitReporter.new])
				ActiveSupport::TestCase.parallelize
			end`,
		"test/system/browser_test.rb": `raise "rails test leaves this out"`,
	}
	names := []string{"Cart", "Price", "Tax"}
	for _, name := range names {
		files["test/models/"+name+"_test.rb"] = fmt.Sprintf(`require "test_helper"
			class %sTest < ActiveSupport::TestCase; test("it works") { ran %[1]q; refute ENV["FAIL"] }
			test("luck") { ran "flaky"; assert File.read(ENV["SEEN"]).scan("flaky")[1] } if ENV["FLAKE"]; end`, name)
	}
	s := frameworkSite(t, files, names...)
	const executable = "chmod +x bin/rails"

	r := loneNode(s, jobOf(s, jobs["rails"], executable))
	if passes(s, r, names...); notes(s, r) != "boot" || !strings.Contains(r.Log, "3 runs") || strings.Contains(r.Log, "ptb: warning") {
		t.Errorf("expected one ordinary run, but the helper noted %q in %s", notes(s, r), r)
	}

	s.Says(r.Log, "leaves out 1 listed file", "test/system/browser_test.rb")

	job := jobOf(s, jobs["rails"], executable).With("PARALLEL_WORKERS=2", "PTB_GLOB=test/models/*")
	job.Script = append(job.Script, `echo "$(cat test/reports/*.xml | grep -o '<testcase' | wc -l) cases"`)
	r = loneNode(s, job)
	if passes(s, r, names...); !strings.HasPrefix(notes(s, r), "boot boot") {
		t.Errorf("expected several processes in %s", r)
	}
	s.Says(r.Log, "so ptb starts one process a batch", "3 cases")

	// The forked workers get only the case that is to run again.
	r = s.Run(s.Plain("ptb queue --framework minitest --retry-tests 1 --glob test/models/Tax_test.rb -- ruby bin/rails test").With("PARALLEL_WORKERS=2", "FLAKE=1"))
	passes(s, r, "Tax", "flaky", "flaky")
	ts.Check(s, s.Repeats(r, "flaky: ", []string{"export FLAKE=1"}, "flaky"))

	r = loneNode(s, s.Plain("ptb queue --framework minitest -- ruby bin/rails test --fail-fast").With("FAIL=1"))
	if s.Red(r, 1, "--fail-fast ended the run early"); len(s.Ran(r)) != 1 {
		t.Errorf("expected one case to run in %s", r)
	}
}

// Debian's versions serve the other tests. These come with conda-forge's oldest supported Ruby, and its newest.
func TestMinitestVersions(t *testing.T) {
	for ruby, version := range map[string]string{"2.6.6": "5.11.", "4.0.6": "6."} {
		t.Run(ruby, func(t *testing.T) {
			bin := os.Getenv("PTB_TEST_TOOLS") + "/ruby-" + ruby + "/bin"
			ts.Need(t, bin+"/ruby")
			s := frameworkSite(t, map[string]string{
				"Rakefile": rakefile,
				"test/test_helper.rb": `require "minitest/autorun"; puts "Minitest #{Minitest::VERSION}"
					def ran(name); File.write(ENV["SEEN"], "#{name}\n", mode: "a"); end`,
				"test/a_test.rb":       testClass("A", `def test_a; ran "a"; end; def test_b; ran "b"; end`),
				"test/reopen_test.rb":  testClass("A", `def test_later; ran "later"; end`),
				"test/threads_test.rb": testClass("Threads", `parallelize_me!; def test_it; ran "thread"; end`),
				"test/flaky_test.rb":   testClass("Flaky", `def test_it; return unless ENV["FLAKE"]; ran "flaky"; assert File.read(ENV["SEEN"]).scan("flaky")[1]; end`),
				"test/broken_test.rb":  `raise "no database" if ENV["BREAK"]`,
			}, "a", "b", "later", "thread")
			path := "PATH=" + bin + ":$PATH"
			r := loneNode(s, s.Plain(path, "BREAK=1 MT_CPU=2 ptb queue --framework minitest -- rake test"))
			s.Red(r, 1, "Minitest "+version, "no database", "5 runs")
			s.EachFileOnce(r)

			// The steps at which a case is asked for have other names in Minitest 6.
			s.Teach(map[string]float64{"test/a_test.rb": 1000})
			r = loneNode(s, s.Plain(path, "FLAKE=1 TESTOPTS=--exclude=test_later ptb queue --framework minitest --cut --retry-tests 1 -- rake test"))
			passes(s, r, "a", "b", "thread", "flaky", "flaky")
			s.Says(r.Log, "put back 1 case of test/a_test.rb")

			s.Files = []string{"later"}
			s.EachFileOnce(s.Green(s.Plain(path, "TESTOPTS=--name=test_later ptb split --framework minitest -- rake test").Parallel(2)...)...)
		})
	}
}
