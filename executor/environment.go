package executor

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// Script is bash to run in a job's environment.
type Script struct {
	Text           io.Reader
	Stage          string // the runner's stage that it belongs to
	Stdout, Stderr *os.File
}

// spool saves the script in a new private file. The caller closes and removes it.
func (s Script) spool(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "ptb-script-")
	if err != nil {
		return nil, fmt.Errorf("saving the script: %w", err)
	}
	if _, err = io.Copy(file, s.Text); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		_ = os.Remove(file.Name())
		return nil, fmt.Errorf("saving the script: %w", err)
	}
	return file, nil
}

// environWithout is the driver's environment without its secrets, nor the variables with the given prefixes.
func environWithout(prefixes ...string) []string {
	prefixes = append(prefixes, "PTB_", "PG")
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return hasPrefix(entry, prefixes) })
}

func hasPrefix(entry string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}
