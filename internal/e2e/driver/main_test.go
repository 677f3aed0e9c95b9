package driver

import (
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }
