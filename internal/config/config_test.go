package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/testkit/fixtures"
)

func load(t *testing.T, text string, mode os.FileMode) (*Config, error) {
	path := filepath.Join(t.TempDir(), "config.toml")
	if os.WriteFile(path, []byte(text), mode) != nil || os.Chmod(path, mode) != nil {
		t.Fatal("can't write the file")
	}
	c, err := Load(path)
	if c != nil {
		c.Path = ""
	}
	return c, err
}

const clean = `database_url = "postgres://u:sesame@127.0.0.1/d"
database_retry = "2s"
redis_url = "redis://127.0.0.1"
[cancel]
projects = ["acme/*"]
mode = "interruptible"
[delegate]
run_exec = "/bin/x"
run_args = ["run"]
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := load(t, clean, 0o600)
	if err != nil || want.DatabaseRetry != 2*time.Second || len(want.Delegate.Run) != 2 {
		t.Fatal(want, err)
	}
	saved := "\ufeff" + strings.NewReplacer("\n", "\r\n\r\n", "[cancel]", "[Cancel]", "redis_url", "REDIS_URL", `"inter`, `"Inter`).Replace(clean)
	if got, err := load(t, saved, 0o600); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAllMistakesAtOnceAndNoSecret(t *testing.T) {
	_, err := load(t, `database_url = "postgres://u:sesame@h:port/d"
redis_url = "http://:sesame@h"
build_dir = "/x"
cache_dir = "relative"
login_shell = "sesame"
database_retry = "soon"
token = "sesame"
[cancel]
mode = "conservative"
projects = ["[a"]
colour = 1
run_as = "x"
[delegate]
prepare_args = ["x"]
`, 0o644)
	for _, want := range []string{
		"database_url", "redis_url", "build_dir: is an unknown key", "builds_dir", "cache_dir", "login_shell: must be true or false", "database_retry",
		"move it under [cancel]", "needs cancel.token", "bad pattern", "cancel.colour", "move it above", "delegate.prepare_exec", "delegate.run_exec", "chmod 600",
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("want %q and no secret in: %v", want, err)
		}
	}
	if _, err := load(t, "\ndatabase_url = sesame", 0o600); err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "sesame") {
		t.Errorf("a syntax error: %v", err)
	}
}

func TestServeMistakes(t *testing.T) {
	const projects = "[serve]\nprojects = [\"acme/*\"]\n"
	for text, wants := range map[string][]string{
		`[serve]
projects = ["[a"]
public_url = "https://user:sesame@ptb.example.com"
tls_cert_file = "cert.pem"`: {"serve.projects: \"[a\" is a bad pattern", "serve.gitlab_url: is missing", "serve.public_url: must be", "absolute path", "serve.tls_key_file: is missing"},
		projects + `gitlab_url = "http://gitlab.example.com"`:             {"serve.gitlab_url", "use https://"},
		projects + "[cancel]\ngitlab_url = \"http://gitlab.example.com\"": {"serve.gitlab_url", "use https://"},
		projects + `tls_key_file = "/key.pem"`:                            {"serve.tls_cert_file: is missing"},
		`projects = ["acme/*"]`:                                           {"move it under [cancel] or [serve]"},
	} {
		_, err := load(t, text, 0o600)
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
				t.Errorf("want %q and no secret in: %v", want, err)
			}
		}
	}
}

func TestServeTakesGitLabFromCancel(t *testing.T) {
	c, err := load(t, `cancel.gitlab_url = "https://example.com/gitlab/api/v4/"
serve = {projects = ["acme/*"], public_url = "https://ptb.example.com/"}`, 0o644)
	if err != nil || c.Serve.GitLabURL != "https://example.com/gitlab" || c.Serve.PublicURL != "https://ptb.example.com" {
		t.Error(c, err)
	}
	// Cancellation alone may go on using plain HTTP.
	if _, err := load(t, `cancel.gitlab_url = "http://gitlab.example.com"`, 0o644); err != nil {
		t.Error(err)
	}
}

func TestEnvironmentOverridesTheFile(t *testing.T) {
	t.Setenv("PTB_DATABASE_URL", "postgres://u:other@127.0.0.1/e")
	if c, err := load(t, `database_url = "postgres://127.0.0.1/d"`, 0o644); err != nil || !strings.HasSuffix(c.DatabaseURL, "/e") {
		t.Error(c, err)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(fixtures.Checkout(), "docs", "reference", "settings.md"))
	settings, _ := new(Config).settings()
	for key := range settings {
		if name := key[strings.IndexByte(key, '.')+1:]; !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/reference/settings.md lacks %s (%v)", key, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{clean, "cancel = 1", "[[cancel]]", "cancel.projects = []", "[serve.listen]", "serve = {listen = 1}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, mistake := range new(Config).decode(text) {
			if mistake == nil || mistake.Error() == "" {
				t.Error("a mistake without words")
			}
		}
	})
}
