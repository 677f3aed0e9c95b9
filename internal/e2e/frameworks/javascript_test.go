package frameworks

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// This file has what the tests of Jest, Vitest and Playwright share.

// jsFramework says how a project is written for one of them.
type jsFramework struct {
	name      string
	extension string // of a test file
	imports   string // the first lines of a test file, which define test, fs and require
}

// file is a test file with one case, which records the given line after running body.
// It also records any trace of the adapter that its own child processes would see.
func (f jsFramework) file(line, body string) string {
	return f.imports + `
test("works", async () => {
  ` + body + `
  const leaked = (process.env.PTB_ADAPTER ?? "") + (process.env.NODE_OPTIONS ?? "").replace("--no-deprecation", "")
  fs.appendFileSync(process.env.SEEN, "` + line + `" + leaked + "\n")
})
`
}

// slowLoad takes 0.3 s while its file loads.
const slowLoad = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300)\n"

// jsSite is a project that has the frameworks from the given set: "oldest", "newest" or, for the shared modules, "".
// The shared modules run under the driver, and the others with a server.
type jsSite struct {
	*testsite.Site
	setUp []string
	jobs  map[string]recipe // of the framework's page
}

func (f jsFramework) site(t *testing.T, versions string, files map[string]string) jsSite {
	s := jsSite{setUp: []string{linkNodeModules(t)}}
	if versions == "" {
		s.Site = testsite.New(t)
		s.Variables = append(s.Variables, "SEEN="+s.Out+"/$CI_JOB_ID")
	} else {
		s.Site = frameworkSite(t, nil)
		tools := os.Getenv("PTB_TEST_TOOLS") + "/javascript/"
		ts.Need(t, tools+versions+"/node_modules/.bin/"+f.name)
		s.setUp = []string{"ln -s " + tools + versions + "/node_modules node_modules"}
		if versions == "newest" {
			ts.Need(t, tools+"node24/bin/node")
			s.setUp = append(s.setUp, "PATH="+tools+"node24/bin:$PATH")
		}
	}
	s.setUp = append(s.setUp, "PATH=$PWD/node_modules/.bin:$PATH")
	s.Variables = append(s.Variables, "NODE_OPTIONS=--no-deprecation", "NO_COLOR=1")
	s.jobs, _ = recipes(t, "frameworks/"+f.name+".md")
	s.Write(".gitignore", "node_modules\n")
	s.Write("package.json", "{}")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s.Write(name, files[name])
	}
	return s
}

func (s jsSite) script(lines ...string) tr.Job {
	return jobOf(s.Site, recipe{Script: lines}, s.setUp...)
}

// inBatches runs a job of the page on one node, in the given batches, and returns a copy of its checkout.
// A batch must have no more files than the next one, since the slowest files go first.
func (s jsSite) inBatches(job string, batches ...[]string) (tr.Result, string) {
	seconds := map[string]float64{}
	for i, batch := range batches {
		for _, file := range batch {
			seconds[file] = float64(100-i) / float64(len(batch)) / 1e5
		}
	}
	s.Teach(seconds)
	kept := s.Out + "/checkout"
	j := jobOf(s.Site, s.jobs[job], s.setUp...).With("PTB_POLICY=fixed:0.00097/0.00097/1")
	j.AfterScript = []string{"cp -R . " + kept}
	return s.Green(j)[0], kept
}

// has expects so many files to match a pattern.
func (s jsSite) has(count int, pattern string) {
	s.Helper()
	if found := ts.Must(filepath.Glob(pattern))(s); len(found) != count {
		s.Errorf("expected %d of %s, and found %q", count, pattern, found)
	}
}

func (s jsSite) recorded(lines string, results ...tr.Result) {
	s.Helper()
	s.Files = strings.Fields(lines)
	slices.Sort(s.Files)
	s.EachFileOnce(results...)
}

func (s jsSite) reportHas(cases int, path string) {
	s.Helper()
	if report := testsite.Read(s, path); strings.Count(report, "<testcase") != cases {
		s.Errorf("expected %d cases in %s", cases, report)
	}
}

// learnedLoading expects that a file with slowLoad, whose earlier time was next to nothing, has become slow.
func (s jsSite) learnedLoading(file string) {
	s.Helper()
	if s.DB.Count(s, "SELECT count(*) FROM test_balancing_timings JOIN test_balancing_files ON id = file_id WHERE path = '"+file+"' AND seconds >= 0.3") != 1 {
		s.Errorf("the time of %s leaves out its loading: %v", file, s.Timings("test"))
	}
}

// coverageMerges runs the page's merge job on the batches' data, and compares its totals with those of a plain run.
func (s jsSite) coverageMerges(name, kept, plainRun string) {
	s.Helper()
	merge := s.jobs[name+"-coverage"]
	// The job moves to another folder, so no path of the batches' checkout is right.
	elsewhere := []string{"mkdir -p elsewhere/coverage", "cp -R src package.json elsewhere", "cd elsewhere", "cp -R " + kept + "/coverage/parts coverage", linkNodeModules(s)}
	got := totals(s.Site, merge, s.Green(jobOf(s.Site, merge, elsewhere...))[0])
	if want := totals(s.Site, merge, s.Green(s.script(plainRun))[0]); got != want {
		s.Errorf("the merge job says %q, and a plain run %q", got, want)
	}
}

// recipeFor spreads a page's recipes over the versions. The project's configuration turns coverage on in either case.
func (f jsFramework) recipeFor(versions string) string {
	if versions == "oldest" {
		return f.name
	}
	return f.name + "-with-coverage"
}

// branches is the body of a function of which each test covers its own part.
const branches = "(part) => {\n  part += 0\n  if (part === 1) {\n    return 1\n  }\n  if (part === 2) {\n    return 2\n  }\n  return 0\n}\n"

// mistakes runs what must be red in each framework. The command has its name, and options are for a misspelt case and for failing fast.
func (f jsFramework) mistakes(t *testing.T, command, misspelt, failFast string, files map[string]string) {
	s := f.site(t, "", files)
	s.Write("package.json", `{"scripts": {"test": "`+command+`"}}`)
	s.Write("good/a"+f.extension, f.file("a", ""))
	s.Write("good/slow"+f.extension, f.file("slow", "")+slowLoad)
	s.Write("bad/fails"+f.extension, f.file("unreached", `fs.appendFileSync(process.env.SEEN, "fails\n"); throw new Error("no")`))
	s.Write("bad/broken"+f.extension, "throw new Error('it is ' + 'broken')")
	s.Write("other/unusual.check.js", "")
	ptb := "ptb queue --framework " + f.name + " "
	split := "ptb split --framework " + f.name + " "

	t.Log("a static split through npm, where the configuration selects a file that the usual pattern misses")
	r := s.Run(s.script("rm -r bad", split+"-- npm test").With("UNUSUAL=1"))
	s.Red(r, 1, `"other/unusual.check.js"`, "--glob")
	s.recorded("a slow", r)
	s.learnedLoading("good/slow" + f.extension)

	t.Log("a misspelt name")
	r = s.Run(s.script(split + "--glob 'good/a*' -- " + command + " " + misspelt))
	s.Red(r, 1, "no test ran")
	s.recorded("", r)

	t.Log("a file that can't be loaded, behind a wrapper that hides the exit code")
	s.Red(s.Run(s.script(split+"--glob 'bad/broken*' -- sh -c '"+command+" || true'")), 1, "it is broken")

	t.Log("failing fast")
	s.Teach(map[string]float64{"bad/fails" + f.extension: 100, "good/a" + f.extension: 10})
	r = s.Run(s.script(ptb + "--glob 'bad/fails* good/a*' -- " + command + " " + failFast).With("PTB_POLICY=fixed:1/1/1"))
	s.Red(r, 1, "ended the run early")
	s.recorded("fails", r)

	t.Log("an option that would leave files out")
	r = s.Run(s.script(ptb + "--glob 'good/*' -- " + command + " --shard=1/2"))
	s.Red(r, 1, "--shard can't be used with ptb")
	s.recorded("", r)
}

func TestJavaScriptRefusals(t *testing.T) {
	// Each package has just enough for the adapter to find its version.
	s := jest.site(t, "", map[string]string{
		"a.test.js":                    "",
		"old/vitest/package.json":      `{"version": "2.1.9"}`,
		"old/vitest/vitest.mjs":        "",
		"old/@jest/core/package.json":  `{"version": "26.6.3"}`,
		"old/@jest/core/build/jest.js": "exports.runCLI = () => {}",
		"old/playwright/package.json":  `{"version": "1.9.0"}`,
		"old/playwright/lib/cli.js":    "",
	})
	for command, words := range map[string]string{
		"vitest -- node old/vitest/vitest.mjs":                              "Vitest 2.1.9 is too old",
		`jest -- node -e 'require("./old/@jest/core/build/jest").runCLI()'`: "Jest 26.6.3 is too old",
		"playwright -- node old/playwright/lib/cli.js":                      "Playwright 1.9.0 is too old",
		"vitest -- env NODE_OPTIONS= node old/vitest/vitest.mjs":            `must add to it, as in NODE_OPTIONS="$NODE_OPTIONS`,
	} {
		s.Red(s.Run(s.script("ptb queue --framework "+command)), 1, words)
	}
}
