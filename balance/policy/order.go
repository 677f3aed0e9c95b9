package policy

import (
	"cmp"
	"math"
	"slices"
)

// Split plans a static split as Overhead.Split does when no overhead is known.
func Split(files []File, nodes int) []int { return Overhead{}.Split(files, nodes) }

// longestFirst gives each file to the node that has the least so far, with shift added to every guess.
func longestFirst(files []File, nodes int, shift float64) []int {
	plan, load := make([]int, len(files)), make([]float64, nodes)
	for _, i := range descending(files, func(f File) float64 { return f.Seconds }) {
		plan[i] = slices.Index(load, slices.Min(load))
		load[plan[i]] += files[i].Seconds + shift
	}
	return plan
}

// Order sets each file's priority, which no other file shares, and returns the
// files' indexes in the order of the queue. That is slowest first, except that
// the default policy moves new files up: any of them may be slow, and a slow
// file that starts late is a long tail. All but the longest of them rank
// alike, since ranking them by their folder's guess would put a whole folder,
// and with it the whole of that guess's error, into one batch.
func (p Policy) Order(files []File, nodes int) []int {
	var boost, floor float64
	if share := Work(files) / float64(nodes); p.Fixed == nil {
		boost, floor = share*newFileBoost, share*newFileFloor
		if p.Warm {
			boost, floor = share*warmNewFileBoost, share*warmNewFileFloor
		}
		if KnownWork(files) == 0 {
			boost = 0
		}
	}
	rank := func(f File) float64 {
		if f.New {
			return max(f.Seconds, floor) + boost
		}
		return f.Seconds
	}
	order, above := descending(files, rank), float32(math.MaxFloat32)
	for _, i := range order {
		above = min(float32(rank(files[i])), math.Nextafter32(above, 0))
		files[i].Priority = above
	}
	return order
}

// descending breaks ties by stepping through the files, which are in path order,
// by the golden ratio. Any stretch of equal guesses is then an even sample of
// all folders, so a folder of slow new files is dealt out across batches.
func descending(files []File, rank func(File) float64) []int {
	const golden = 0x9e3779b9 // 2^32 / 1.618...
	type entry struct {
		rank  float64
		turn  uint32
		index int32
	}
	entries := make([]entry, len(files))
	for i, f := range files {
		entries[i] = entry{rank(f), uint32(i) * golden, int32(i)}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.rank != b.rank {
			return cmp.Compare(b.rank, a.rank)
		}
		return cmp.Compare(a.turn, b.turn)
	})
	order := make([]int, len(files))
	for i, e := range entries {
		order[i] = int(e.index)
	}
	return order
}

// Take picks a claim's files from a queue in priority order. It is the twin of
// the claim's SQL in package balance, and a test there holds the two together.
//
// It reuses the queue for the rest. After the first file it only looks at priorities that could fit what is left
// of the budget, which an index finds without reading the files in between.
func (c Claim) Take(queue []File) (batch, rest []File) {
	room, reach := c.Budget, 0.0
	rest = queue[:0]
	for _, f := range queue {
		var fits bool
		switch {
		case c.UpTo > 0 && (float64(f.Priority) <= c.Above || float64(f.Priority) > c.UpTo):
		case len(batch) == 0:
			fits = f.Seconds <= c.Longest
		case batch[0].Priority > Early:
		case c.Overshoot:
			fits = room > 0
		default:
			fits = f.Seconds <= room && float64(f.Priority) <= reach
		}
		if !fits {
			rest = append(rest, f)
			continue
		}
		batch = append(batch, f)
		room -= f.Seconds
		reach = room + max(0, float64(f.Priority)-f.Seconds)
	}
	return batch, rest
}
