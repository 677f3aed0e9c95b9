package server

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"
)

const binaryName = "ptb-" + runtime.GOOS + "-" + runtime.GOARCH

// download serves the running binary and its checksum. It holds the file open,
// so an upgrade that replaces the file changes neither before a restart.
type download struct {
	file     *os.File
	size     int64
	checksum func() (string, error)
}

func openDownload() (d *download, err error) {
	path := "/proc/self/exe" // still the running binary if its file was replaced
	if _, err := os.Stat(path); err != nil {
		if path, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	d = &download{}
	if d.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if d.size, err = d.file.Seek(0, io.SeekEnd); err != nil {
		d.close()
		return nil, err
	}
	d.checksum = sync.OnceValues(func() (string, error) {
		hash := sha256.New()
		_, err := io.Copy(hash, d.content())
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	})
	return d, nil
}

func (d *download) close() { _ = d.file.Close() }

func (d *download) content() *io.SectionReader { return io.NewSectionReader(d.file, 0, d.size) }

func (d *download) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	checksum, err := d.checksum()
	if err != nil {
		http.Error(w, "`ptb serve` can't read its own binary: "+err.Error(), http.StatusInternalServerError)
		return
	}
	// After an upgrade, a proxy must not pair the old binary with the new checksum.
	w.Header().Set("Cache-Control", "no-cache")
	switch r.PathValue("name") {
	case binaryName:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("ETag", `"`+checksum+`"`)
		http.ServeContent(w, r, binaryName, time.Time{}, d.content())
	case binaryName + ".sha256":
		_, _ = fmt.Fprintf(w, "%s  %s\n", checksum, binaryName)
	default:
		http.Error(w, "This server has only its own binary, "+binaryName+", and "+binaryName+".sha256. For another platform, put ptb in the job's image.", http.StatusNotFound)
	}
}
