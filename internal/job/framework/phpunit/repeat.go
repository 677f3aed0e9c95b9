package phpunit

import (
	"regexp"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

var (
	// From version 10, a case's name ends in # and its data set. A filter still sees the words that version 9 uses.
	numberedSet = regexp.MustCompile(`^([^ #]+)#(\d+)$`)
	namedSet    = regexp.MustCompile(`(?s)^([^ #]+)#(.*)$`)
	// inPattern also allows for bytes that aren't UTF-8, which have reached ptb as U+FFFD.
	inPattern = strings.NewReplacer("/", `\/`, "\ufffd", ".+")
)

// Repeat implements framework.Framework.
func (Framework) Repeat(r framework.Repetition) []string {
	args := framework.WithoutOptions(r.WithoutPaths("-c", "--configuration", "--coverage-filter", "--whitelist", "--include-path", "--testsuite", "--group", "--exclude-group", "composer"), "--filter")
	if !strings.Contains(r.Case, "::") || r.Dependent {
		return append(args, r.File)
	}
	name := numberedSet.ReplaceAllString(r.Case, "$1 with data set #$2")
	name = namedSet.ReplaceAllString(name, `$1 with data set "$2"`)
	return append(args, "--filter", "/^"+inPattern.Replace(regexp.QuoteMeta(name))+"$/", r.File)
}
