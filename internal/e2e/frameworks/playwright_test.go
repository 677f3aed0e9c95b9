package frameworks

import (
	"cmp"
	"testing"
)

var playwright = jsFramework{name: "playwright", extension: ".spec.js", imports: `const {test} = require("@playwright/test"), fs = require("fs")`}

func TestPlaywright(t *testing.T) {
	t.Parallel()
	const odd, result = "tests/-app/[id]/(größe) a+b > 'c':1.spec.js", `fs.writeFileSync(test.info().outputPath("result.txt"), "")`
	for _, versions := range []string{"", "oldest"} {
		t.Run(cmp.Or(versions, "newest"), func(t *testing.T) {
			s := playwright.site(t, versions, map[string]string{
				"playwright.config.js": `module.exports = {testDir: "./tests", workers: 1, use: {trace: "on"},
					projects: [{name: "setup", testMatch: "*.setup.js"}, {name: "all"}, {name: "signed in", testMatch: "account.spec.js", dependencies: ["setup"]}],
					reporter: [["list"], ["blob"], ["html"], ["junit", {outputFile: "test-results/junit.xml"}], ["json", {outputFile: "out.json"}]]}`,
				"tests/auth.setup.js":   playwright.file("setup", ""),
				odd:                     playwright.file("odd", result) + `test.skip("is skipped", () => {})`,
				"tests/account.spec.js": playwright.file("account", result),
				"src/unit.test.js":      "throw new Error('this is outside testDir')",
			})
			r, kept := s.inBatches("playwright", []string{"tests/account.spec.js"}, []string{odd, "src/unit.test.js"})
			s.recorded("setup account account odd", r)
			s.reportHas(5, kept+"/test-results/junit.xml")
			s.has(3, kept+"/test-results/*/*/result.txt")
			s.has(4, kept+"/test-results/*/*-works-*/trace.zip")
			for _, pattern := range []string{"blob-report/report-*.zip", "playwright-report/*/index.html", "out-*.json"} {
				s.has(2, kept+"/"+pattern)
			}
			if versions == "" {
				merge := jobOf(s.Site, s.jobs["playwright-report"], append(s.setUp, "cp -R "+kept+"/blob-report .")...)
				merge.Script = append(merge.Script, "test -s playwright-report/index.html", "echo traces: $(ls playwright-report/data/*.zip | wc -l)")
				s.Says(s.Green(merge)[0].Log, "traces: 5")
			}
		})
	}
}

func TestPlaywrightMistakes(t *testing.T) {
	playwright.mistakes(t, "playwright test", "-g wroks", "-x", map[string]string{
		"playwright.config.js": `module.exports = {workers: 1, testMatch: process.env.UNUSUAL ? "*.{spec,check}.js" : "*.spec.js"}`,
	})
}
