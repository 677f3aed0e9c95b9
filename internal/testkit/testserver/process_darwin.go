package testserver

import (
	"net"
	"syscall"
)

// endWithParent leaves the server in this process group, so that Ctrl-C stops it too.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

// FreeAddress is a loopback address that nothing listens on.
func FreeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}
