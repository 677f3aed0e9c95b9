package frameworks

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

type recipe struct {
	Variables map[string]string
	Script    []string
	Needs     []string
	Coverage  string
	Artifacts struct {
		Paths   []string
		Reports struct{ JUnit string }
	}
}

// jobOf pushes, and defines a recipe's job with the given lines as its before_script.
func jobOf(s *testsite.Site, r recipe, before ...string) tr.Job {
	goCache := strings.TrimSpace(string(ts.Must(exec.Command("go", "env", "GOCACHE").Output())(s)))
	job := s.Plain(slices.Concat(before, r.Script)...).With("GOCACHE="+goCache, "NPM_CONFIG_OFFLINE=true", "NPM_CONFIG_UPDATE_NOTIFIER=false")
	for variable, value := range r.Variables {
		job = job.With(fmt.Sprint(variable, "=", value))
	}
	if report := r.Artifacts.Reports.JUnit; report != "" {
		job.JUnit = []string{report}
	}
	return job
}

// linkNodeModules returns bash that gives a checkout the JavaScript frameworks.
func linkNodeModules(t testing.TB) string {
	modules := os.Getenv("PTB_TEST_NODE_MODULES")
	if modules == "" {
		t.Skip("skipped: `make test` installs the JavaScript frameworks")
	}
	return "ln -s " + modules + " node_modules"
}

// recipes reads the jobs of a page of the docs, and the files that it shows with their names in a comment.
func recipes(t *testing.T, page string) (jobs map[string]recipe, files map[string]string) {
	return recipesIn(t, fixtures.Checkout()+"/docs/use/"+page)
}

func recipesIn(t *testing.T, path string) (jobs map[string]recipe, files map[string]string) {
	files = map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(yaml|python|php|ini|ruby|js)\n(.*?)```").FindAllStringSubmatch(testsite.Read(t, path), -1) {
		if firstLine, _, _ := strings.Cut(block[2], "\n"); block[1] == "yaml" {
			ts.Check(t, yaml.Unmarshal([]byte(block[2]), &jobs))
		} else {
			files[firstLine[strings.LastIndex(firstLine, " ")+1:]] = block[2]
		}
	}
	return jobs, files
}

// Each test appends its NAME to the job's record.
var frameworks = map[string]struct{ program, file, source string }{
	"rspec":      {"rspec", "NAME_spec.rb", `RSpec.describe("NAME") { it("runs") { File.write(ENV["SEEN"], "NAME\n", mode: "a") } }`},
	"pytest":     {"pytest", "test_NAME.py", "import os\ndef test_runs(): open(os.environ['SEEN'], 'a').write('NAME\\n')"},
	"jest":       {"npx", "NAME.test.js", `test("runs", () => require("fs").appendFileSync(process.env.SEEN, "NAME\n"))`},
	"vitest":     {"npx", "NAME.test.mjs", `import {test} from "vitest"; import fs from "fs"; test("runs", () => fs.appendFileSync(process.env.SEEN, "NAME\n"))`},
	"playwright": {"npx", "NAME.spec.js", `require("@playwright/test").test("runs", () => require("fs").appendFileSync(process.env.SEEN, "NAME\n"))`},
	"phpunit": {"phpunit", "NAMETest.php", `<?php class NAMETest extends PHPUnit\Framework\TestCase {
		function testRuns() { $this->assertNotFalse(file_put_contents(getenv("SEEN"), "NAME\n", FILE_APPEND)); } }`},
	"go": {"go", "NAME_test.go", `package p; import ("os"; "testing")
		func TestRuns(*testing.T) { f, _ := os.OpenFile(os.Getenv("SEEN"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); f.WriteString("NAME\n") }`},
}

func TestJobsWithoutAFramework(t *testing.T) {
	jobs, files := recipesIn(t, "testdata/recipes-without-framework.md")
	for name, framework := range frameworks {
		t.Run(name, func(t *testing.T) {
			ts.Need(t, framework.program)
			s, r := testsite.New(t), jobs[name]
			for file, text := range files {
				s.Write(file, text)
			}
			var setUp []string
			if framework.program == "npx" {
				s.Write("package.json", "{}")
				setUp = []string{linkNodeModules(t)}
			}
			s.Files = []string{"Cart", "Price", "Tax"}
			for i, test := range s.Files {
				file := strings.ReplaceAll(framework.file, "NAME", test)
				if name == "go" {
					s.Write(path.Join("app", test, "app[id](shop)"+file), strings.ReplaceAll(framework.source, "NAME", test))
				} else {
					s.Write(path.Join([]string{"app/[id]/(shop)", "app/with space", "app"}[i], file), strings.ReplaceAll(framework.source, "NAME", test))
				}
			}
			s.Write("go.mod", "module example.com/shop\n")

			job := jobOf(s, r, setUp...).With("SEEN=" + s.Out + "/$CI_JOB_ID")
			results := s.Green(job.Parallel(2)...)
			s.EachFileOnce(results...)
			learnedFromReports(s, results, r.Artifacts.Reports.JUnit)
			last := &job.Script[len(job.Script)-1]
			if command, plain := strings.CutPrefix(*last, "ptb queue -- "); plain {
				*last, job.Pipeline = command+" $PTB_FILES", job.Again()
				s.EachFileOnce(s.Green(job.Parallel(2)...)...)
			}
		})
	}
}

func learnedFromReports(s *testsite.Site, results []tr.Result, report string) {
	cases := 0
	for _, r := range results {
		if strings.Contains(r.Log, "ptb: warning") {
			s.Error(r)
		}
		if report != "" && len(s.Ran(r)) > 0 {
			cases += strings.Count(testsite.Read(s, r.Artifacts+"/"+report), "<testcase")
		} else {
			cases += len(s.Ran(r))
		}
	}
	if got := s.Timings("test"); len(got) != len(s.Files) || cases != len(s.Files) {
		s.Errorf("%d cases were uploaded, and these learned: %v", cases, got)
	}
}
