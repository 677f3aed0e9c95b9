// Package jest runs tests for --framework jest.
package jest

import (
	"embed"
	"slices"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/javascript"
)

//go:embed *.cjs
var adapter embed.FS

// Framework implements framework.Framework.
type Framework struct{}

// Describe implements framework.Framework.
func (Framework) Describe() framework.Description {
	return framework.Description{Name: "jest", Title: "Jest", Command: "npx jest --ci", Glob: "**/{__tests__/**/*,{*.,}{test,spec}}" + javascript.Extensions}
}

// Prepare implements framework.Framework.
func (Framework) Prepare(s framework.Setup) (framework.Launch, error) {
	return javascript.Launch(s, "Jest", adapter)
}

// Repeat implements framework.Framework.
func (Framework) Repeat(r framework.Repetition) []string {
	args := append(javascript.Command(r, []string{"jest"}, "-t", "--testNamePattern"), "--runTestsByPath", r.File)
	if r.Case != "" {
		args = append(args, "-t", "^"+javascript.Title(r)+"$")
	}
	if r.Project != "" && !slices.Contains(args, "--selectProjects") {
		args = append(args, "--selectProjects="+r.Project)
	}
	return args
}
