//go:build !race

package socket

import (
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	// smallBytes is what a system call copies in a few microseconds, which need not involve the scheduler.
	smallBytes = 32 << 10
	// pollFor is a little more than a client on this machine takes to wake and ask again.
	pollFor = 100 * time.Microsecond
	// soleReplies is how many replies in a row a connection must have had, with none to another, to be polled.
	soleReplies = 8
	// soleFor is how long it must have been alone, too. While a thread polls, no other may be watching the
	// sockets, so one of several busy clients would keep itself the only one until Go's monitor looks, after 10 ms.
	soleFor = 20 * time.Millisecond
	// sleepEvery bounds the wait of a client that joins in.
	sleepEvery = time.Millisecond
	// maxRest bounds the replies for which a connection is not polled after a poll in vain.
	maxRest = 4096
)

// lastServed is the connection that was last written to.
var lastServed atomic.Pointer[conn]

type conn struct {
	*net.TCPConn
	raw syscall.RawConn
	// The closures are made once, and work on the call under way.
	readStep, writeStep func(fd uintptr) bool
	reading, writing    call

	// streak counts the replies since another connection had one. It starts below 0 after a poll in vain.
	streak atomic.Int64
	rest   int64
	// shared counts the replies that have followed another connection's. When poll first saw it at sharedSeen, it
	// was soleSince.
	shared             atomic.Int64
	sharedSeen         int64
	soleSince, sleptAt time.Time
}

type call struct {
	buffer []byte
	count  uintptr
	errno  syscall.Errno
}

// run reports whether the call has an outcome.
func (c *call) run(trap, fd uintptr) bool {
	c.count, _, c.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&c.buffer[0])), uintptr(len(c.buffer)))
	return c.errno != syscall.EAGAIN
}

// Wrap returns a connection that one goroutine at a time may read, and one write.
func Wrap(plain net.Conn) net.Conn {
	tcp, isTCP := plain.(*net.TCPConn)
	if !isTCP {
		return plain
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return plain
	}
	c := &conn{TCPConn: tcp, raw: raw}
	c.readStep = func(fd uintptr) bool { return c.reading.run(syscall.SYS_READ, fd) || c.poll(fd) }
	c.writeStep = func(fd uintptr) bool { return c.writing.run(syscall.SYS_WRITE, fd) }
	return c
}

// poll waits for the next request without sleeping, if this is the only busy client and it has been
// quick so far. Waking a thread would take as long as all the rest of its request.
func (c *conn) poll(fd uintptr) (arrived bool) {
	if c.streak.Load() < soleReplies || runtime.GOMAXPROCS(0) == 1 {
		return false
	}
	start := time.Now()
	if shared := c.shared.Load(); shared != c.sharedSeen {
		c.sharedSeen, c.soleSince = shared, start
	}
	if start.Sub(c.soleSince) < soleFor || start.Sub(c.sleptAt) > sleepEvery {
		c.sleptAt = start
		return false
	}
	for time.Since(start) < pollFor && lastServed.Load() == c {
		_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0)
		if c.reading.run(syscall.SYS_READ, fd) {
			c.rest = 0
			return true
		}
	}
	c.streak.Store(soleReplies - 1 - c.rest)
	c.rest = min(2*c.rest+1, maxRest)
	return false
}

func (c *conn) Read(buffer []byte) (int, error) {
	if len(buffer) == 0 || len(buffer) > smallBytes {
		return c.TCPConn.Read(buffer)
	}
	c.reading.buffer = buffer
	err := c.raw.Read(c.readStep)
	switch c.reading.buffer = nil; {
	case err != nil:
		return 0, err
	case c.reading.errno == syscall.EINTR:
		return c.Read(buffer)
	case c.reading.errno != 0:
		return 0, c.failure("read", c.reading.errno)
	case c.reading.count == 0:
		return 0, io.EOF
	}
	return int(c.reading.count), nil
}

func (c *conn) Write(data []byte) (written int, err error) {
	if lastServed.Load() == c {
		c.streak.Add(1)
	} else {
		lastServed.Store(c)
		c.streak.Store(0)
		c.shared.Add(1)
	}
	if len(data) > 0 && len(data) <= smallBytes {
		c.writing.buffer = data
		err = c.raw.Write(c.writeStep)
		switch c.writing.buffer = nil; {
		case err != nil:
			return 0, err
		case c.writing.errno == 0:
			written = int(c.writing.count)
		case c.writing.errno != syscall.EINTR:
			return 0, c.failure("write", c.writing.errno)
		}
		if written == len(data) {
			return written, nil
		}
	}
	more, err := c.TCPConn.Write(data[written:])
	return written + more, err
}

func (c *conn) failure(operation string, errno syscall.Errno) error {
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: errno}
}
