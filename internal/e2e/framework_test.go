package e2e

import (
	"maps"
	"slices"
	"testing"
)

// frameworkSite is a project with the given files, on a runner with no driver.
//
// Its tests append a line to the file $RECORD, so that s.ran and s.eachFileOnce show what really ran.
// The lines that a whole run should record are expected.
func frameworkSite(t *testing.T, files map[string]string, expected ...string) *site {
	s := newSite(t).withServer()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s.write(name, files[name])
	}
	s.files = slices.Sorted(slices.Values(expected))
	s.variables = append(s.variables, "RECORD="+s.out+"/$CI_JOB_ID")
	return s
}
