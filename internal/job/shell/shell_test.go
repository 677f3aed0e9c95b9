package shell

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

var odd = []string{
	"plain", "a b", "a  b", "a\tb", "[id]", "a]", "*", "?", `back\slash`, `\`, "it's", `"q"`, "$HOME", "`x`", "$(x)",
	"-rf", "größe", "@(a)", "+(a)", "!(a)", "*(a)", "{a,b}", "~", "#", "a;b", " lead", "x=y", ".dot [1]", "[!a]", "a\nb",
}

func bash(t *testing.T, dir, locale, script string) string {
	t.Helper()
	cmd := exec.Command("bash")
	cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"LC_ALL=" + locale}, strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func FuzzQuote(f *testing.F) {
	for _, text := range odd {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") {
			t.Skip()
		}
		if got := bash(t, "", "C.UTF-8", "printf '<%s>' "+Quote(text)); got != "<"+text+">" {
			t.Errorf("%q came back as %q", text, got)
		}
		if !strings.ContainsAny(text, "*?[{") && text != "" {
			if got := bash(t, "", "C.UTF-8", "printf '<%s>' "+Glob(text)); got != "<"+text+">" {
				t.Errorf("as a glob, %q came back as %q", text, got)
			}
		}
	})
}

func FuzzPattern(f *testing.F) {
	for _, name := range odd {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		dir := t.TempDir()
		if !utf8.ValidString(name) || strings.ContainsAny(name, "/\n") || os.WriteFile(filepath.Join(dir, name), nil, 0o600) != nil {
			t.Skip()
		}
		// Decoys that a careless pattern would match too.
		for _, decoy := range append([]string{"a", "i", "a_b", "axb", "backslash"}, odd...) {
			if err := os.WriteFile(filepath.Join(dir, decoy), nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		want := "<" + Argument(name) + ">"
		for _, locale := range []string{"C", "C.UTF-8"} {
			script := "v=" + Quote(Pattern(Argument(name))) + "; printf '<%s>' $v; shopt -s extglob failglob; printf '<%s>' $v"
			if got := bash(t, dir, locale, script); got != want+want {
				t.Errorf("in %s, %q came back as %q", locale, name, got)
			}
		}
	})
}
