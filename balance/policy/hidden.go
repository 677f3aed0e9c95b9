package policy

import (
	"math/rand/v2"
	"slices"
)

// suspect is a file that may be why a batch took longer than usual.
type suspect struct {
	seconds float64
	certain bool // the time is its own, rather than that of some file that it has always run with

	batches float64
	company uint64 // the same for files that were in the same batches
	scale   float64
}

// attribute shares each batch's excess among its files, and returns every file
// in the batches. It starts from the known times, and repeatedly scales each
// file's by how far its batches are from being explained, which is the
// Richardson-Lucy method. A file that was also in a batch without excess soon
// loses its share to those that never were.
func attribute(past []PastBatch, excess []float64, known map[string]float64, turn uint64) map[string]*suspect {
	var all []*suspect
	byPath, members := map[string]*suspect{}, make([][]*suspect, len(past))
	slight, rng := slices.Max(excess)*1e-5, rand.New(rand.NewPCG(turn, 0))
	for i, b := range past {
		mark := rng.Uint64()
		for _, path := range b.Files {
			s := byPath[path]
			if s == nil {
				s = &suspect{seconds: known[path] + slight, certain: known[path] > 0}
				byPath[path], all = s, append(all, s)
			}
			s.batches, s.company = s.batches+1, s.company^mark
			members[i] = append(members[i], s)
		}
	}
	for range 50 {
		for i, batch := range members {
			if excess[i] == 0 {
				continue
			}
			var explained float64
			for _, s := range batch {
				explained += s.seconds
			}
			for _, s := range batch {
				s.scale += excess[i] / explained / s.batches
			}
		}
		for _, s := range all {
			s.seconds, s.scale = s.seconds*s.scale, 0
		}
	}
	separate(all, rng)
	return byPath
}

// separate looks at the suspects that have always run together, so that any of
// them could have the time. Once a plan has failed to part them, it gives their
// time to a random half. That changes the next plan, whose batches tell more.
func separate(suspects []*suspect, rng *rand.Rand) {
	companies := map[uint64][]*suspect{}
	for _, s := range suspects {
		companies[s.company] = append(companies[s.company], s)
	}
	for _, first := range suspects {
		company := companies[first.company]
		switch {
		case company[0] != first, first.seconds == 0, first.batches == 1:
		case len(company) == 1:
			first.certain = true
		case !slices.ContainsFunc(company, func(s *suspect) bool { return s.certain }):
			total, half := first.seconds*float64(len(company)), len(company)/2
			for place, i := range rng.Perm(len(company)) {
				if company[i].seconds = 0; place < half {
					company[i].seconds = total / float64(half)
				}
			}
		}
	}
}
