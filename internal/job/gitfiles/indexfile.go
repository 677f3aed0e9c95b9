package gitfiles

import (
	"bytes"
	"crypto"
	_ "crypto/sha1" // These two register the hashes that end an index.
	_ "crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// The format is described at https://git-scm.com/docs/gitformat-index.
const (
	headerSize = 12
	statSize   = 40 // an entry starts with ten 32-bit numbers from stat
	modeOffset = 24
	sizeOffset = 36

	modeType      = 0o170000
	modeFile      = 0o100000
	modeLink      = 0o120000
	modeSubmodule = 0o160000
	modeFolder    = 0o040000

	flagExtended     = 0x4000
	flagNameLength   = 0x0fff
	flagSkipWorktree = 0x4000 // in the extended flags
)

var errSplitIndex = errors.New("it is a split index, which ptb can't read; turn core.splitIndex off and run `git update-index --no-split-index`")

func damaged(reason string) error {
	return fmt.Errorf("it is damaged (%s); clone the repository again, or delete the file and run `git reset`", reason)
}

func parseIndex(data []byte, hash crypto.Hash) (index, error) {
	if len(data) < headerSize+hash.Size() || string(data[:4]) != "DIRC" {
		return nil, damaged("it has no header")
	}
	body, checksum := data[:len(data)-hash.Size()], data[len(data)-hash.Size():]
	// With index.skipHash, git writes zeros in place of the checksum.
	if !bytes.Equal(checksum, make([]byte, hash.Size())) {
		h := hash.New()
		h.Write(body)
		if !bytes.Equal(checksum, h.Sum(nil)) {
			return nil, damaged("its checksum is wrong")
		}
	}
	p := indexParser{rest: body[headerSize:], version: binary.BigEndian.Uint32(body[4:]), objectSize: hash.Size()}
	if p.version < 2 || p.version > 4 {
		return nil, fmt.Errorf("it has version %d, but ptb knows only 2, 3 and 4; run `git update-index --index-version 4`", p.version)
	}
	count := binary.BigEndian.Uint32(body[8:])
	if uint64(count) > uint64(len(p.rest)/(statSize+p.objectSize)) {
		return nil, damaged("it is too short for its number of entries")
	}
	entries := make([]indexEntry, count)
	for i := range entries {
		var ok bool
		if entries[i], ok = p.entry(); !ok {
			return nil, damaged(fmt.Sprintf("entry %d of %d is malformed", i+1, count))
		}
	}
	// The extensions are checked before the paths, because a split index has entries with empty paths.
	if err := checkExtensions(p.rest); err != nil {
		return nil, err
	}
	return onePerPath(entries)
}

type indexParser struct {
	rest       []byte
	version    uint32
	objectSize int
	path       []byte // the latest path, which the next one builds on in version 4
}

// entry reads the next entry, and returns false if it is malformed.
func (p *indexParser) entry() (indexEntry, bool) {
	data, at := p.rest, statSize+p.objectSize+2
	// Even the shortest entry has two more bytes after its flags.
	if len(data) < at+2 {
		return indexEntry{}, false
	}
	flags := binary.BigEndian.Uint16(data[at-2:])
	e := indexEntry{
		object: data[statSize : at-2],
		mode:   binary.BigEndian.Uint32(data[modeOffset:]),
		size:   binary.BigEndian.Uint32(data[sizeOffset:]),
		stage:  uint8(flags >> 12 & 3),
	}
	if flags&flagExtended != 0 {
		e.skipWorktree = binary.BigEndian.Uint16(data[at:])&flagSkipWorktree != 0
		at += 2
	}
	keep := 0
	if p.version == 4 {
		drop, width := varint(data[at:])
		if width == 0 || drop > uint64(len(p.path)) {
			return indexEntry{}, false
		}
		keep, at = len(p.path)-int(drop), at+width
	}
	name, _, terminated := bytes.Cut(data[at:], []byte{0})
	p.path = append(p.path[:keep], name...)
	at += len(name) + 1
	if p.version < 4 {
		at = (at + 7) / 8 * 8
	}
	if !terminated || at > len(data) || min(len(p.path), flagNameLength) != int(flags&flagNameLength) {
		return indexEntry{}, false
	}
	e.path, p.rest = string(p.path), data[at:]
	return e, true
}

// varint reads git's variable-length number, which differs from encoding/binary's. A width of 0 means failure.
func varint(data []byte) (value uint64, width int) {
	for i, b := range data[:min(len(data), 8)] {
		value = value<<7 + uint64(b&0x7f)
		if b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// checkExtensions makes sure that nothing after the entries changes their meaning.
func checkExtensions(data []byte) error {
	for len(data) > 0 {
		if len(data) < 8 || uint64(binary.BigEndian.Uint32(data[4:])) > uint64(len(data)-8) {
			return damaged("an extension is cut short")
		}
		name := string(data[:4])
		optional := name[0] >= 'A' && name[0] <= 'Z'
		if name == "link" {
			return errSplitIndex
		} else if !optional && name != "sdir" {
			return fmt.Errorf("it needs the extension %q, which ptb doesn't know; clone the repository again with git's default settings", name)
		}
		data = data[8+int(binary.BigEndian.Uint32(data[4:])):]
	}
	return nil
}

// onePerPath checks the entries and their order. Of a conflict it keeps our side, if there is one.
func onePerPath(entries []indexEntry) (index, error) {
	kept := entries[:0]
	var previous indexEntry
	for _, e := range entries {
		switch {
		case !e.valid():
			return nil, damaged(fmt.Sprintf("the entry %.200q has an impossible path or mode", e.path))
		case e.path > previous.path:
			kept = append(kept, e)
		case e.path < previous.path || e.stage <= previous.stage:
			return nil, damaged("its entries are out of order")
		case e.stage == 2:
			kept[len(kept)-1] = e
		}
		previous = e
	}
	return kept, nil
}

func (e *indexEntry) valid() bool {
	path := e.path
	switch e.mode & modeType {
	case modeFile, modeLink, modeSubmodule:
	case modeFolder:
		path = strings.TrimSuffix(path, "/")
	default:
		return false
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return true
}
