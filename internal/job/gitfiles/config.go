package gitfiles

import (
	"cmp"
	"crypto"
	"fmt"
	"os"
	"slices"
	"strings"
)

// settings are the parts of git's configuration that change the list.
type settings struct {
	hash               crypto.Hash
	excludesFile       string
	sparse             bool
	expectFilesOutside bool
}

// presenceEndsSkip reports whether git drops a file's skip-worktree mark when it finds the file on disk.
func (s *settings) presenceEndsSkip() bool { return s.sparse && !s.expectFilesOutside }

// settings reads the system's, the user's and the repository's configuration. It doesn't follow includes.
func (r repository) settings() (*settings, error) {
	home, userDir := os.Getenv("HOME"), os.Getenv("XDG_CONFIG_HOME")
	userDir = cmp.Or(userDir, home+"/.config") + "/git"
	var files []string
	if !isTrue(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		files = append(files, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if global, ok := os.LookupEnv("GIT_CONFIG_GLOBAL"); ok {
		files = append(files, global)
	} else {
		files = append(files, userDir+"/config", home+"/.gitconfig")
	}
	c := config{"core.excludesfile": userDir + "/ignore"}
	if r.gitDir != "" {
		files = append(files, r.commonDir+"/config")
	}
	for _, name := range files {
		if err := c.read(name); err != nil {
			return nil, err
		}
	}
	if r.gitDir != "" && isTrue(c["extensions.worktreeconfig"]) {
		if err := c.read(r.gitDir + "/config.worktree"); err != nil {
			return nil, err
		}
	}
	s := &settings{
		excludesFile:       c["core.excludesfile"],
		sparse:             isTrue(c["core.sparsecheckout"]),
		expectFilesOutside: isTrue(c["sparse.expectfilesoutsideofpatterns"]),
	}
	if rest, ok := strings.CutPrefix(s.excludesFile, "~/"); ok {
		s.excludesFile = home + "/" + rest
	}
	switch format := c["extensions.objectformat"]; format {
	case "", "sha1":
		s.hash = crypto.SHA1
	case "sha256":
		s.hash = crypto.SHA256
	default:
		return nil, fmt.Errorf("reading the git repository at %s: its object format is %q, but ptb knows only sha1 and sha256; use a newer ptb", r.top, format)
	}
	return s, nil
}

func isTrue(value string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(value))
}

// config maps names in lower case, such as "core.excludesfile", to their last values.
type config map[string]string

func (c config) read(name string) error {
	content, err := os.ReadFile(name)
	if err != nil {
		return unlessUnreachable(err)
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(content), byteOrderMark), "\r\n", "\n")
	for section := ""; ; {
		text = strings.TrimSpace(text)
		if text == "" {
			return nil
		}
		if text[0] == '[' {
			section, text, _ = strings.Cut(text[1:], "]")
			continue
		}
		var line string
		line, text = cutConfigLine(text)
		key, value, hasValue := strings.Cut(line, "=")
		if !hasValue {
			value = "true"
		}
		c[strings.ToLower(section+"."+strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
}

// cutConfigLine returns the first line without its quotes and its comment. A backslash continues a line.
func cutConfigLine(text string) (line, rest string) {
	var plain []byte
	quoted := false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\n', !quoted && (b == '#' || b == ';'):
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(plain), rest
		case b == '"':
			quoted = !quoted
		case b == '\\' && i+1 < len(text):
			if i++; text[i] != '\n' {
				plain = append(plain, text[i])
			}
		default:
			plain = append(plain, b)
		}
	}
	return string(plain), ""
}
