package api

import (
	"fmt"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// Policy travels as the text that PTB_POLICY takes.
type Policy policy.Policy

// MarshalText implements encoding.TextMarshaler.
func (p Policy) MarshalText() ([]byte, error) {
	if f := p.Fixed; f != nil {
		return fmt.Appendf(nil, "fixed:%g/%g/%g", f.Target, f.Floor, f.Taper), nil
	}
	return []byte("common-end"), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Policy) UnmarshalText(text []byte) error {
	parsed, err := policy.Parse(string(text))
	*p = Policy(parsed)
	return err
}

// WireFiles prepares files to be sent.
func WireFiles(files []policy.File) PerFile[File] {
	wire := make([]File, len(files))
	for i, f := range files {
		wire[i] = File{Path: f.Path, Size: f.Size, Blob: f.Blob}
	}
	return wire
}

// PolicyFiles undoes WireFiles.
func PolicyFiles(wire []File) []policy.File {
	files := make([]policy.File, len(wire))
	for i, f := range wire {
		files[i] = policy.File{Path: f.Path, Size: f.Size, Blob: f.Blob}
	}
	return files
}
