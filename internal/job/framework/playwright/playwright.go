// Package playwright runs tests for --framework playwright.
package playwright

import (
	"embed"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
	"gitlab.com/ptb-ci/ptb/internal/job/framework/javascript"
)

//go:embed *.cjs
var adapter embed.FS

// Framework implements framework.Framework.
type Framework struct{}

// Describe implements framework.Framework.
func (Framework) Describe() framework.Description {
	return framework.Description{Name: "playwright", Glob: "**/*.{spec,test}" + javascript.Extensions, Cuts: true}
}

// Prepare implements framework.Framework.
func (Framework) Prepare(s framework.Setup) (framework.Launch, error) {
	return javascript.Launch(s, "Playwright", adapter)
}
