package socket

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// HungUp reads nothing, so it works under TLS and with pipelined requests waiting.
func HungUp(socket net.Conn) (gone bool) {
	withDescriptor, ok := socket.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := withDescriptor.SyscallConn()
	if err != nil {
		return true
	}
	return raw.Control(func(fd uintptr) {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		gone = err == nil && ready > 0
	}) != nil || gone
}
