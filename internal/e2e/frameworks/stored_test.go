package frameworks

import (
	"fmt"
	"maps"
	"slices"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// These commands look at what ptb has stored.

func (s *scenario) learned(c call) error {
	key := c.flags.String("job", "test", "")
	want := sorted(c.parse(0, many))
	return sameNames(slices.Sorted(maps.Keys(s.site.Timings(*key))), want)
}

func (s *scenario) took(c call) error {
	args, timings := c.parse(2, 3), s.site.Timings("test")
	seconds, found := timings[args[0]]
	if !found || seconds < c.seconds(args[1]) || len(args) == 3 && seconds > c.seconds(args[2]) {
		return fmt.Errorf("ptb learned %v", timings)
	}
	return nil
}

func (s *scenario) ptb(c call) { c.print(s.site.PTB(c.parse(1, many)...)) }

func (s *scenario) sql(c call) {
	value, err := ts.Value[string](s.site.DB.Direct, "SELECT ("+c.parse(1, 1)[0]+")::text")
	c.Check(err)
	c.print(value + "\n")
}
