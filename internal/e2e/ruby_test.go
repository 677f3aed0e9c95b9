package e2e

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
)

// rubyRecorder defines ran(name), which records a test, and note(name), which records anything else.
const rubyRecorder = `
def ran(name) = File.write(ENV["RECORD"], "#{name}\n", mode: "a")
def note(name) = File.write("#{ENV["RECORD"]}.notes", "#{name}\n", mode: "a")
def hang = (File.write("#{ENV["OUT"]}/at-hang", ""); sleep)
def check_environment(env) = env.each { |name, value| raise "#{name} is #{value}" if name == "PTB_ADAPTER" || value.b.include?("ptb_adapter") }
`

// loneNode runs one node of three, which then gets every file, in several batches.
func (s *site) loneNode(job tr.Job) tr.Result {
	s.Helper()
	return s.run(job.Parallel(3)[0])
}

func (s *site) ranExactly(r tr.Result, expected ...string) {
	s.Helper()
	if got := s.ran(r); !slices.Equal(got, slices.Sorted(slices.Values(expected))) {
		s.Errorf("ran %q, not %q, in %s", got, expected, r)
	}
}

func (s *site) passes(r tr.Result, expected ...string) {
	s.Helper()
	if s.ranExactly(r, expected...); r.Status != "success" {
		s.Errorf("expected success of %s", r)
	}
}

// notes is what a job's helpers and hooks have recorded, in order.
func (s *site) notes(r tr.Result) string {
	text, _ := os.ReadFile(s.recordOf(r) + ".notes")
	return strings.Join(strings.Fields(string(text)), " ")
}

func (s *site) recordOf(r tr.Result) string { return s.out + "/" + strconv.FormatInt(r.Job.ID, 10) }

// cancelledInHang cancels a job once one of its tests has called hang.
func (s *site) cancelledInHang(job tr.Job) tr.Result {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	result := make(chan tr.Result, 1)
	go func() { result <- s.Run(ctx, job) }()
	s.awaitGate("hang")
	cancel()
	return s.checked(<-result)[0]
}
