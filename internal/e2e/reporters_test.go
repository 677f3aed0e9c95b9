package e2e

import (
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestACommandThatRunsOtherFilesIsWarnedOfOnce(t *testing.T) {
	s := newSite(t).suite(8)
	r := s.green(reporting(s.job("ptb queue -- ./record t/00000.test t/00001.test")).Parallel(2)[0])[0]
	if len(s.batches(r)) < 2 || strings.Count(r.Log, "outside its batch") != 1 {
		t.Error(r)
	}
}

func TestASkippedModuleDoesNotHideAMisspeltMarker(t *testing.T) {
	ts.Need(t, "pytest")
	s := newSite(t)
	s.write("t/test_a.py", "import pytest\npytest.importorskip('absent')")
	s.red(s.run(reporting(s.job("ptb queue --accept-exit-code 5 -- pytest -m smoek --junitxml=junit.xml"))), 1, "no test ran")
}
