package pgwire

import (
	"context"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tarn/internal/fault"
)

var errHungUp = fault.New(fault.Unavailable, fault.StateCanceled, "canceling statement because the client closed the connection")

// cancelOnHangUp watches until ctx ends. It reads nothing, so messages may be waiting.
func cancelOnHangUp(ctx context.Context, socket net.Conn, cancel context.CancelCauseFunc) {
	withDescriptor, ok := socket.(syscall.Conn)
	if !ok {
		return
	}
	for raw, err := withDescriptor.SyscallConn(); err == nil && ctx.Err() == nil; time.Sleep(hangUpCheck) {
		err = raw.Control(func(fd uintptr) {
			if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0); ready > 0 {
				cancel(errHungUp)
			}
		})
	}
}
