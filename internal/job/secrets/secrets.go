// Package secrets hides the values of a job's secret variables in text that ptb stores or prints.
package secrets

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	masked = "[MASKED]"
	// shortest is the length below which a value would match ordinary words too often.
	shortest = 8
)

var (
	secretName    = regexp.MustCompile(`(?i)TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|KEYS?(_|$)|(^|_)(PASS|AUTH|JWT)(_|$)|_PWD$`)
	passwordInURL = regexp.MustCompile(`://[^/:\s]*:([^/\s]+)@`)
	// public are names that only look secret. The runner's short token is a part of the checkout's path.
	public = []string{"CI_RUNNER_SHORT_TOKEN", "PTB_TIMINGS_KEY"}
	// cut matches where an adapter or a framework may have shortened a message.
	cut = regexp.MustCompile(`\n|\.\.\.|…|$`)
)

// Values are secrets, the longest first.
type Values []string

// Find picks the secrets from variables that are written as NAME=value.
func Find(environment []string) (v Values) {
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		if secretName.MatchString(name) && !slices.Contains(public, name) && !isPath(value) {
			for line := range strings.Lines(value) { // a message may indent each line of a private key
				v = append(v, strings.TrimSpace(line))
			}
		}
		for _, match := range passwordInURL.FindAllStringSubmatch(value, -1) {
			decoded, _ := url.PathUnescape(match[1])
			v = append(v, match[1], decoded)
		}
	}
	v = slices.DeleteFunc(v, func(value string) bool { return len(value) < shortest })
	slices.SortFunc(v, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.Compact(v)
}

// isPath is true of a variable of GitLab's type File, whose value only says where the secret is.
func isPath(value string) bool {
	_, err := os.Stat(value)
	return filepath.IsAbs(value) && err == nil
}

// Mask replaces each secret. If the text was shortened in the middle of one, it also replaces the part that is left.
func (v Values) Mask(text string) string {
	for _, secret := range v {
		text = strings.ReplaceAll(text, secret, masked)
	}
	var out strings.Builder
	start := 0
	for _, at := range cut.FindAllStringIndex(text, -1) {
		out.WriteString(v.maskEnds(text[start:at[0]]) + text[at[0]:at[1]])
		start = at[1]
	}
	return out.String()
}

// maskEnds replaces the start of a secret at the text's end, and the end of a secret at the text's start.
func (v Values) maskEnds(text string) string {
	for _, secret := range v {
		for n := min(len(secret), len(text)); n >= shortest; n-- {
			if rest, found := strings.CutSuffix(text, secret[:n]); found {
				text = rest + masked
			}
			if rest, found := strings.CutPrefix(text, secret[len(secret)-n:]); found {
				text = masked + rest
			}
		}
	}
	return text
}
