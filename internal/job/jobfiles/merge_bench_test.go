package jobfiles

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const (
	benchBatches = 4
	benchBytes   = 800 << 20
	memoryTarget = 100 // MB
)

// BenchmarkMergeMemory reports the peak resident memory of this process, and of bash, as Linux counts it.
func BenchmarkMergeMemory(b *testing.B) {
	line := strings.Repeat("expected 'größe' to be 2, but it was 1. ", 25) + "\n"
	for _, shape := range []struct {
		name, head, piece, tail string
		batches                 int // that are large
	}{
		{"ManyCases", "", `<testcase file="a" time="1"><failure>` + line + "</failure></testcase>", "", benchBatches},
		{"OneText", "<testcase><failure>", line, "</failure></testcase>", 1},
	} {
		for _, diskName := range []string{"Local", "Scripts"} {
			b.Run(shape.name+"/"+diskName, func(b *testing.B) {
				r := Reports{Checkout: Checkout{Disk: Local{}, Root: b.TempDir(), Scratch: b.TempDir()}, Declared: []string{"junit.xml"}}
				statuses, report := filepath.Join(b.TempDir(), "statuses"), r.Root+"/junit.xml"
				if diskName == "Scripts" {
					r.Disk = measuredBash(statuses)
				}
				if err := errors.Join(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0), r.Begin(b.Context())); err != nil {
					b.Skip("skipped: can't reset the peak of this process's memory: ", err)
				}
				for batch := range benchBatches {
					pieces := 1
					if batch < shape.batches {
						pieces = benchBytes / shape.batches / len(shape.piece)
					}
					err := Local{}.write(b.Context(), report, func(w io.Writer) error {
						text := bufio.NewWriter(w)
						_, _ = text.WriteString("<testsuite>" + shape.head) // a failure shows in Flush
						for range pieces {
							_, _ = text.WriteString(shape.piece)
						}
						_, _ = text.WriteString(shape.tail + "</testsuite>")
						return text.Flush()
					})
					if err != nil {
						b.Fatal(err)
					}
					if reading := r.Read(b.Context(), []string{"a"}, batch+1); reading.Cases == 0 {
						b.Fatalf("batch %d: %+v", batch+1, reading)
					}
				}
				b.ResetTimer()
				err := r.MergeReports(b.Context())
				if info, statErr := os.Stat(report); err != nil || statErr != nil || info.Size() < benchBytes*99/100 {
					b.Fatal("the merged report isn't whole: ", errors.Join(err, statErr))
				}
				own, bash := peakMB("/proc/self/status"), peakMB(statuses)
				b.ReportMetric(own, "ptb-MB")
				b.ReportMetric(bash, "bash-MB")
				if own+bash > memoryTarget {
					b.Errorf("the peak was %.0f MB, over the target of %d MB", own+bash, memoryTarget)
				}
			})
		}
	}
}

// measuredBash runs a script from a file, as the driver does, and has bash append its own /proc status to a file as it ends.
func measuredBash(statuses string) Scripts {
	return func(ctx context.Context, script io.Reader, stdout *os.File) error {
		file := statuses + ".sh"
		err := Local{}.write(ctx, file, func(w io.Writer) error {
			_, err := io.Copy(w, io.MultiReader(strings.NewReader(fmt.Sprintf("trap 'cat /proc/$$/status >>%q; :' EXIT\n", statuses)), script))
			return err
		})
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, "bash", file)
		cmd.Stdout, cmd.Env = stdout, append(os.Environ(), "LC_ALL=C.UTF-8")
		return cmd.Run()
	}
}

func peakMB(statuses string) (peak float64) {
	text, _ := os.ReadFile(statuses) // it is absent if bash never ran
	for _, found := range regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindAllSubmatch(text, -1) {
		kB, _ := strconv.ParseFloat(string(found[1]), 64)
		peak = max(peak, kB/1024)
	}
	return peak
}
