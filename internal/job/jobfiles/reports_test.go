package jobfiles

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestReportsAreReadOnceAndAllKept(t *testing.T) {
	report := func(path, file string) string {
		return fmt.Sprintf(`%s=<testsuite><testcase file=%q time="1"/></testsuite>`, path, file)
	}
	for _, disk := range disks {
		c := tree(t, report("out/stale.xml", "a"))
		c.Disk = disk
		r := Reports{Checkout: c, Declared: []string{"out/*.xml", "./out/same.xml", "[odd] name.xml"}}
		if err := r.Begin(t.Context()); err != nil {
			t.Fatal(err)
		}
		for i, written := range [][]string{{report("out/same.xml", "a"), report("[odd] name.xml", "a")}, {}, {report("out/same.xml", "b")}} {
			for _, file := range written {
				write(t, c, file)
			}
			if got := r.Read(t.Context(), []string{"a", "b"}, i+1); got.Found != len(written) || got.Cases != len(written) || got.Problems != nil {
				t.Errorf("batch %d: %+v", i+1, got)
			}
		}
		write(t, c, `out/same.xml=<testsuite><testcase file="interrupted"/><testc`)
		if err := r.MergeReports(t.Context()); err == nil || !strings.Contains(err.Error(), "cut off") {
			t.Errorf("merging a cut-off report: %v", err)
		}
		if err := r.MergeReports(t.Context()); err != nil {
			t.Error(err)
		}
		for name, cases := range map[string]int{"out/same.xml": 3, "[odd] name.xml": 1, "out/stale.xml": 1} {
			if text, err := os.ReadFile(filepath.Join(c.Root, name)); strings.Count(string(text), "<testcase") != cases {
				t.Errorf("%s: %s, %v", name, text, err)
			}
		}
	}
}

// batches writes each text as one batch's out/junit.xml, and reads it.
func batches(t *testing.T, disk Disk, pattern string, texts ...string) (Reports, []Reading) {
	r := Reports{Checkout: tree(t), Declared: []string{pattern}}
	r.Disk, r.Root = disk, r.Root+"/[shop]"
	if err := r.Begin(t.Context()); err != nil {
		t.Fatal(err)
	}
	var readings []Reading
	for i, text := range texts {
		write(t, r.Checkout, "out/junit.xml="+text)
		readings = append(readings, r.Read(t.Context(), []string{"a"}, i+1))
	}
	return r, readings
}

// contents gives each file of the checkout, once the scratch folder is gone.
func contents(t *testing.T, c Checkout) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(c.Root, func(name string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(name)
		files[strings.TrimPrefix(name, c.Root+"/")] = string(text)
		return err
	})
	if err = errors.Join(err, c.RemoveScratch(t.Context())); err != nil {
		t.Fatal(err)
	}
	return files
}

const (
	wholeReport = "<testsuite>\r\n<testcase file='a' name='é'/>\n</testsuite>\n"
	cutReport   = "<testsuite><testcase/><testc"
)

func TestEveryDiskMergesAnyEncoding(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(wholeReport, "\n", strings.Repeat("\r\n\n", 9000), 1))
	if err != nil {
		t.Fatal(err)
	}
	for i, disk := range disks {
		r, readings := batches(t, disk, "out/*.xml", wide, "<testsuite>\xe9&#27;<testcase file='a' name='é'/></testsuite>")
		err := r.MergeReports(t.Context())
		if got := contents(t, r.Checkout); err != nil || len(got) != 1 || strings.Count(got["out/junit.xml"], `name="é"`) != 2 {
			t.Errorf("disk %d: got %.200q, %v", i, got, err)
		}
		if slices.ContainsFunc(readings, func(r Reading) bool { return !r.Names("a") }) {
			t.Errorf("disk %d read %+v", i, readings)
		}
	}
}

func TestADamagedReportIsKeptWhereNoPatternMatches(t *testing.T) {
	for pattern, kept := range map[string]string{"**/*.xml": "out/ptb-unmerged-2-junit.xml.txt", "out/*": "ptb-unmerged-2-out-junit.xml.txt"} {
		for i, disk := range disks {
			r, _ := batches(t, disk, pattern, wholeReport, cutReport, wholeReport)
			err := Checkout{Disk: disk, Scratch: r.Scratch}.MergeReports(t.Context()) // as the driver does for a worker that was killed
			got := contents(t, r.Checkout)
			if err == nil || !strings.Contains(err.Error(), kept) || len(got) != 2 || got[kept] != cutReport || strings.Count(got["out/junit.xml"], "<testcase") != 3 {
				t.Errorf("%s on disk %d: got %q, %v", pattern, i, got, err)
			}
		}
	}
}

func TestReportsOutliveAMergeThatFails(t *testing.T) {
	for name, fault := range map[string]func(Checkout, context.CancelFunc){
		"it can't be written":      func(c Checkout, _ context.CancelFunc) { write(t, Checkout{Root: c.Scratch}, "merged") },
		"it can't be put in place": func(c Checkout, _ context.CancelFunc) { runIn(t, c, "mkdir out/junit.xml") },
		"its time is up":           func(_ Checkout, cancel context.CancelFunc) { cancel() },
	} {
		for i, disk := range disks {
			if _, local := disk.(Local); local && name == "its time is up" {
				continue // it has no time limit
			}
			r, _ := batches(t, disk, "out/*.xml", wholeReport, wholeReport)
			ctx, cancel := context.WithCancel(t.Context())
			fault(r.Checkout, cancel)
			err := r.MergeReports(ctx)
			cancel()
			got := contents(t, r.Checkout)
			if err == nil || !strings.Contains(err.Error(), "kept 2 reports") || got["out/ptb-unmerged-1-junit.xml.txt"] != wholeReport || got["out/ptb-unmerged-2-junit.xml.txt"] != wholeReport {
				t.Errorf("%s, on disk %d: got %q, %v", name, i, got, err)
			}
		}
	}
}

func TestALinkedReportIsMerged(t *testing.T) {
	for i, disk := range disks {
		r, _ := batches(t, disk, "out/*.xml", wholeReport)
		write(t, r.Checkout, "real="+wholeReport)
		runIn(t, r.Checkout, "ln -s ../real out/junit.xml")
		r.Read(t.Context(), nil, 2)
		if err := r.MergeReports(t.Context()); err != nil || strings.Count(contents(t, r.Checkout)["out/junit.xml"], "<testcase") != 2 {
			t.Errorf("disk %d: %v", i, err)
		}
	}
}
