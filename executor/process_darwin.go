package executor

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// On macOS an orphan goes to launchd, and only its mark tells whose it is.
const adoptsOrphans = false

func adoptOrphans() {}

func processes() (all []process) {
	const zombie = 5
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, info := range infos {
		if started := info.Proc.P_starttime; info.Proc.P_stat != zombie {
			all = append(all, process{int(info.Proc.P_pid), int(info.Eproc.Ppid), uint64(started.Nano())})
		}
	}
	return all
}

func hasMark(pid int, mark string) bool {
	argsAndEnviron, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(argsAndEnviron, []byte(mark))
}

func peerPID(socket int) int {
	pid, _ := unix.GetsockoptInt(socket, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	return pid
}
