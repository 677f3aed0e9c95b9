package jobfiles

import (
	"time"

	"golang.org/x/sys/unix"
)

// creationTime is the time of a file's last change, since on macOS unpacking an archive sets its birth time back.
func creationTime(name string) time.Time {
	var stat unix.Stat_t
	_ = unix.Lstat(name, &stat)
	return time.Unix(stat.Ctim.Unix())
}
