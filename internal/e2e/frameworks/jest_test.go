package frameworks

import (
	"cmp"
	"testing"
)

var jest = jsFramework{name: "jest", extension: ".test.js", imports: `const fs = require("fs")`}

func TestJest(t *testing.T) {
	t.Parallel()
	const odd, dash = "app/[id]/(größe) a+b: 'c'.test.js", "-rf.test.js"
	for _, versions := range []string{"", "oldest"} {
		t.Run(cmp.Or(versions, "newest"), func(t *testing.T) {
			s := jest.site(t, versions, map[string]string{
				"jest.config.js": `const shared = {testPathIgnorePatterns: ["/legacy/"], cacheDirectory: process.env.OUT + "/cache"}
					module.exports = {
						projects: [{...shared, displayName: "all"}, {...shared, displayName: "again", testMatch: ["**/twice.js"]}],
						reporters: ["default", ["jest-junit", {outputDirectory: "<rootDir>/reports"}]], maxWorkers: 1,
						collectCoverage: true, collectCoverageFrom: ["src/**"], coverageThreshold: {global: {lines: 70}}}`,
				"src/parts.js": "module.exports = " + branches, "src/unused.js": "exports.unused = 1\n",
				odd:                  jest.file("odd", `require("../../src/parts")(1)`),
				dash:                 jest.file("dash", `jest.useFakeTimers(); require("./src/parts")(2)`),
				"__tests__/twice.js": jest.file("twice", ""),
				"legacy/old.test.js": jest.file("ignored", ""),
			})
			r, kept := s.inBatches(jest.recipeFor(versions), []string{"legacy/old.test.js"}, []string{odd}, []string{dash, "__tests__/twice.js"})
			s.recorded("odd dash twice twice", r)
			s.Says(r.Log, "No tests found, exiting with code 0", "PASS all", "coverage threshold isn't checked")
			s.reportHas(4, kept+"/reports/junit.xml")
			s.has(3, kept+"/coverage/*/lcov.info")
			s.has(3, kept+"/coverage/parts/*.json")
			if versions == "" {
				s.coverageMerges("jest", kept, "jest --coverage")
			}
		})
	}
}

func TestJestMistakes(t *testing.T) {
	jest.mistakes(t, "jest -i", "-t wroks", "--bail", map[string]string{
		"jest.config.js": `module.exports = {cache: false, transform: {}, testRegex: process.env.UNUSUAL ? "(test|check).js$" : "test.js$"}`,
	})
}

func TestJestEndsEarly(t *testing.T) {
	s := jest.site(t, "", map[string]string{
		"jest.config.js": `module.exports = {cache: false, transform: {}}`,
		"a/a.test.js":    jest.file("a", ""),
		"b/exit.test.js": jest.file("unreached", "process.exit(0)"),
	})
	// The script's first run of Jest ignores a file, and its second exits with 0 in that file.
	job := s.script("ptb split --framework jest -- sh -c 'jest --roots a --reporters jest-junit --json --outputFile out.json && jest --roots b' || code=$?",
		"cp junit.xml out-*.json $OUT", "exit $code")
	r := s.Run(job)
	s.Red(r, 1, "jest ended with exit code 0 in b/exit.test.js")
	s.recorded("a", r)
	s.reportHas(1, s.Out+"/junit.xml")
	s.has(1, s.Out+"/out-*.json")
}
