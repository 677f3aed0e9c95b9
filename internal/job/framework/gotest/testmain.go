package gotest

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// testFiles is a format for `go list` that prints the path of each test file on a line.
const testFiles = `{{range .TestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{range .XTestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`

// mayCheckAfterTests reports whether any of the packages has a TestMain that goes on after its tests, or can't be read.
//
// Such a TestMain may look for leaked goroutines, for example. Once a test has failed, Go doesn't show
// whether that check failed too, and a retry of only the failed test would hide a leak in any other.
func (c command) mayCheckAfterTests(ctx context.Context, packages []string) bool {
	out, err := c.ask(ctx, "", slices.Concat([]string{"list"}, c.listFlags(), []string{"-e", "-json=false", "-f", testFiles}, packages)...)
	return err != nil || slices.ContainsFunc(strings.FieldsFunc(out, func(r rune) bool { return r == '\n' }), func(path string) bool {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		return err != nil || slices.ContainsFunc(file.Decls, goesOnAfterTests)
	})
}

var onlyRunsTests = regexp.MustCompile(`^(\w+\.Run\(\)|os\.Exit\(\w+\.Run\(\)\))$`)

// goesOnAfterTests is true of any TestMain, unless it ends with os.Exit(m.Run()) or m.Run(), and defers nothing.
func goesOnAfterTests(declaration ast.Decl) bool {
	f, ok := declaration.(*ast.FuncDecl)
	if !ok || f.Name.Name != "TestMain" || f.Recv != nil || f.Body == nil || len(f.Body.List) == 0 {
		return false
	}
	for node := range ast.Preorder(f.Body) {
		if _, defers := node.(*ast.DeferStmt); defers {
			return true
		}
	}
	last, ok := f.Body.List[len(f.Body.List)-1].(*ast.ExprStmt)
	return !ok || !onlyRunsTests.MatchString(types.ExprString(last.X))
}
