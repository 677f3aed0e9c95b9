package testsite

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// Red expects the job's own failure, or with code 0 a system failure, and the given words in its log.
func (s *Site) Red(r tr.Result, code int, words ...string) {
	s.Helper()
	if r.Status != "failed" || r.ExitCode != code || r.SystemFailure != (code == 0) {
		s.Errorf("expected exit code %d of %s", code, r)
	}
	s.Says(r.Log, words...)
}

// Says expects each of the words in the text.
func (s *Site) Says(text string, words ...string) {
	s.Helper()
	for _, want := range words {
		if !strings.Contains(text, want) {
			s.Errorf("expected %q in:\n%.8000s", want, text)
		}
	}
}

// Omits expects none of the words in the text.
func (s *Site) Omits(text string, words ...string) {
	s.Helper()
	for _, unwanted := range words {
		if strings.Contains(text, unwanted) {
			s.Errorf("didn't expect %q in:\n%.8000s", unwanted, text)
		}
	}
}

// Batches is what the test command was really handed.
func (s *Site) Batches(r tr.Result) (batches [][]string) {
	text, _ := os.ReadFile(fmt.Sprint(s.Out, "/", r.Job.ID))
	for line := range strings.Lines(string(text)) {
		batches = append(batches, strings.Split(strings.TrimSuffix(line, "\n"), "\x1f"))
	}
	return batches
}

// Ran is the files of the jobs' batches, sorted.
func (s *Site) Ran(results ...tr.Result) (files []string) {
	for _, r := range results {
		files = append(files, slices.Concat(s.Batches(r)...)...)
	}
	slices.Sort(files)
	return files
}

// EachFileOnce expects the jobs together to have run the site's Files.
func (s *Site) EachFileOnce(results ...tr.Result) {
	s.Helper()
	if got := s.Ran(results...); !slices.Equal(got, s.Files) {
		s.Errorf("ran %d files, not the %d there are: %.50q\n%s", len(got), len(s.Files), got[:min(50, len(got))], results[0])
	}
}

// ExpectReplay checks that a retry passed, and began with the batches of the earlier attempt.
func (s *Site) ExpectReplay(earlier, retry tr.Result) {
	s.Helper()
	had, got := s.Batches(earlier), s.Batches(retry)
	if retry.Status != "success" || len(got) < len(had) || len(had) > 0 && !reflect.DeepEqual(got[:len(had)], had) {
		s.Errorf("the earlier attempt had %q, and the retry %q: %s", had, got, retry)
	}
}

// NothingIsLeft expects the given processes to have ended, and the driver's runtime folder to be empty.
func (s *Site) NothingIsLeft(pids ...string) {
	s.Helper()
	for _, pid := range pids {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			s.Errorf("this process lives on: %s", stat)
		}
	}
	if left := ts.Must(os.ReadDir(s.RuntimeDir))(s); len(left) > 0 {
		s.Errorf("runtime_dir has %v", left)
	}
}
