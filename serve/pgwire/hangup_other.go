//go:build !linux

package pgwire

import (
	"context"
	"net"
)

// cancelOnHangUp needs POLLRDHUP, so here an abandoned statement runs until its time limit.
func cancelOnHangUp(context.Context, net.Conn, context.CancelCauseFunc) {}
