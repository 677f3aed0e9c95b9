package gitfiles

import (
	"os"
	"slices"
	"strings"
)

const byteOrderMark = "\xef\xbb\xbf"

// ignoreFile is the rules of one file, and leads to the files that it overrides. A nil one ignores nothing.
type ignoreFile struct {
	folder string // the rules apply under this path, which is empty or ends in a slash
	rules  []rule // the file's last line comes first, since the last match decides
	outer  *ignoreFile
}

type rule struct {
	glob        glob
	negated     bool
	onlyFolders bool
	anchored    bool // it matches the path from the ignore file's folder, not just the last name
}

// with reads an ignore file that overrides f.
func (f *ignoreFile) with(name, folder string) (*ignoreFile, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return f, unlessUnreachable(err)
	}
	var rules []rule
	for line := range strings.SplitSeq(strings.TrimPrefix(string(content), byteOrderMark), "\n") {
		if r, ok := parseRule(line); ok {
			rules = append(rules, r)
		}
	}
	slices.Reverse(rules)
	return &ignoreFile{folder: folder, rules: rules, outer: f}, nil
}

// parseRule returns false for a line that can match nothing.
func parseRule(line string) (r rule, ok bool) {
	line, _, _ = strings.Cut(strings.TrimSuffix(line, "\r"), "\x00")
	if line = trimSpaces(line); line == "" || line[0] == '#' {
		return rule{}, false
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.onlyFolders = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")
	r.glob, ok = parseGlob(strings.TrimPrefix(line, "/"))
	return r, ok
}

// trimSpaces drops the spaces at the end of a line, except one that a backslash protects.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// ignored judges a path from the top of the repository. The caller has already judged its parents.
func (f *ignoreFile) ignored(path string, isFolder bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; f != nil; f = f.outer {
		for _, r := range f.rules {
			subject := name
			if r.anchored {
				subject = path[len(f.folder):]
			}
			if (isFolder || !r.onlyFolders) && r.glob.matches(subject) {
				return !r.negated
			}
		}
	}
	return false
}
