package secrets

import "testing"

func TestMask(t *testing.T) {
	folder := t.TempDir()
	values := Find([]string{
		"CI_JOB_TOKEN=glcbt-0123456789abcdef", "api_key=key-of-the-shop", "LONGER_SECRET=key-of-the-shop-and-more", "DB_PASSWORD=short",
		"DATABASE_URL=postgres://shop:open%20sesame@db/shop", "SSH_PRIVATE_KEY=first line of it\nsecond line of it\n",
		"KEY_FILE=" + folder, "GIT_AUTHOR_NAME=Some Developer", "KEYCLOAK_HOST=login.example.com", "PTB_TIMINGS_KEY=unit-tests", "PWD=/builds/shop",
	})
	for text, want := range map[string]string{
		"got glcbt-0123456789abcdef, twice: glcbt-0123456789abcdef": "got [MASKED], twice: [MASKED]",
		"key-of-the-shop-and-more and key-of-the-shop!":             "[MASKED] and [MASKED]!",
		"shop:open%20sesame@db refused 'open sesame'":               "shop:[MASKED]@db refused '[MASKED]'",
		"E  first line of it\nE  second line of it\n":               "E  [MASKED]\nE  [MASKED]\n",
		"cut off at glcbt-01234\n    at a.js:1":                     "cut off at [MASKED]\n    at a.js:1",
		"789abcdef is the end":                                      "[MASKED] is the end",
		"assert 'glcbt-012...6789abcdef' == ''":                     "assert '[MASKED]...[MASKED]' == ''",
	} {
		if got := values.Mask(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
	plain := "a short wait... for Some Developer at login.example.com, in unit-tests of /builds/shop and " + folder + "\n"
	if got := values.Mask(plain); got != plain {
		t.Errorf("%q became %q", plain, got)
	}
}
