package jobfiles

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives is how many patterns the braces of one may stand for.
const maxAlternatives = 1000

// pattern is a glob with its braces expanded, as Ruby and the shells do before they match.
// Matching braces in place would miss spec/a_spec.rb with spec/**{,/*/**}/*_spec.rb.
type pattern []string

// newPattern takes a valid glob. Past maxAlternatives it stops expanding.
func newPattern(glob string) (p pattern) {
	for waiting := []string{glob}; len(waiting) > 0 && len(p) <= maxAlternatives; {
		last := waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		if alternatives := expandFirstBraces(last); alternatives != nil {
			waiting = append(waiting, alternatives...)
		} else {
			p = append(p, path.Clean(last))
		}
	}
	return p
}

func newPatterns(globs []string) (all pattern) {
	for _, glob := range globs {
		all = append(all, newPattern(glob)...)
	}
	return all
}

// expandFirstBraces returns nil if the glob has none.
func expandFirstBraces(glob string) (alternatives []string) {
	var depth, open, start int
	var inClass bool
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			if depth == 0 {
				open, start = i, i+1
			}
			depth++
		case c == '}' && depth > 1:
			depth--
		case depth == 1 && (c == ',' || c == '}'):
			alternatives, start = append(alternatives, glob[:open]+glob[start:i]), i+1
			if c == '}' {
				for j := range alternatives {
					alternatives[j] += glob[i+1:]
				}
				return alternatives
			}
		}
	}
	return nil
}

func (p pattern) matches(name string) bool {
	return slices.ContainsFunc(p, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// covers is also true of what lies in a folder that the pattern names.
func (p pattern) covers(name string) bool {
	name = strings.TrimPrefix(name, "./")
	return p.matches(name) || slices.ContainsFunc(p, func(glob string) bool { return doublestar.MatchUnvalidated(glob+"/**", name) })
}

// mayMatchIn goes by the plain folders that each alternative starts with.
func (p pattern) mayMatchIn(folder string) bool {
	return slices.ContainsFunc(p, func(glob string) bool {
		plain, _ := doublestar.SplitPattern(glob)
		return plain == "." || strings.HasPrefix(folder+"/", plain+"/") || strings.HasPrefix(plain, folder+"/")
	})
}
