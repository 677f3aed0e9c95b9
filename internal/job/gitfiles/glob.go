package gitfiles

import "strings"

// glob is a pattern of an ignore file, split at its slashes. The doublestar package can't stand in for it,
// because git matches bytes, not characters, knows classes such as [[:digit:]], and takes braces literally.
type glob []segment

// segment matches one name of a path, or any number of names if it stands for "**".
type segment struct {
	anyNames bool
	tokens   []token
}

// token matches one byte of a set, or any number of bytes if it stands for "*".
type token struct {
	star  bool
	bytes [4]uint64
}

func (t *token) has(b byte) bool { return t.bytes[b/64]>>(b%64)&1 == 1 }

func (t *token) add(low, high byte) {
	for b := int(low); b <= int(high); b++ {
		t.bytes[b/64] |= 1 << (b % 64)
	}
}

// parseGlob returns false for a malformed pattern, which in git matches nothing.
func parseGlob(pattern string) (glob, bool) {
	var g glob
	for {
		tokens, rest, ok := parseName(pattern)
		if !ok {
			return nil, false
		}
		text := pattern[:len(pattern)-len(rest)]
		anyNames := len(text) > 1 && strings.Trim(text, "*") == ""
		// Only "**/" can match no name at all: "a/**" doesn't match "a".
		if !anyNames || !strings.HasPrefix(rest, "/") {
			g = append(g, segment{tokens: tokens})
		}
		if anyNames {
			g = append(g, segment{anyNames: true})
		}
		if rest == "" {
			return g, true
		}
		_, pattern, _ = strings.Cut(rest, "/")
	}
}

// parseName reads up to the next slash, which may be escaped.
func parseName(pattern string) (tokens []token, rest string, ok bool) {
	for pattern != "" && pattern[0] != '/' && !strings.HasPrefix(pattern, `\/`) {
		var t token
		switch pattern[0] {
		case '*':
			t.star, pattern = true, pattern[1:]
		case '?':
			t.add(0, 255)
			pattern = pattern[1:]
		case '[':
			if t, pattern, ok = parseClass(pattern[1:]); !ok {
				return nil, "", false
			}
		default:
			var b byte
			if b, pattern, ok = cutByte(pattern); !ok {
				return nil, "", false
			}
			t.add(b, b)
		}
		tokens = append(tokens, t)
	}
	return tokens, pattern, true
}

// cutByte takes one literal byte, which may be escaped.
func cutByte(pattern string) (b byte, rest string, ok bool) {
	if pattern = strings.TrimPrefix(pattern, `\`); pattern == "" {
		return 0, "", false
	}
	return pattern[0], pattern[1:], true
}

// namedClasses gives each class as pairs of a lowest and a highest byte.
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

// parseClass reads what follows a "[". A "]" that comes first is a member of the class.
func parseClass(pattern string) (t token, rest string, ok bool) {
	negated := strings.HasPrefix(pattern, "!") || strings.HasPrefix(pattern, "^")
	if negated {
		pattern = pattern[1:]
	}
	for first := true; first || !strings.HasPrefix(pattern, "]"); first = false {
		if pattern, ok = t.addMember(pattern); !ok {
			return token{}, "", false
		}
	}
	if negated {
		for i := range t.bytes {
			t.bytes[i] = ^t.bytes[i]
		}
	}
	return t, pattern[1:], true
}

// addMember reads one member of a class, such as "a", "a-z" or "[:digit:]".
func (t *token) addMember(pattern string) (rest string, ok bool) {
	if inner, found := strings.CutPrefix(pattern, "[:"); found {
		inner, rest, _ = strings.Cut(inner, "]")
		if name, named := strings.CutSuffix(inner, ":"); named {
			pairs, known := namedClasses[name]
			for i := 0; i < len(pairs); i += 2 {
				t.add(pairs[i], pairs[i+1])
			}
			return rest, known
		}
	}
	low, rest, ok := cutByte(pattern)
	t.add(low, low)
	if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
		var high byte
		high, rest, ok = cutByte(rest[1:])
		t.add(low, high)
	}
	return rest, ok
}

// matches goes back only to the latest "**" after a mismatch, so no pattern takes exponential time.
func (g glob) matches(path string) bool {
	if len(g) == 1 {
		return g[0].matches(path) && !strings.Contains(path, "/")
	}
	next, retry, retryPath := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(g) && g[next].anyNames:
			next++
			retry, retryPath = next, path
		case next < len(g) && g[next].matches(name):
			next, path = next+1, rest
		case retry >= 0:
			_, retryPath, _ = strings.Cut(retryPath, "/")
			next, path = retry, retryPath
		default:
			return false
		}
	}
	for next < len(g) && g[next].anyNames {
		next++
	}
	return next == len(g)
}

// matches does for the bytes of a name, which is never empty, what glob.matches does for the names of a path.
func (s segment) matches(name string) bool {
	tokens := s.tokens
	// The last byte settles most patterns of the form "*.log" without a search.
	if n := len(tokens); n == 0 || !tokens[n-1].star && !tokens[n-1].has(name[len(name)-1]) {
		return false
	}
	next, retry, retryName := 0, -1, ""
	for name != "" {
		switch {
		case next < len(tokens) && tokens[next].star:
			next++
			retry, retryName = next, name
		case next < len(tokens) && tokens[next].has(name[0]):
			next, name = next+1, name[1:]
		case retry >= 0:
			retryName = retryName[1:]
			next, name = retry, retryName
		default:
			return false
		}
	}
	for next < len(tokens) && tokens[next].star {
		next++
	}
	return next == len(tokens)
}
