// Package jobfiles touches a job's files: it lists the tests, delivers a
// batch, and reads and merges reports. It does so only by running bash in the
// job's environment, so it has the job's rights and needn't see its disk.
package jobfiles

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"os/exec"
	"strings"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/job/shell"
)

// Runner runs a script in a job's environment.
type Runner func(ctx context.Context, script io.Reader, stdout *os.File) error

// Local is the runner for a process that is itself in that environment.
func Local(ctx context.Context, script io.Reader, stdout *os.File) error {
	cmd := exec.CommandContext(ctx, "bash", "-c", ". /dev/stdin")
	// The job's shell options and start-up file aren't meant for this.
	cmd.Env = append(os.Environ(), "BASH_ENV=", "SHELLOPTS=", "BASHOPTS=")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = script, stdout, os.Stderr
	return cmd.Run()
}

// Checkout is a job's working copy, by its paths in the job's environment.
type Checkout struct {
	Run     Runner `json:"-"`
	Root    string
	Dir     string // PTB_DIR, relative to Root
	Scratch string // a folder outside Root for ptb's own files
}

// Mistake is an error that the job's author must mend.
type Mistake struct{ error }

func mistake(format string, args ...any) error { return Mistake{fmt.Errorf(format, args...)} }

// A wrapped driver may add banners to a script's output, merge standard error
// into it, or turn LF into CRLF. So a script answers in MIME parts, whose
// first line is their name, and ends with a part for its status and errors.
const (
	scriptHead = `#!/usr/bin/env bash
set +e
part() { printf '\n--%%s\n\n%%s\n' %s "$1"; }
root=%s dir=%s scratch=%s
main() {
set -e
`
	scriptTail = `
}
{ errors=$(main 2>&1 >&3 </dev/null); } 3>&1
part "status $?"
printf '%%s\n--%s--\n' "$errors"
exit 0
`
	// mistakeStatus is the status of a script that has found a Mistake.
	mistakeStatus = "status 64"
)

// ask runs the body of a script, and calls read for each part that it prints.
func (c Checkout) ask(ctx context.Context, body io.Reader, read func(name string, content io.Reader) error) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	boundary, ran := rand.Text(), make(chan error, 1)
	head := fmt.Sprintf(scriptHead, boundary, shell.Quote(c.Root), shell.Quote(cmp.Or(c.Dir, ".")), shell.Quote(c.Scratch))
	go func() {
		ran <- c.Run(ctx, io.MultiReader(strings.NewReader(head), body, strings.NewReader(fmt.Sprintf(scriptTail, boundary))), w)
		_ = w.Close()
		_ = r.SetReadDeadline(time.Now().Add(10 * time.Second)) // a process that it left may hold the pipe
	}()

	answered, err := readParts(multipart.NewReader(r, boundary), read)
	go func() { _, _ = io.Copy(io.Discard, r) }()
	if runErr := <-ran; !answered {
		// Not wrapped: a helper's exit code must not pass for the job's.
		return fmt.Errorf("the job's environment gave no whole answer: %s", cmp.Or(runErr, err).Error())
	}
	return err
}

// readParts returns false if the output broke off.
func readParts(parts *multipart.Reader, read func(string, io.Reader) error) (bool, error) {
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return false, err
		}
		content := bufio.NewReaderSize(part, 16<<10)
		line, err := content.ReadSlice('\n')
		if err != nil {
			return false, err
		}
		name := string(bytes.TrimRight(line, "\r\n"))
		if !strings.HasPrefix(name, "status ") {
			if err := read(name, content); err != nil {
				return true, err
			}
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(content, 2000))
		failure := errors.New(cmp.Or(strings.TrimSpace(string(text)), name))
		switch name {
		case "status 0":
			return true, nil
		case mistakeStatus:
			return true, Mistake{failure}
		}
		return true, failure
	}
}

// Do runs bash for its effect.
func (c Checkout) Do(ctx context.Context, script string) error {
	return c.ask(ctx, strings.NewReader(script), ignore)
}

func ignore(string, io.Reader) error { return nil }
