package gitfiles

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// repository says where git keeps things. For a checkout without a repository, only top is set.
type repository struct {
	top       string // the top of the work tree
	gitDir    string // holds this work tree's index
	commonDir string // holds the config and info/exclude, which linked work trees share
}

var errNoRepository = errors.New("the folder is not the top of a repository")

// findRepository looks from start upwards. If it finds no repository, it takes root as the top.
func findRepository(root, start string) (repository, error) {
	for dir := start; ; dir = filepath.Dir(dir) {
		if repo, err := openRepository(dir); !errors.Is(err, errNoRepository) {
			return repo, err
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	if way, err := filepath.Rel(root, start); err == nil && filepath.IsLocal(way) {
		return repository{top: root}, nil
	}
	return repository{top: start}, nil
}

// openRepository opens top/.git, which is git's folder or a file that says where that folder is.
func openRepository(top string) (repository, error) {
	dotGit := filepath.Join(top, ".git")
	info, err := os.Stat(dotGit)
	if err != nil {
		return repository{}, errNoRepository
	}
	if !info.Mode().IsRegular() {
		return openGitDir(top, dotGit)
	}
	content, err := os.ReadFile(dotGit)
	if err != nil {
		return repository{}, fmt.Errorf("looking for the git repository: %w; let this user read the file", err)
	}
	if target, ok := strings.CutPrefix(string(content), "gitdir: "); ok {
		if repo, err := openGitDir(top, pathFrom(top, target)); err == nil {
			return repo, nil
		}
	}
	return repository{}, fmt.Errorf("looking for the git repository: %s holds %.200q, which leads to no repository; make that repository available here, or delete the file", dotGit, content)
}

var validHead = regexp.MustCompile(`^(ref:\s*refs/|[0-9a-fA-F]{40})`)

// openGitDir applies git's test for a repository: it has a valid HEAD, objects and refs.
func openGitDir(top, gitDir string) (repository, error) {
	repo := repository{top: top, gitDir: gitDir, commonDir: gitDir}
	if common, err := os.ReadFile(gitDir + "/commondir"); err == nil {
		repo.commonDir = pathFrom(gitDir, string(common))
	}
	head, _ := os.ReadFile(gitDir + "/HEAD")
	linkedHead, _ := os.Readlink(gitDir + "/HEAD")
	_, objectsErr := os.Stat(repo.commonDir + "/objects")
	_, refsErr := os.Stat(repo.commonDir + "/refs")
	if hasHead := validHead.Match(head) || strings.HasPrefix(linkedHead, "refs/"); !hasHead || objectsErr != nil || refsErr != nil {
		return repository{}, errNoRepository
	}
	return repo, nil
}

// pathFrom resolves a path that git wrote in a file. It isn't cleaned, since ".." may follow a link.
func pathFrom(dir, line string) string {
	path := strings.TrimRight(line, "\r\n")
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// index reads the index. A repository to which nothing was ever added has none.
func (r repository) index(hash crypto.Hash) (index, error) {
	if r.gitDir == "" {
		return nil, nil
	}
	name := r.gitDir + "/index"
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading git's index: %w; let this user read the file", err)
	}
	entries, err := parseIndex(data, hash)
	if err != nil {
		return nil, fmt.Errorf("reading git's index %s: %w", name, err)
	}
	return entries, nil
}

// excludes reads the ignore files that apply to the whole repository: the user's, and info/exclude.
func (r repository) excludes(s *settings) (*ignoreFile, error) {
	var ignores *ignoreFile
	ignores, err := ignores.with(pathFrom(r.top, s.excludesFile), "")
	if err != nil || r.commonDir == "" {
		return ignores, err
	}
	return ignores.with(r.commonDir+"/info/exclude", "")
}
