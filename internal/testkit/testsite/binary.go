package testsite

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

// prefix is where the tests of this process install ptb. Every user can read it, since some jobs run as nobody.
var prefix string

// Main is the TestMain of a package that uses sites.
func Main(m *testing.M) {
	// A job often waits for another process, so one test for each core would leave cores idle. -parallel still overrides this.
	if err := flag.Set("test.parallel", fmt.Sprint(2*runtime.GOMAXPROCS(0))); err != nil {
		log.Fatal(err)
	}
	var err error
	if prefix, err = os.MkdirTemp("", "ptb-e2e-"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(prefix) }()
	defer ts.StopShared()
	m.Run()
}

// install builds ptb in the checkout's bin folder, where Go finds it up to date for the next package's tests, and copies it from there.
var install = sync.OnceValues(func() (string, error) {
	makefile, err := os.Open(filepath.Join(fixtures.Checkout(), "Makefile"))
	if err != nil {
		return "", err
	}
	defer func() { _ = makefile.Close() }()
	// The tests of several packages start at once, and only one of them should build.
	if err := syscall.Flock(int(makefile.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if out, err := exec.Command("make", "-C", fixtures.Checkout(), "install", "PREFIX="+prefix, "VERSION=v9.8.7", "BIN=bin/tested/ptb").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ptb: %w: %s", err, out)
	}
	if err := listSources(); err != nil {
		return "", err
	}
	return filepath.Join(prefix, "bin", "ptb"), os.Chmod(prefix, 0o755)
})

// listSources opens each folder of the checkout. The tests don't import most of what they test, so
// without this, `go test` would show their cached result after a change to ptb.
func listSources() error {
	return filepath.WalkDir(fixtures.Checkout(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
}

// Binary is the installed ptb, with its stage links beside it.
func Binary(t testing.TB) string { return ts.Must(install())(t) }
