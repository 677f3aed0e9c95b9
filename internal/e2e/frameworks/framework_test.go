package frameworks

import (
	"maps"
	"slices"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// frameworkSite is a project with the given files, on a runner with no driver.
//
// Its tests append a line to the file $SEEN, so that s.ran and s.eachFileOnce show what really ran.
// The lines that a whole run should record are expected.
func frameworkSite(t *testing.T, files map[string]string, expected ...string) *testsite.Site {
	s := testsite.New(t).WithServer()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s.Write(name, files[name])
	}
	s.Files = slices.Sorted(slices.Values(expected))
	s.Variables = append(s.Variables, "SEEN="+s.Out+"/$CI_JOB_ID")
	return s
}
