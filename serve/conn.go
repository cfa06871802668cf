package serve

import (
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"tarn/internal/base/socket"
)

// lingeringListener gives connections that can be closed without losing a reply.
type lingeringListener struct {
	net.Listener
	tls *atomic.Pointer[tls.Config]
}

func (l lingeringListener) Accept() (net.Conn, error) {
	plain, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if secure := l.tls.Load(); secure != nil {
		return &conn{Conn: tls.Server(socket.Wrap(plain), secure), socket: plain}, nil
	}
	return &conn{Conn: socket.Wrap(plain), socket: plain}, nil
}

type conn struct {
	net.Conn
	socket net.Conn
	// unread is set when a reply goes out before the request has arrived.
	unread atomic.Bool
	// fasthttp moves the deadlines three times a request, at the cost of a timer each. They are
	// passed on only for a read or write that happens, and only if they have moved far.
	reading, writing deadline
}

type deadline struct{ wanted, set time.Time }

// deadlineSlack is by how much a deadline may come early.
const deadlineSlack = 250 * time.Millisecond

func (d *deadline) moved() bool {
	if by := d.wanted.Sub(d.set); by >= 0 && by < deadlineSlack {
		return false
	}
	d.set = d.wanted
	return true
}

func (c *conn) SetReadDeadline(at time.Time) error {
	c.reading.wanted = at
	return nil
}

func (c *conn) SetWriteDeadline(at time.Time) error {
	c.writing.wanted = at
	return nil
}

func (c *conn) Read(buffer []byte) (int, error) {
	if c.reading.moved() {
		if err := c.Conn.SetReadDeadline(c.reading.set); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(buffer)
}

func (c *conn) Write(data []byte) (int, error) {
	if c.writing.moved() {
		if err := c.Conn.SetWriteDeadline(c.writing.set); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(data)
}

const (
	lingerLimit = 30 * time.Second
	lingerPause = time.Second
)

// Close drops the rest of a refused request first. Otherwise the kernel would reset the
// connection, and a client that is still sending would never read why it was refused.
func (c *conn) Close() error {
	if closer, ok := c.Conn.(interface{ CloseWrite() error }); ok && c.unread.Swap(false) && closer.CloseWrite() == nil {
		for end := time.Now().Add(lingerLimit); time.Now().Before(end) && c.Conn.SetReadDeadline(time.Now().Add(lingerPause)) == nil; {
			if dropped, _ := io.CopyN(io.Discard, c.Conn, 64<<10); dropped < 64<<10 {
				break
			}
		}
	}
	return c.Conn.Close()
}

// linger closes the connection after the reply, without losing that.
func linger(ctx *fasthttp.RequestCtx) {
	ctx.SetConnectionClose()
	if c, ok := ctx.Conn().(*conn); ok {
		c.unread.Store(true)
	}
}
