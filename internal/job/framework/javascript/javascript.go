// Package javascript is what the adapters for Jest, Vitest and Playwright share.
//
// Node.js loads an adapter through NODE_OPTIONS, so the job's command stays as it is, and may be a
// wrapper such as `npm test`. The framework finds its files as in a plain run, and the adapter
// narrows them to the batch. No name is passed as an argument, where it would be read as a pattern.
package javascript

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gitlab.com/ptb-ci/ptb/internal/job/framework"
)

// Extensions ends a pattern for the files that all three frameworks can load.
const Extensions = ".{js,jsx,ts,tsx,mjs,cjs,mts,cts}"

//go:embed *.cjs
var shared embed.FS

// inQuotes escapes a path for double quotes in NODE_OPTIONS.
var inQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Launch prepares a process of the named framework that loads adapter.cjs from the given sources.
func Launch(s framework.Setup, name string, sources fs.FS) (framework.Launch, error) {
	// The folders are laid out as in ptb's source, where an adapter requires ../javascript/batch.cjs.
	const adapter = "framework/adapter.cjs"
	for folder, files := range map[string]fs.FS{"framework": sources, "javascript": shared} {
		if err := os.CopyFS(filepath.Join(s.Scratch, folder), files); err != nil {
			return framework.Launch{}, err
		}
	}
	// The job's own options come first, since one of them may be what lets Node.js find packages, as with Yarn.
	options := fmt.Sprintf(`NODE_OPTIONS=%s --require "%s"`, os.Getenv("NODE_OPTIONS"), inQuotes.Replace(filepath.Join(s.Scratch, adapter)))
	return framework.Launch{
		Args: s.Args, Env: []string{options},
		After: func(emit func(framework.Event)) error { return account(s, name, emit) },
	}, nil
}
