// Package vitest runs tests for --framework vitest.
package vitest

import (
	"errors"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// Framework implements framework.Framework.
type Framework struct{}

// Describe implements framework.Framework.
func (Framework) Describe() framework.Description { return framework.Description{Name: "vitest"} }

// Prepare implements framework.Framework.
func (Framework) Prepare(framework.Setup) (framework.Launch, error) {
	return framework.Launch{}, errors.New("this framework isn't supported yet")
}
