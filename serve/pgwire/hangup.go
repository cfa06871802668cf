package pgwire

import (
	"context"
	"net"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/socket"
)

var errHungUp = fault.New(fault.Unavailable, fault.StateCanceled, "canceling statement because the client closed the connection")

// cancelOnHangUp watches until ctx ends.
func cancelOnHangUp(ctx context.Context, conn net.Conn, cancel context.CancelCauseFunc) {
	for ctx.Err() == nil && !socket.HungUp(conn) {
		time.Sleep(hangUpCheck)
	}
	cancel(errHungUp)
}
