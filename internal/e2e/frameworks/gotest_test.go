package frameworks

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// singleItemBatches has each batch hold a single file.
const singleItemBatches = "PTB_POLICY=fixed:0.001/0.001/1"

// goModule is a module whose tests record that they ran. Each source is the body of a test file in the folder that its key names.
func goModule(folder, module string, sources map[string]string) map[string]string {
	files := map[string]string{
		path.Join(folder, "go.mod"): "module " + module + "\n\ngo 1.19\n",
		path.Join(folder, "log/log.go"): `package log
import "os"
func Ran(name string) {
	if file, err := os.OpenFile(os.Getenv("SEEN"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); err == nil {
		file.WriteString(name + "\n")
	}
}`,
	}
	for name, source := range sources {
		files[path.Join(folder, name, "a [b]_test.go")] = fmt.Sprintf("package p\nimport (\"os\"; \"testing\"; . %q)\nvar _ = os.Exit\n%s\n", module+"/log", source)
	}
	return files
}

func goTestOf(name string) string {
	return fmt.Sprintf(`func TestRuns(t *testing.T) { Ran(%q); t.Log("a passing test's log") }`, name)
}

func TestGoRecipesAndCoverage(t *testing.T) {
	jobs, _ := recipes(t, "frameworks/go.md")
	files := goModule(".", "example.com/shop", map[string]string{"cart": goTestOf("cart"), "tax": `func TestRuns(t *testing.T) { Ran("tax"); rate() }`})
	files["tax/tax.go"] = "package p\nfunc rate() int { return 1 }\nfunc unused() int { return 2 }\n"
	s := frameworkSite(t, files, "cart", "tax")

	nodes := s.Green(jobOf(s, jobs["go"]).Parallel(2)...)
	s.EachFileOnce(nodes...)
	log := nodes[0].Log + nodes[1].Log
	s.Says(log, "ok  \texample.com/shop/cart\t", "?   \texample.com/shop/log\t[no test files]")
	s.Omits(log, "=== RUN", `"Action"`, "a passing test's log", "PASS\n", "warning")
	if got := slices.Sorted(maps.Keys(s.Timings("test"))); len(got) != 3 || got[0] != "example.com/shop/cart" {
		t.Errorf("learned %q", got)
	}

	// Of the module's four statements, only the unused function's doesn't run. The last batch alone has the one of tax.
	job := jobOf(s, recipe{Script: slices.Concat(jobs["go-cover"].Script, []string{"cp cover-1.out cover-2.out"}, jobs["go-coverage"].Script)}, "echo stale >cover-1.out")
	r := s.Green(job.With(singleItemBatches).Parallel(1)...)[0]
	s.Says(r.Log, "batch 3")
	if total := totals(s, jobs["go-coverage"], r); total != "total: (statements) 75.0%" {
		t.Errorf("%s in %s", total, r)
	}
}

func TestGoWithGotestsumUnderTheDriver(t *testing.T) {
	ts.Need(t, "gotestsum")
	jobs, _ := recipes(t, "frameworks/go.md")
	s := testsite.New(t)
	for name, text := range goModule(".", "example.com/shop", map[string]string{"cart": goTestOf("cart"), "tax": goTestOf("tax")}) {
		s.Write(name, text)
	}
	s.Files = []string{"cart", "tax"}
	job := jobOf(s, jobs["gotestsum"]).With("SEEN="+s.Out+"/$CI_JOB_ID", "GOTESTSUM_JSONFILE="+s.Out+"/events.json", singleItemBatches)
	r := s.Green(job)[0]
	s.EachFileOnce(r)
	s.Says(testsite.Read(t, r.Artifacts+"/junit.xml"), `classname="example.com/shop/cart"`, `classname="example.com/shop/tax"`)
	s.Says(testsite.Read(t, s.Out+"/events.json"), "shop/cart", "shop/tax", "shop/log")
}

func TestGoIsRedUnlessEveryPackageRan(t *testing.T) {
	files := goModule(".", "example.com/shop", map[string]string{
		"broken": `func TestRuns(t *testing.T) { Ran(missing) }`,
		"early":  goTestOf("early") + "\nfunc TestMain(*testing.M) { os.Exit(0) }",
		"hidden": `func TestMain(m *testing.M) { m.Run(); os.Exit(0) }
			func TestFails(t *testing.T) { Ran("hidden"); t.Run("a [case]", func(t *testing.T) { t.Error("the reason") }) }`,
		"aborts": goTestOf("aborts") + `
			func TestExits(t *testing.T) { t.Log("out of stock"); os.Exit(3) }
			func TestLater(*testing.T) { Ran("later") }`,
	})
	s := frameworkSite(t, files, "aborts", "hidden")
	r := s.Run(jobOf(s, recipe{Script: []string{"ptb queue --framework go -- go test -vet off"}}).With(singleItemBatches))
	s.EachFileOnce(r)
	s.Red(r, 1, "undefined: missing", "FAIL\texample.com/shop/broken [build failed]",
		"the tests of example.com/shop/early ended with exit code 0 before they had all run",
		"--- FAIL: TestFails (", "\n    --- FAIL: TestFails/a_[case] (", "\n        a [b]_test.go:5: the reason",
		"out of stock", "example.com/shop/aborts ended early, in or after the case TestExits")
	s.Omits(r.Log, "=== RUN", "a passing test's log", "no account")
	if got := strings.Count(r.Log, "): example.com/shop/"); got != 5 || strings.Count(r.Log, "(exit code 0)") != 1 {
		t.Errorf("want four failed batches of five in %s", r)
	}

	r = s.Run(jobOf(s, recipe{Script: []string{"ptb queue --framework go -- go test -vet=off -failfast ./broken ./early"}}).With(singleItemBatches))
	s.Red(r, 1, "-failfast ended the run early")
	s.Omits(r.Log, "batch 2")
}

func TestGoHeedsTheCommandAndLearnsNoCachedTime(t *testing.T) {
	const hidesOutput = "\nfunc TestRunsAndKeepsStdout(*testing.T) { _, w, _ := os.Pipe(); os.Stdout = w }"
	files := goModule("api", "example.com/api", map[string]string{"unit/a": goTestOf("a") + hidesOutput, "unit/tagged": goTestOf("tagged"), "other": goTestOf("other")})
	tagged := "api/unit/tagged/a [b]_test.go"
	files[tagged] = "//go:build slow\n\n" + files[tagged] + `func TestUnselected(*testing.T) { Ran("unselected") }`
	s := frameworkSite(t, files, "a", "tagged")
	const command = " -- go -C api test -tags slow ./unit/... -run Runs -v"
	r := s.Green(jobOf(s, recipe{Script: []string{
		"ptb split --framework go --group first" + command,
		"ptb queue --framework go --group cached" + command + " -json",
	}}))[0]
	s.EachFileOnce(r)
	s.Says(r.Log, "\n=== RUN   TestRuns\n", `"Output":"ok  \texample.com/api/unit/tagged\t(cached)\n"`)
	if first, cached := s.Timings("first"), s.Timings("cached"); len(first) != 2 || len(cached) != 0 {
		t.Errorf("learned %v, and from the cache %v", first, cached)
	}

	ts.Check(t, os.WriteFile(s.Out+"/go", []byte("#!/bin/sh\necho go version go1.18.10 linux/amd64\n"), 0o755))
	for script, advice := range map[string]string{
		"-- make test":                              "not a script or a make target",
		"-- go test -C api ./nowhere":               `no Go package at "./nowhere"`,
		"--glob '**/*_test.go' -- go test":          "isn't a package's import path",
		"-- gotestsum --rerun-fails=2 -- ./...":     "with --rerun-fails",
		"--list - -- $OUT/go test <<<example.com/a": "needs go1.19 or later, and this is go1.18.10",
	} {
		s.Red(s.Run(jobOf(s, recipe{Script: []string{"ptb queue --framework go " + script}})), 1, advice)
	}
}

// goFlaky is a test whose subtest fails the first time that it runs, in any job. Only that attempt calls first, and only a later one calls second.
const goFlaky = `func TestFlaky(t *testing.T) {
	t.Run("kept", func(t *testing.T) {
		if Ran("flaky"); os.Mkdir(os.Getenv("OUT")+"/failed-"+os.Getenv("ROUND"), 0o755) == nil { first(); t.Fatal("out of luck") }
		second()
	})
	t.Run("kept but skipped", func(*testing.T) { Ran("skipped") })
	t.Run("other", func(*testing.T) { Ran("other") })
}
func TestSteady(*testing.T) { Ran("steady") }
`

func goRetrySite(t *testing.T, more map[string]string) *testsite.Site {
	files := goModule(".", "example.com/shop", map[string]string{"cart": goFlaky + `func TestHopeless(t *testing.T) { Ran("hopeless"); t.Fail() }`})
	files["cart/cart.go"] = "package p\nfunc first() int { return 1 }\nfunc second() int { return 2 }\n"
	maps.Copy(files, more)
	return frameworkSite(t, files)
}

func TestGoRetriesOnlyTheFailedTests(t *testing.T) {
	ts.Need(t, "gotestsum")
	s := goRetrySite(t, nil)
	const selection = " ./cart -vet=off -run 'Flaky/kept|Steady' -skip /skipped"
	r := s.Green(jobOf(s, recipe{Script: []string{
		"ptb queue --framework go --retry-tests 2 -- gotestsum --junitfile junit.xml -- -coverprofile=cover.out" + selection,
		"go tool cover -func=cover.out | tr -s '\t' ' '", "cp junit.xml $OUT",
	}}))[0]
	ranExactly(s, r, "flaky", "flaky", "steady")
	s.Says(r.Log, "flaky: example.com/shop/cart: TestFlaky failed", "TestFlaky/kept:\nptb:       a [b]_test.go:6: out of luck", "total: (statements) 100.0%")
	ts.Check(s, s.Repeats(r, "flaky: ", nil, "flaky"))
	if report := testsite.Read(t, s.Out+"/junit.xml"); strings.Count(report, "<testcase") != 3 || strings.Contains(report, "<failure") {
		t.Errorf("want three cases that passed in %s", report)
	}

	job := jobOf(s, recipe{Script: []string{"ptb queue --framework go --retry-tests 2 --replay failed -- go test ./cart -vet=off -skip Flaky"}})
	r = s.Run(job)
	s.Red(r, 1, "retry 2 of 2")
	ranExactly(s, r, "hopeless", "hopeless", "hopeless", "steady")
	r = s.Run(job.Retry())
	s.Red(r, 1)
	ranExactly(s, r, "hopeless", "hopeless", "hopeless")
}

func TestGoRetriesNoFailureOutsideATest(t *testing.T) {
	s := goRetrySite(t, map[string]string{"cart/main_test.go": `package p
		import ("os"; "testing")
		var leaked bool
		func TestLeaks(*testing.T) { leaked = true }
		func TestMain(m *testing.M) {
			if os.Getenv("ROUND") == "race" { println("WARNING: DATA RACE") }
			if code := m.Run(); code != 0 || leaked { os.Exit(1) }
		}`})
	run := func(round, tests string) tr.Result {
		return s.Run(jobOf(s, recipe{Script: []string{"ptb queue --framework go --retry-tests 1 -- go test ./cart -vet=off -run '" + tests + "'"}}).With("ROUND=" + round))
	}
	r := run("race", "Flaky/^kept$")
	s.Red(r, 1, "failed outside any case")
	ranExactly(s, r, "flaky")

	// The check in TestMain fails only if the test that leaks is run again too.
	r = run("leak", "Flaky/^kept$|Steady|Leaks")
	s.Red(r, 1)
	ranExactly(s, r, "flaky", "flaky", "steady", "steady")
}
