package testserver

import "syscall"

// endWithParent stops the server even if the tests crash.
func endWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGQUIT}
}
