package frameworks

import (
	"strings"
	"testing"
)

var vitest = jsFramework{name: "vitest", extension: ".test.mjs", imports: `import {test, vi} from "vitest"; import fs from "fs"`}

func TestVitest(t *testing.T) {
	t.Parallel()
	const odd = "-app/[id]/(größe) a+b 'c'.test.mjs"
	for _, versions := range []string{"newest", "oldest"} {
		t.Run(versions, func(t *testing.T) {
			key, blobs := "projects", ".vitest/blob"
			if versions == "oldest" {
				key, blobs = "workspace", ".vitest-reports"
			}
			s := vitest.site(t, versions, map[string]string{
				"vitest.config.mjs": `const shared = {pool: "threads", exclude: ["legacy/**", "node_modules/**"]}
					export default {cacheDir: ".cache", test: {
						` + key + `: [{test: {...shared, name: "all"}}, {test: {...shared, name: "again", include: ["pkg/**/*.test.mjs"]}}],
						reporters: ["default", "blob", ["junit", {outputFile: "reports/junit.xml"}], "json"], outputFile: {json: "out.json"},
						coverage: {enabled: true, provider: "istanbul", include: ["src/{parts,unused}.mjs"], reporter: ["text"], thresholds: {lines: 70}}}}`,
				"src/parts.mjs": "export default " + branches, "src/unused.mjs": "export const unused = 1\n",
				odd:                   vitest.file("odd", `(await import("../../src/parts.mjs")).default(1)`),
				"src/a.test.mjs":      vitest.file("short", `vi.useFakeTimers(); (await import("./parts.mjs")).default(2)`),
				"pkg/src/a.test.mjs":  vitest.file("long", ""),
				"legacy/old.test.mjs": vitest.file("ignored", ""),
			})
			r, kept := s.inBatches(vitest.recipeFor(versions), []string{"legacy/old.test.mjs"}, []string{"src/a.test.mjs"}, []string{odd, "pkg/src/a.test.mjs"})
			s.recorded("odd short long long", r)
			s.Says(r.Log, "No test files found, exiting with code 0", "coverage threshold isn't checked")
			s.reportHas(4, kept+"/reports/junit.xml")
			for _, pattern := range []string{blobs + "/blob-*.json", "out-*.json", "coverage/parts/*.json"} {
				s.has(3, kept+"/"+pattern)
			}
			if versions == "newest" {
				s.coverageMerges("vitest", kept, "vitest run --coverage")
			}
		})
	}
}

const vitestInThreads = `export default {cacheDir: ".cache", test: {pool: "threads", include: [process.env.UNUSUAL ? "*/*.{test.mjs,check.js}" : "*/*.test.mjs"]}}`

func TestVitestMistakes(t *testing.T) {
	vitest.mistakes(t, "vitest run", "-t wroks", "--bail 1", map[string]string{"vitest.config.mjs": vitestInThreads})
}

func TestVitestLosesAWorker(t *testing.T) {
	s := vitest.site(t, "", map[string]string{
		"vitest.config.mjs": strings.Replace(vitestInThreads, "threads", "forks", 1),
		"b/dies.test.mjs":   vitest.file("unreached", `process.kill(process.pid, "SIGKILL")`),
	})
	r := s.Run(s.script("ptb split --framework vitest --glob 'b/*' -- sh -c 'vitest run || true'"))
	s.Red(r, 1, "vitest ended with exit code 0 in b/dies.test.mjs")
}
