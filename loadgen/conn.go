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

// A conn is a keep-alive HTTP connection with one request in flight. It is used instead of
// a general client because it shares the processor with the server that it measures.
type conn struct {
	socket    net.Conn
	reader    *bufio.Reader
	host      string
	wire      []byte
	request   request
	answer    answer
	renewalAt instant
}

// dial opens a connection that closes when ctx ends.
func dial(ctx context.Context, host string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &conn{socket: socket, reader: bufio.NewReader(socket), host: host}, nil
}

// ask sends the probe's next request and has the probe check the answer.
// The caller has just read the clock, as sentAt.
func (c *conn) ask(p probe, sentAt instant) (answeredAt instant, err error) {
	c.request.target, c.request.body = c.request.target[:0], c.request.body[:0]
	p.next(&c.request)
	if err := c.exchange(sentAt); err != nil {
		return 0, fmt.Errorf("no answer from %s: %w\n  request: %s", c.host, err, &c.request)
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

func (c *conn) exchange(sentAt instant) error {
	// Moving the deadline resets two timers, so it is done once a second and not on every request.
	if sentAt >= c.renewalAt {
		if err := c.socket.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
			return err
		}
		c.renewalAt = sentAt.add(time.Second)
	}
	c.wire = c.request.appendWire(c.wire[:0], c.host)
	if _, err := c.socket.Write(c.wire); err != nil {
		return err
	}
	return c.answer.read(c.reader)
}
