package jobfiles

import (
	"time"

	"golang.org/x/sys/unix"
)

// creationTime is the time of a file's last change where the system doesn't tell when it was made.
// Its modification time won't do, since unpacking an archive sets that back.
func creationTime(name string) time.Time {
	var full unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &full) == nil && full.Mask&unix.STATX_BTIME != 0 && full.Btime.Sec > 0 {
		return time.Unix(full.Btime.Sec, int64(full.Btime.Nsec))
	}
	var stat unix.Stat_t
	_ = unix.Lstat(name, &stat)
	return time.Unix(stat.Ctim.Unix())
}
