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
	"strings"
	"time"
)

// A wrapped driver may add banners to a script's output, merge standard error
// into it, or turn LF into CRLF. So a script answers in MIME parts, whose
// first line is their name, and ends with a part for its status and errors.
const (
	scriptHead = `#!/usr/bin/env bash
set +e
part() { printf '\n--%%s\n\n%%s\n' %s "$1"; }
`
	scriptTail = `
main() {
set -e
%s
}
{ errors=$(main 2>&1 >&3 </dev/null); } 3>&1
part "status $?"
printf '%%s\n--%s--\n' "$errors"
exit 0
`
)

type partReader func(name string, content io.Reader) error

// Do runs bash for its effect.
func (s Scripts) Do(ctx context.Context, body string) error { return s.ask(ctx, body, ignore) }

func ignore(string, io.Reader) error { return nil }

// ask runs the body of a script, and calls read for each part that it prints.
func (s Scripts) ask(ctx context.Context, body string, read partReader) error {
	return s.askAfter(ctx, strings.NewReader(""), body, read)
}

// askAfter first runs commands outside any function. Bash holds only one of those in memory at a time.
func (s Scripts) askAfter(ctx context.Context, commands io.Reader, body string, read partReader) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	boundary, ran := rand.Text(), make(chan error, 1)
	script := io.MultiReader(strings.NewReader(fmt.Sprintf(scriptHead, boundary)), commands, strings.NewReader(fmt.Sprintf(scriptTail, body, boundary)))
	go func() {
		ran <- s(ctx, script, w)
		_ = w.Close()
		_ = r.SetReadDeadline(time.Now().Add(10 * time.Second)) // a process that it left may hold the pipe
	}()

	answered, err := readParts(multipart.NewReader(r, boundary), read)
	go func() { _, _ = io.Copy(io.Discard, r) }()
	if runErr := <-ran; !answered {
		// The error isn't wrapped, so that this script's exit code can't pass for the job's.
		return fmt.Errorf("the job's environment gave no whole answer: %s", cmp.Or(runErr, err).Error())
	}
	return err
}

// readParts returns false if the output broke off.
func readParts(parts *multipart.Reader, read partReader) (bool, error) {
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
		switch name := string(bytes.TrimRight(line, "\r\n")); {
		case name == "status 0":
			return true, nil
		case strings.HasPrefix(name, "status "):
			text, _ := io.ReadAll(io.LimitReader(content, 2000))
			return true, errors.New(cmp.Or(strings.TrimSpace(string(text)), name))
		default:
			if err := read(name, content); err != nil {
				return true, err
			}
		}
	}
}

// byLine reads parts that are lists.
func byLine(each func(part, line string)) partReader {
	return func(part string, content io.Reader) error {
		lines := bufio.NewScanner(content)
		for lines.Scan() {
			each(part, lines.Text())
		}
		return lines.Err()
	}
}
