package frameworks

import (
	"maps"
	"slices"
	"strings"
	"testing"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestMonorepoExamples(t *testing.T) {
	ts.Need(t, "mocha")
	ts.Need(t, "phpunit")
	jobs, _ := recipes(t, "monorepos.md")
	files := map[string]string{
		"web/package.json": "{}", "web/test/menu.test.js": mochaTest("menu"), "test/top.test.js": mochaTest("outside web"),
		"shop/phpunit.xml":        `<phpunit bootstrap="bootstrap.php"><testsuite name="all"><directory>tests</directory></testsuite></phpunit>`,
		"shop/bootstrap.php":      phpBootstrap,
		"shop/tests/CartTest.php": phpTest("CartTest", ""), "shop/tests/TaxTest.php": phpTest("TaxTest", ""),
	}
	maps.Copy(files, goModule("services/api", "example.com/api", map[string]string{"v1": `func TestRuns(t *testing.T) { Ran("api"); if os.Getenv("FAIL") != "" { t.Fail() } }`}))
	maps.Copy(files, goModule("services/mail", "example.com/mail", map[string]string{"v1": goTestOf("mail")}))
	s := frameworkSite(t, files)
	const install = `cd web && ` + installMocha + ` && cd .. && mkdir -p shop/vendor/bin && ln -s "$(command -v phpunit)" shop/vendor/bin`
	pipeline := s.Plain().Pipeline
	job := func(name string) tr.Job {
		j := jobOf(s, jobs[name], install)
		j.Pipeline, j.Name = pipeline, name
		return j
	}
	runs := func(j tr.Job, expected ...string) []tr.Result {
		s.Helper()
		nodes := s.Green(j.Parallel(2)...)
		s.Files = expected
		s.EachFileOnce(nodes...)
		return nodes
	}

	runs(job("web"), "menu")
	runs(job("shop"), "CartTest", "TaxTest")
	runs(job("services"), "api", "mail")
	s.Says(s.Green(job("verify"))[0].Log, "web: 1 file", "shop: 2 files", "services/api: 2 files", "services/mail: 2 files")
	if got := slices.Sorted(maps.Keys(s.Timings("shop"))); !slices.Equal(got, []string{"tests/CartTest.php", "tests/TaxTest.php"}) {
		t.Errorf("learned %q", got)
	}

	globbed := job("shop")
	globbed.Name, globbed.Script = "shop-cart", jobOf(s, recipe{Script: []string{"cd shop", "ptb queue --framework phpunit --glob 'tests/Cart*' -- vendor/bin/phpunit"}}, install).Script
	runs(globbed, "CartTest")

	// In this pipeline the rules have left the other jobs out.
	base := "CI_MERGE_REQUEST_DIFF_BASE_SHA=" + pipeline.SHA
	s.Write("shop/tests/TaxTest.php", phpTest("TaxTest", "// changed\n"))
	pipeline = s.Plain().Pipeline
	s.Says(runs(job("shop-changed").With(base), "TaxTest")[0].Log, "1 file in all, 0 new")
	s.Green(job("verify"))

	pipeline = pipeline.Again()
	runs(job("shop-changed").With("CI_MERGE_REQUEST_DIFF_BASE_SHA=" + pipeline.SHA))
	r := s.Run(job("services").With("FAIL=1"))
	if s.Red(r, 1); strings.Join(s.Ran(r), " ") != "api mail" {
		t.Errorf("the second module must run after the first has failed, in %s", r)
	}
}
