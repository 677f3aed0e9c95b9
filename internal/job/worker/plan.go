package worker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/balance"
	"gitlab.com/ptb-ci/ptb/balance/policy"
	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// plan is a loaded file's cases, and which of them this node is still to run.
type plan struct {
	units   []*unit // in the order of their first cases
	of      map[string]*unit
	guesses map[string]float64
	untold  []string // dropped cases of which the adapter has yet to hear
	load    float64  // the seconds that loading the file took
	pace    policy.FilePace

	inHand string // a case, or empty
	began  time.Time
}

// unit is cases that stay together: those of one name, or of one serial group.
type unit struct {
	names []string
	state unitState
}

type unitState int

const (
	waiting unitState = iota
	started
	elsewhere // it is another batch's, or has passed already
	abandoned // the run is failing fast
)

// unfit reports whether a case's name wouldn't come back as it is from the database, or from JSON.
func unfit(name string) bool {
	return name == "" || len(name) > balance.MaxName || strings.ContainsAny(name, "\x00\ufffd")
}

func newPlan(found framework.Event) *plan {
	p := &plan{of: map[string]*unit{}, guesses: map[string]float64{}, load: found.Seconds}
	groups := map[string]string{} // a case of each
	for _, c := range found.Cases {
		own, shared := p.of[c.Name], (*unit)(nil)
		if first, seen := groups[c.Group]; seen {
			shared = p.of[first]
		} else if c.Group != "" {
			groups[c.Group] = c.Name
		}
		switch {
		case own == nil:
			u := cmp.Or(shared, &unit{})
			if u.names, p.of[c.Name] = append(u.names, c.Name), u; shared == nil {
				p.units = append(p.units, u)
			}
		case shared != nil && shared != own: // one name in two groups joins them
			for _, name := range shared.names {
				own.names, p.of[name] = append(own.names, name), own
			}
			p.units = slices.DeleteFunc(p.units, func(u *unit) bool { return u == shared })
		}
	}
	return p
}

// narrow drops what a selection leaves out, and returns the cases that it names and the file lacks.
func (p *plan) narrow(s balance.Selection) (missing []string) {
	wanted := map[*unit]bool{}
	for _, name := range slices.Concat(s.Only, s.Also) {
		wanted[p.of[name]] = true
	}
	for _, name := range s.Except {
		wanted[p.of[name]] = false
	}
	for _, u := range p.units {
		if want, named := wanted[u]; !want && (named || len(s.Only) > 0) {
			p.drop(u, elsewhere)
		}
	}
	return slices.DeleteFunc(slices.Concat(s.Only, s.Except), func(name string) bool { return p.of[name] != nil })
}

func (p *plan) guess(g balance.Guess, blind bool) {
	kept := p.kept()
	p.pace.Blind = blind && len(g.Cases) == 0
	for i, seconds := range policy.GuessCases(kept, g.Cases, g.Seconds) {
		p.guesses[kept[i]] = seconds
		p.pace.Whole += seconds
	}
}

func (p *plan) drop(u *unit, why unitState) { u.state, p.untold = why, append(p.untold, u.names...) }

func (p *plan) in(states ...unitState) []*unit {
	return slices.DeleteFunc(slices.Clone(p.units), func(u *unit) bool { return !slices.Contains(states, u.state) })
}

func casesOf(units []*unit) (names []string) {
	for _, u := range units {
		names = append(names, u.names...)
	}
	return names
}

func (p *plan) kept() []string { return casesOf(p.in(waiting, started)) }

func (e *entry) stoppedCases() []string {
	if e.plan == nil {
		return nil
	}
	return casesOf(e.plan.in(abandoned))
}

// answer lets the named case start, unless it has been dropped, and returns the cases dropped since the last answer.
func (p *plan) answer(name string) (dropped []string) {
	if u := p.of[name]; u != nil && u.state <= started {
		u.state, p.inHand, p.began = started, name, time.Now()
	}
	dropped, p.untold = p.untold, nil
	return dropped
}

// ended learns the file's pace from a case. An error means that the case wasn't this node's to run.
func (p *plan) ended(event framework.Event) (err error) {
	if event.Case == p.inHand {
		p.inHand = ""
	}
	p.pace.Guessed, p.pace.Took = p.pace.Guessed+p.guesses[event.Case], p.pace.Took+event.Seconds
	delete(p.guesses, event.Case)
	switch u := p.of[event.Case]; {
	case u == nil:
	case u.state <= started:
		u.state = started
	case u.state == elsewhere && event.Kind != framework.Skipped && !unfit(event.Case):
		err = fmt.Errorf("the case %q ran though ptb had left it out, so it may have run twice; list its file in --keep-whole", event.Case)
	}
	return err
}

// left estimates the seconds of each waiting unit, and of all that has started. An overdue case counts only if it is to be believed.
func (p *plan) left(believeOverdue bool) (units []*unit, each []float64, busy float64) {
	var inHandFor float64
	if p.inHand != "" && believeOverdue {
		inHandFor = since(p.began)
	}
	factor := p.pace.Factor(p.guesses[p.inHand], inHandFor)
	for _, u := range p.in(waiting, started) {
		var seconds float64
		for _, name := range u.names {
			seconds += factor * p.guesses[name]
		}
		if u.state == waiting {
			units, each = append(units, u), append(each, seconds)
		} else {
			busy += seconds
		}
	}
	return units, each, max(0, busy-inHandFor)
}
