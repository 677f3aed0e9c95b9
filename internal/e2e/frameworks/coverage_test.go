package frameworks

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// coverageSuite has four parts, each with a source file and a test, in which NAME stands for the part's name.
// Each test also runs its own branch of one shared file, so only a true merge gives that file's figure.
type coverageSuite struct {
	program  string            // what each batch runs
	present  string            // bash that fails if the coverage tool is missing
	parts    map[string]string // files for each part
	files    map[string]string
	plainRun string // prints the totals of the whole suite, in the merge job's format
}

var coverageParts = []string{"cart", "price", "stock", "tax"}

// eachPart repeats a text for each part.
func eachPart(text string) string {
	var all strings.Builder
	for _, name := range coverageParts {
		all.WriteString(strings.ReplaceAll(text, "NAME", name))
	}
	return all.String()
}

var jsSharedBody = eachPart("  if (part === 'NAME') {\n    return 1\n  }\n") + "  return 0\n}\n"

var coverageSuites = map[string]coverageSuite{
	"pytest": {
		program: "pytest",
		present: "[[ $(pytest --help) == *--cov-append* && $(type -P coverage python3-coverage) ]]",
		parts: map[string]string{
			"shop/NAME.py":       "from shop.shared import shared\ndef run():\n    return shared('NAME')\n",
			"tests/test_NAME.py": "from shop.NAME import run\ndef test_runs(): assert run() == 1\n",
		},
		files: map[string]string{
			"shop/__init__.py": "", "tests/__init__.py": "", "shop/unused.py": "unused = 1\n",
			"shop/shared.py": "def shared(part):\n" + eachPart("    if part == 'NAME':\n        return 1\n") + "    return 0\n",
		},
		plainRun: "pytest --cov",
	},
	"rspec": {
		program: "rspec",
		present: `ruby -e 'gem "simplecov"'`,
		parts: map[string]string{
			"lib/NAME.rb":       "require 'shared'\ndef NAME\n  shared('NAME')\nend\n",
			"spec/NAME_spec.rb": "require 'spec_helper'\nrequire 'NAME'\nRSpec.describe('NAME') { it('runs') { expect(NAME).to eq 1 } }\n",
		},
		files: map[string]string{
			"lib/unused.rb": "UNUSED = 1\n",
			"lib/shared.rb": "def shared(part)\n" + eachPart("  if part == 'NAME'\n    return 1\n  end\n") + "  0\nend\n",
		},
		plainRun: "rspec",
	},
	"jest": {
		program: "npx",
		parts: map[string]string{
			"src/NAME.js":  "const shared = require('./shared')\nmodule.exports = () => shared('NAME')\n",
			"NAME.test.js": "test('runs', () => expect(require('./src/NAME')()).toBe(1))\n",
		},
		files: map[string]string{
			"package.json":  `{"jest": {"collectCoverageFrom": ["src/**"], "coverageThreshold": {"global": {"lines": 70}}}}`,
			"src/unused.js": "exports.unused = 1\n",
			"src/shared.js": "module.exports = (part) => {\n" + jsSharedBody,
		},
		plainRun: "npx jest --runInBand --coverage --coverageReporters=text",
	},
	"vitest": {
		program: "npx",
		parts: map[string]string{
			"src/NAME.mjs":  "import shared from './shared.mjs'\nexport default () =>\n  shared('NAME')\n",
			"NAME.test.mjs": "import {expect, test} from 'vitest'\nimport run from './src/NAME.mjs'\ntest('runs', () => expect(run()).toBe(1))\n",
		},
		files: map[string]string{
			"package.json":      "{}",
			"vitest.config.mjs": "export default {test: {coverage: {include: ['src/**']}}}\n",
			"src/unused.mjs":    "export const unused = 1\n",
			"src/shared.mjs":    "export default (part) => {\n" + jsSharedBody,
		},
		plainRun: "npx vitest run --coverage.enabled --coverage.provider=istanbul --coverage.reporter=text",
	},
	"go": {
		program: "go",
		parts: map[string]string{
			"NAME/NAME.go":      "package NAME\nfunc run() int { return 1 }\n",
			"NAME/NAME_test.go": "package NAME_test\nimport (\"testing\"; shop \"example.com/shop/cart\")\nfunc TestShared(t *testing.T) { if shop.Shared(\"NAME\") != 1 { t.Fail() } }\n",
			"NAME/run_test.go":  "package NAME\nimport \"testing\"\nfunc TestRuns(t *testing.T) { if run() != 1 { t.Fail() } }\n",
		},
		files: map[string]string{
			"go.mod":         "module example.com/shop\n",
			"cart/shared.go": "package cart\nfunc Shared(part string) int {\n" + eachPart("if part == \"NAME\" {\nreturn 1\n}\n") + "return 0\n}\n",
		},
		plainRun: "go test -coverpkg=./... -coverprofile=cover.out ./... && go tool cover -func=cover.out",
	},
}

// inStep stands in for the test program, and holds each of a node's first two batches until the other
// node has reached the same batch. So neither node can take all the files. A warm process is held once.
const inStep = `#!/usr/bin/env bash
if [[ $CI_NODE_INDEX && ${PTB_BATCH:=1} == [12] ]]; then
  : >"$OUT/batch-$PTB_BATCH-of-$CI_NODE_INDEX"
  until [[ -e $OUT/batch-$PTB_BATCH-of-$((3 - CI_NODE_INDEX)) || -e $OUT/ended ]]; do sleep 0.05; done
fi
PATH=${PATH#*:} exec "${0##*/}" "$@"
`

func TestCoverageRecipes(t *testing.T) {
	t.Parallel()
	jobs, files := recipes(t, "coverage.md")
	if len(jobs) < 2*len(coverageSuites) {
		t.Errorf("the page has only %d jobs", len(jobs))
	}
	for jobName, test := range jobs {
		if len(test.Needs) > 0 {
			continue
		}
		t.Run(jobName, func(t *testing.T) {
			name, warm := strings.CutSuffix(jobName, "-warm")
			s, suite, merge, processes := testsite.New(t), coverageSuites[name], jobs[name+"-coverage"], 4
			if warm {
				processes = 2
			}
			setUp := writeCoverageSuite(s, suite, files)
			if !slices.Equal(merge.Needs, []string{name}) {
				t.Errorf("the merge job needs %q", merge.Needs)
			}

			job := jobOf(s, test, slices.Concat(setUp, []string{"PATH=$PWD/in-step:$PATH"})...).With("PTB_POLICY=fixed:0.001/0.001/1")
			job.AfterScript = []string{`: >"$OUT/ended"`, `mkdir "$OUT/node-$CI_NODE_INDEX"`,
				`tar c ` + strings.Join(test.Artifacts.Paths, " ") + ` | tar x -C "$OUT/node-$CI_NODE_INDEX"`}
			nodes := s.Green(job.Parallel(2)...)
			if batches := ts.Must(filepath.Glob(s.Out + "/batch-*"))(t); len(batches) != processes || nodes[0].Checkout == nodes[1].Checkout {
				t.Fatalf("want %d processes on two paths, got %q in %s and %s", processes, batches, nodes[0].Checkout, nodes[1].Checkout)
			}

			// The later jobs run as on another host: the nodes' checkouts are gone, and theirs has a third path.
			ts.Check(t, os.RemoveAll(s.Dir+"/builds"))
			ts.Check(t, os.WriteFile(s.ConfigFile, []byte(strings.Replace(testsite.Read(t, s.ConfigFile), s.Dir+"/builds", s.Dir+"/elsewhere", 1)), 0o600))
			mergeOf := func(nodes string) tr.Job {
				return jobOf(s, merge, slices.Concat(setUp, []string{`cp -R "$OUT"/node-` + nodes + `/. .`})...)
			}
			want := totals(s, merge, s.Green(jobOf(s, recipe{Script: []string{suite.plainRun}}, setUp...))[0])
			got := totals(s, merge, s.Green(mergeOf("*"))[0])
			if t.Log(got); got != want {
				t.Errorf("the merge job says %q, and a plain run %q", got, want)
			}
			if warm { // its nodes' shares aren't fixed, and the merge job is the same
				return
			}
			half := s.Run(mergeOf("1"))
			if half.Status == "success" && totals(s, merge, half) != want { // either node may have had the better half
				half = s.Run(mergeOf("2"))
			}
			if half.Status != "failed" || totals(s, merge, half) == want {
				t.Errorf("one node's data must miss the threshold in %s", half)
			}
		})
	}
}

// writeCoverageSuite writes the project with the page's files, and returns the first lines of its jobs.
func writeCoverageSuite(s *testsite.Site, suite coverageSuite, pageFiles map[string]string) (setUp []string) {
	ts.Need(s, suite.program)
	if exec.Command("bash", "-c", suite.present).Run() != nil {
		if os.Getenv("CI") != "" {
			s.Fatalf("the coverage tool is missing: %s fails", suite.present)
		}
		s.Skip("skipped: the coverage tool is missing; `make test` installs what it can")
	}
	if debians, err := exec.LookPath("python3-coverage"); err == nil {
		ts.Check(s, os.Symlink(debians, s.Dir+"/bin/coverage"))
	}
	for _, files := range []map[string]string{pageFiles, suite.files, {"in-step/" + suite.program: inStep}} {
		for file, text := range files {
			s.Write(file, text)
		}
	}
	for _, name := range coverageParts {
		for file, text := range suite.parts {
			s.Write(strings.ReplaceAll(file, "NAME", name), strings.ReplaceAll(text, "NAME", name))
		}
	}
	if suite.program == "npx" {
		return []string{linkNodeModules(s)}
	}
	return nil
}

// totals is what the job's coverage: pattern matches in the log, and the rest of that line.
func totals(s *testsite.Site, merge recipe, r tr.Result) string {
	s.Helper()
	pattern := regexp.MustCompile(strings.Trim(merge.Coverage, "/"))
	for line := range strings.SplitSeq(regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(r.Log, ""), "\n") {
		if at := pattern.FindStringIndex(line); at != nil {
			return strings.Join(strings.Fields(line[at[0]:]), " ")
		}
	}
	s.Fatalf("nothing matches %s in %s", merge.Coverage, r)
	return ""
}
