package run

import "slices"

// Batch is what a slot runs at once.
type Batch struct {
	Number   int      `json:"number"`                     // from 1
	Files    []string `json:"files"`                      // in bytewise order
	Expected float64  `json:"expected_seconds,omitempty"` // 0 if the run has no basis for a guess
	Replay   bool     `json:"replay,omitempty"`           // an earlier attempt had it
	Piece    bool     `json:"piece,omitempty"`            // it is cases that a node put back
	// Narrowed says that it leaves out what an earlier attempt passed. If that is all of it, it has no files.
	Narrowed   bool        `json:"narrowed,omitempty"`
	Selections []Selection `json:"selections,omitempty"` // for the files of which only some cases are to run
	Guesses    []Guess     `json:"guesses,omitempty"`    // for each file, if the node may cut it
}

// Selection narrows a file of a batch to some of its cases. With no names at all, it is the whole file.
type Selection struct {
	File   string   `json:"file"`
	Only   []string `json:"only,omitempty"`   // to run. Each must be found
	Also   []string `json:"also,omitempty"`   // to run beside those: they were skipped, perhaps because one of those had failed
	Except []string `json:"except,omitempty"` // that were put back. Each must be found
}

// Guess is how long a file of a batch should take, in a run that cuts.
type Guess struct {
	File    string             `json:"file"`
	Seconds float64            `json:"seconds"`
	Cases   map[string]float64 `json:"cases,omitempty"` // the latest seconds of each, if the file is long
}

// Piece is cases of one file that a node puts back, for any node to claim as a batch.
type Piece struct {
	Serial  int      `json:"serial"` // counts the pieces of the batch that it comes from
	File    string   `json:"file"`
	Cases   []string `json:"cases"`
	Seconds float64  `json:"seconds"`
}

// Selection returns the one for a file of the batch.
func (b *Batch) Selection(file string) Selection {
	if i := b.selectionOf(file); i >= 0 {
		return b.Selections[i]
	}
	return Selection{File: file}
}

func (b *Batch) selectionOf(file string) int {
	return slices.IndexFunc(b.Selections, func(s Selection) bool { return s.File == file })
}

// LeaveOut narrows the batch to what its node kept when it put back the given piece.
func (b *Batch) LeaveOut(p Piece) {
	i := b.selectionOf(p.File)
	if i < 0 {
		i = len(b.Selections)
		b.Selections = append(b.Selections, Selection{File: p.File})
	}
	b.Selections[i].Except = append(b.Selections[i].Except, p.Cases...)
}

// Narrow keeps only what an earlier attempt left of the batch. A list that names another batch's file can't be trusted, and changes nothing.
func (b *Batch) Narrow(remaining []Selection) {
	var files []string
	var selections []Selection
	for _, s := range remaining {
		if _, found := slices.BinarySearch(b.Files, s.File); !found {
			return
		}
		if len(s.Only) == 0 {
			s = b.Selection(s.File)
		}
		files = append(files, s.File)
		if len(s.Only)+len(s.Except) > 0 {
			selections = append(selections, s)
		}
	}
	slices.Sort(files)
	files = slices.Compact(files)
	if len(files) < len(b.Files) || slices.ContainsFunc(remaining, func(s Selection) bool { return len(s.Only) > 0 }) {
		*b = Batch{Number: b.Number, Files: files, Replay: b.Replay, Piece: b.Piece, Narrowed: true, Selections: selections}
	}
}
