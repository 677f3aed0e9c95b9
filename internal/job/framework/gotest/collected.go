package gotest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// collected is a file that each batch would overwrite. So a batch writes a part of its own, which is then added to the file.
type collected struct {
	path      string // empty if the job doesn't ask for the file
	part      string
	hasHeader bool // the first line of each part belongs in the file only once
	first     bool // this is the node's first batch, which replaces an older file
}

// newProfile is the file of -coverprofile.
func newProfile(c command, s framework.Setup) collected {
	path := c.value("coverprofile")
	for _, folder := range []string{c.value("outputdir"), c.value("C")} {
		if path != "" && !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
	}
	return collected{path: path, part: filepath.Join(s.Scratch, "cover.out"), hasHeader: true, first: s.Process == 1}
}

// as is the flag that has a batch write its part, if the job asks for the file.
func (c collected) as(flag string) []string {
	if c.path == "" {
		return nil
	}
	return []string{flag + "=" + c.part}
}

// keep adds the batch's part to the file.
func (c collected) keep() error {
	if c.path == "" {
		return nil
	}
	if err := c.add(); err != nil {
		return fmt.Errorf("adding a batch's data to %s: %w", c.path, err)
	}
	return nil
}

func (c collected) add() (err error) {
	mode := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if c.first {
		mode |= os.O_TRUNC
	}
	file, err := os.OpenFile(c.path, mode, 0o666)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	part, err := os.Open(c.part)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the batch failed before its tests, and has said why
	} else if err != nil {
		return err
	}
	defer func() { _ = part.Close() }()
	lines := bufio.NewReader(part)
	if info, err := file.Stat(); err == nil && info.Size() > 0 && c.hasHeader {
		_, _ = lines.ReadString('\n')
	}
	_, err = io.Copy(file, lines)
	return err
}
