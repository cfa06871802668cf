package serve

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"

	"tarn/internal/fault"
)

// lingeringListener gives connections that can be closed without losing a reply.
type lingeringListener struct {
	net.Listener
	tls *tls.Config
}

func (l lingeringListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if l.tls != nil {
		return &conn{Conn: tls.Server(socket, l.tls), socket: socket}, nil
	}
	return &conn{Conn: socket, socket: socket}, nil
}

type conn struct {
	net.Conn
	socket net.Conn
	// unread is set when a reply goes out before the request has arrived.
	unread atomic.Bool
}

const (
	lingerLimit = 30 * time.Second
	lingerPause = time.Second
)

// Close drops the rest of a refused request first. Otherwise the kernel would reset the
// connection, and a client that is still sending would never read why it was refused.
func (c *conn) Close() error {
	if closer, ok := c.Conn.(interface{ CloseWrite() error }); ok && c.unread.Swap(false) && closer.CloseWrite() == nil {
		for end := time.Now().Add(lingerLimit); time.Now().Before(end) && c.SetReadDeadline(time.Now().Add(lingerPause)) == nil; {
			if dropped, _ := io.CopyN(io.Discard, c.Conn, 64<<10); dropped < 64<<10 {
				break
			}
		}
	}
	return c.Conn.Close()
}

func (x *exchange) linger() {
	x.ctx.SetConnectionClose()
	if c, ok := x.ctx.Conn().(*conn); ok {
		c.unread.Store(true)
	}
}

// hangUpCheck is how often a waiting request looks whether its client is still there.
const hangUpCheck = 100 * time.Millisecond

var errHungUp = fault.New(fault.Unavailable, fault.StateCanceled, "the client closed the connection")

// waiting returns a context that ends when the client hangs up, which fasthttp does not notice.
func (x *exchange) waiting() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	socket := x.ctx.Conn().(*conn).socket
	timer := time.AfterFunc(hangUpCheck, func() {
		for ctx.Err() == nil && !hungUp(socket) {
			time.Sleep(hangUpCheck)
		}
		cancel(errHungUp)
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}
