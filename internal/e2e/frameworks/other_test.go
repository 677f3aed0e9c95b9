package frameworks

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// installMocha gives the current folder Debian's Mocha. A Node.js that isn't Debian's needs NODE_PATH to find its libraries.
const installMocha = `mkdir -p node_modules/.bin && ln -s "$(command -v mocha)" node_modules/.bin && export NODE_PATH=/usr/share/nodejs`

func mochaTest(name string) string {
	return fmt.Sprintf(`it("runs", () => require("fs").appendFileSync(process.env.SEEN, "%s\n"))`, name)
}

func TestMochaRecipe(t *testing.T) {
	ts.Need(t, "mocha")
	jobs, _ := recipes(t, "frameworks/other.md")
	s := frameworkSite(t, map[string]string{
		"package.json": "{}", "test/[id]/(shop) a.test.js": mochaTest("odd"), "test/i/(shop) a.test.js": mochaTest("like"), "test/tax.test.js": mochaTest("tax"),
	}, "odd", "like", "tax")
	s.EachFileOnce(s.Green(jobOf(s, jobs["mocha"], installMocha).Parallel(2)...)...)

	s.Write("test/tax.test.js", strings.Replace(mochaTest("tax"), "it(", "it.only(", 1))
	s.Red(s.Run(jobOf(s, jobs["mocha"], installMocha)), 1, "`.only` forbidden")
}

func TestCucumberRecipe(t *testing.T) {
	ts.Need(t, "cucumber")
	jobs, _ := recipes(t, "frameworks/other.md")
	feature := func(name string) string {
		return fmt.Sprintf("Feature: %[1]s\n  Scenario: runs\n    Given %[1]s runs\n", name)
	}
	s := frameworkSite(t, map[string]string{
		"features/step_definitions/steps.rb": `Given(/^(\w+) runs$/) { |name| File.write(ENV["SEEN"], name + "\n", mode: "a") }`,
		"features/[id]/(shop) a.feature":     feature("odd"), "features/billing/tax.feature": feature("tax"), "features/cart.feature": feature("cart"),
	}, "odd", "tax", "cart")
	nodes := s.Green(jobOf(s, jobs["cucumber"]).With(singleItemBatches).Parallel(2)...)
	s.EachFileOnce(nodes...)
	if reports := ts.Must(filepath.Glob(s.Dir + "/artifacts/*/reports/*.xml"))(t); len(reports) != 3 {
		t.Errorf("uploaded %q from %s", reports, nodes)
	}
}
