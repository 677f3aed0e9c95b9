package testrunner

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Repo is a project's git repository, served over HTTP on loopback.
type Repo struct {
	Dir     string
	Project int64
	server  *httptest.Server
	pushed  string // the last commit
}

var gitEnv = []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}

// NewRepo makes an empty repository in a new folder.
func NewRepo(dir string) (*Repo, error) {
	git, err := exec.LookPath("git")
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return nil, err
	}
	r := &Repo{Dir: dir, Project: NextID()}
	r.server = httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: append([]string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, gitEnv...)})
	_, err = r.Git("init", "-q", "-b", "main")
	return r, err
}

// Close stops serving.
func (r *Repo) Close() { r.server.Close() }

// Git runs git in the repository.
func (r *Repo) Git(args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir, cmd.Env = r.Dir, append(os.Environ(), gitEnv...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// Write puts a file in the working copy.
func (r *Repo) Write(name, content string) error {
	path := filepath.Join(r.Dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755))
}

// Copy puts a tree in the working copy.
func (r *Repo) Copy(tree fs.FS) error { return os.CopyFS(r.Dir, tree) }

// Push commits the working copy, and returns a new pipeline for that commit on a branch named feature.
func (r *Repo) Push() (Pipeline, error) {
	_, addErr := r.Git("add", "-A")
	_, commitErr := r.Git("commit", "-q", "--allow-empty", "-m", "Start")
	sha, err := r.Git("rev-parse", "HEAD")
	before := r.pushed
	r.pushed = sha
	return Pipeline{
		ID: NextID(), Project: r.Project, ProjectPath: fmt.Sprint("acme/shop", r.Project), RepoURL: r.server.URL + "/.git",
		SHA: sha, Before: before, Ref: "feature", Source: "push", Created: time.Now(),
	}, errors.Join(addErr, commitErr, err)
}

// Again is a new pipeline for the same commit.
func (p Pipeline) Again() Pipeline {
	p.ID = NextID()
	return p
}
