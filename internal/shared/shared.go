// Package shared gives tests and benchmarks the public suites and reports that
// may lie in a folder named "shared" beside the checkout. They belong to other
// projects and are not part of this one.
package shared

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// Checkout is the root of this repository.
func Checkout() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Path locates a shared file, and skips the test if it is absent.
func Path(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Checkout(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("skipped: ../shared/%s is absent", name)
	}
	return path
}

// Suite reads a suite's revisions, oldest first, each as seconds by path.
func Suite(t testing.TB, name string) []map[string]float64 {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(Path(t, "suites/"+name), "*.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	var revisions []map[string]float64
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		revision := map[string]float64{}
		for line := range strings.Lines(string(text)) {
			seconds, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
			if revision[path], err = strconv.ParseFloat(seconds, 64); err != nil {
				t.Fatal(err)
			}
		}
		revisions = append(revisions, revision)
	}
	return revisions
}

// Latest is a suite's newest revision.
func Latest(t testing.TB, name string) map[string]float64 {
	t.Helper()
	revisions := Suite(t, name)
	return revisions[len(revisions)-1]
}
