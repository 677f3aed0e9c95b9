package gitfiles

import (
	"crypto"
	"os"
	"slices"
	"strings"
	"testing"
)

// sampleIndexes returns an index of three files in each version.
func sampleIndexes(t testing.TB) (samples [][]byte) {
	root := newRoot(t)
	for _, step := range []string{"git init -q; put a/one a/two b; git add .", "git update-index --skip-worktree b", "git update-index --index-version 4"} {
		sh(t, root, step)
		data, err := os.ReadFile(root + "/.git/index")
		check(t, err)
		samples = append(samples, data)
	}
	return samples
}

// withoutChecksum gives what git writes under index.skipHash, which older versions of git don't have.
func withoutChecksum(data []byte) []byte {
	return slices.Concat(data[:len(data)-crypto.SHA1.Size()], make([]byte, crypto.SHA1.Size()))
}

func TestDamageNeverShortensTheIndex(t *testing.T) {
	for _, sample := range sampleIndexes(t) {
		for _, data := range [][]byte{sample, withoutChecksum(sample)} {
			if x, err := parseIndex(data, crypto.SHA1); err != nil || len(x) != 3 {
				t.Fatalf("an intact index gave %d entries and %v", len(x), err)
			}
			for i := range data {
				if _, err := parseIndex(data[:i], crypto.SHA1); err == nil {
					t.Errorf("an index cut to %d of %d bytes was accepted", i, len(data))
				}
				changed := slices.Clone(data)
				changed[i] ^= 1
				if x, err := parseIndex(changed, crypto.SHA1); err == nil && (len(x) != 3 || slices.Equal(data, sample)) {
					t.Errorf("an index with byte %d changed was accepted with %d entries", i, len(x))
				}
			}
		}
	}
}

func FuzzParseIndex(f *testing.F) {
	for _, sample := range sampleIndexes(f) {
		f.Add(withoutChecksum(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		x, _ := parseIndex(data, crypto.SHA1)
		for i, e := range x {
			if x.find(e.path) != &x[i] || strings.Contains("/"+e.path+"/", "/../") {
				t.Fatalf("the path %q is out of order or leaves the repository", e.path)
			}
		}
	})
}
