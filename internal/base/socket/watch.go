// Package socket makes small requests and replies on a TCP connection cheaper.
package socket

import (
	"context"
	"net"
	"time"
)

// hangUpCheck is how often a request that is waiting looks whether its client is still there.
const hangUpCheck = 100 * time.Millisecond

// UntilHangUp returns a context that ends with cause once the other side has closed conn. Its
// cancel must be called.
func UntilHangUp(conn net.Conn, cause error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	timer := time.AfterFunc(hangUpCheck, func() {
		for ctx.Err() == nil && !HungUp(conn) {
			time.Sleep(hangUpCheck)
		}
		cancel(cause)
	})
	return ctx, func(cause error) {
		timer.Stop()
		cancel(cause)
	}
}
