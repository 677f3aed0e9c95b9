// Package ruby gets an adapter into a Ruby process, for the frameworks that are written in Ruby.
package ruby

import (
	_ "embed"
	"fmt"
	"os"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

//go:embed ptb_channel.rb
var channel string

// Launch leaves the job's command as it is, and has each Ruby that it starts load the adapter first.
// That reaches the framework through bundle exec, rake or a binstub alike.
func Launch(s framework.Setup, adapter string) (framework.Launch, error) {
	// RUBYOPT can't hold a path with a space, so the adapter is found through RUBYLIB.
	if strings.Contains(s.Scratch, ":") {
		return framework.Launch{}, fmt.Errorf("RUBYLIB can't name the adapter's folder %s; run the job in a folder with no colon in its path", s.Scratch)
	}
	if _, err := s.Write("ptb_channel.rb", channel); err != nil {
		return framework.Launch{}, err
	}
	_, err := s.Write("ptb_adapter.rb", adapter)
	return framework.Launch{Args: s.Args, Env: []string{
		"RUBYLIB=" + strings.TrimPrefix(os.Getenv("RUBYLIB")+":"+s.Scratch, ":"),
		"RUBYOPT=" + strings.TrimSpace("-rptb_adapter "+os.Getenv("RUBYOPT")),
		"DISABLE_SPRING=1", // Spring would run the tests in a server that started without the adapter.
	}}, err
}
