package loadgen

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// answerTimeout is past the server's default query timeout, so that its own error arrives first.
const answerTimeout = time.Minute

var errStatus = errors.New("the server answered with an error")

// readBufferBytes takes a batch of rows in one read, in every protocol.
const readBufferBytes = 16 << 10

// An endpoint is a server and the way to talk to it.
type endpoint struct {
	addr  string
	token string
	// connect, if not nil, replaces a plain TCP connection.
	connect func(context.Context) (net.Conn, error)
	// readReply, if not nil, reads a protocol other than HTTP into an answer's body. A request's
	// body is then sent as it is, and its target only describes it.
	readReply func(*bufio.Reader, []byte) ([]byte, error)
}

// A conn is a persistent connection with one request in flight. It is used instead of
// a general client because it shares the processor with the server that it measures.
type conn struct {
	endpoint
	socket    net.Conn
	reader    *bufio.Reader
	wire      []byte
	request   request
	answer    answer
	renewalAt instant
}

// dial opens a connection that closes when ctx ends.
func dial(ctx context.Context, to endpoint) (c *conn, err error) {
	c = &conn{endpoint: to, request: request{raw: to.readReply != nil}}
	if to.connect != nil {
		c.socket, err = to.connect(ctx)
	} else {
		c.socket, err = new(net.Dialer).DialContext(ctx, "tcp", to.addr)
	}
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	c.reader = bufio.NewReaderSize(c.socket, readBufferBytes)
	return c, nil
}

// askEach sends one request of each probe on a connection of its own.
func askEach(ctx context.Context, to endpoint, probes ...probe) error {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	c, err := dial(ctx, to)
	for i := 0; err == nil && i < len(probes); i++ {
		_, err = c.ask(probes[i], now())
	}
	return err
}

// ask sends the probe's next request and has the probe check the answer.
// The caller has just read the clock, as sentAt.
func (c *conn) ask(p probe, sentAt instant) (answeredAt instant, err error) {
	c.request.target, c.request.body = c.request.target[:0], c.request.body[:0]
	p.next(&c.request)
	if err := c.exchange(sentAt); err != nil {
		return 0, fmt.Errorf("no answer from %s: %w\n  request: %s", c.addr, err, &c.request)
	}
	answeredAt = now()
	if c.answer.status != http.StatusOK && !expectsStatus(p, c.answer.status) {
		return 0, wrongAnswer(errStatus, &c.request, &c.answer)
	}
	if err := p.check(&c.answer, sentAt, answeredAt); err != nil {
		return 0, wrongAnswer(err, &c.request, &c.answer)
	}
	return answeredAt, nil
}

func (c *conn) exchange(sentAt instant) (err error) {
	// Moving the deadline resets two timers, so it is done once a second and not on every request.
	if sentAt >= c.renewalAt {
		if err := c.socket.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
			return err
		}
		c.renewalAt = sentAt.add(time.Second)
	}
	c.wire = c.request.appendWire(c.wire[:0], c.addr, c.token)
	if _, err := c.socket.Write(c.wire); err != nil {
		return err
	}
	if c.readReply == nil {
		return c.answer.read(c.reader)
	}
	c.answer.status, c.answer.commit = http.StatusOK, -1
	c.answer.body, err = c.readReply(c.reader, c.answer.body[:0])
	return err
}
