package junit

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// items are the entries of a list that name parts of one file, by their selectors: "::TestA" or
// "::test_x[1]" for pytest, and ":12" or "[1:2]" for RSpec and others. The whole file's selector is "".
type items map[string]string

var selected = regexp.MustCompile(`^(.+?\.\w+)(::.+|(?::\d+)+|\[\d+(?:[:,]\d+)*\])$`)

// groupItems gives each file of a list once, and the items of those that are listed in parts.
func groupItems(listed []string) (files []string, byFile map[string]items) {
	byFile = map[string]items{}
	for _, item := range listed {
		var parts []string
		if strings.ContainsAny(item, ":[") {
			parts = selected.FindStringSubmatch(item)
		}
		if parts == nil {
			files = append(files, item)
			continue
		}
		file := Clean(parts[1])
		if byFile[file] == nil {
			byFile[file] = items{}
		}
		byFile[file][parts[2]] = item
	}
	if len(byFile) == 0 {
		return files, nil
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		parts := byFile[Clean(file)]
		if parts != nil {
			parts[""] = file
		}
		return parts != nil
	})
	return slices.AppendSeq(files, maps.Keys(byFile)), byFile
}

// maxSelector bounds the work for one case. No item of a list is longer.
const maxSelector = 2000

// find returns the narrowest item that selects a case of the file, or "".
func (x items) find(file string, c testcase) string {
	if len(x) == 0 {
		return ""
	}
	if item, found := x[":"+c.line]; found {
		return item
	}
	// pytest's class name is the module's and then the classes', all joined by dots.
	stem := strings.TrimSuffix(file, path.Ext(file))
	_, classes, found := strings.Cut("."+c.class+".", "."+strings.ReplaceAll(stem, "/", ".")+".")
	if !found { // pytest's root is a folder further down
		_, classes, _ = strings.Cut("."+c.class+".", "."+path.Base(stem)+".")
	}
	name := c.name
	if c.class == "" {
		_, name, _ = strings.Cut(name, "::")
	}
	id := "::" + strings.ReplaceAll(classes, ".", "::") + name
	if item, found := x[id]; found {
		return item
	}
	id, _, _ = strings.Cut(id[:min(len(id), maxSelector+1)], "[")
	for x[id] == "" && id != "" {
		id = id[:max(0, strings.LastIndex(id, "::"))]
	}
	return x[id]
}

// byPosition returns an item whose selector is a line or a position, which reports rarely have, or "" if there is none.
func (x items) byPosition() string {
	for selector, item := range x {
		if selector != "" && !strings.HasPrefix(selector, "::") {
			return item
		}
	}
	return ""
}
