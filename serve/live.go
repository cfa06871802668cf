package serve

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/node"
	"tarn/internal/node/access"
)

const (
	defaultMinInterval = 100 * time.Millisecond
	// heartbeatEvery keeps proxies from closing a quiet stream, and finds a client that has gone.
	heartbeatEvery = 10 * time.Second
)

func serveLive(x *exchange) error {
	if !x.ctx.IsGet() {
		return wrongMethod("GET")
	}
	request, minInterval := &x.sqlRequest, defaultMinInterval
	if err := readSQL(x, request, &minInterval); err != nil {
		return err
	}
	if request.Format != format.JSON && request.Format.Name != "typed" {
		return fault.Bad(fault.StateBadParameter, "parameter format: an event is one line, so it is json or typed")
	}
	subscription, first, err := x.node.Subscribe(&x.caller, request, minInterval)
	if err != nil {
		return err
	}
	events := &eventStream{server: x.server, principal: x.caller.Principal, subscription: subscription, typed: request.Format != format.JSON}
	events.queue(first)
	x.response.setCommit(first.Commit)
	x.ctx.SetContentType("text/event-stream")
	x.ctx.Response.Header.Set("Cache-Control", "no-store")
	x.ctx.Response.Header.Set("X-Accel-Buffering", "no")
	x.response.stream(events, -1)
	return nil
}

var errTokenReplaced = fault.New(fault.Unauthenticated, fault.StateNoToken, "the token of this stream has been replaced; connect again with the new one")

// eventStream asks for the next answer only once the last has been sent.
type eventStream struct {
	server       *Server
	principal    access.Principal
	subscription *node.Subscription
	reply        node.Reply
	unsent       io.Reader
	failed       bool
	// typed adds the fields that say how an answer came about. EventSource passes over them.
	typed bool
}

func (s *eventStream) queue(reply node.Reply) {
	reply = s.server.node.Load().Hold(reply)
	var body io.Reader = bytes.NewReader(reply.Bytes)
	if reply.Body != nil {
		body = reply.Body.Reader()
	}
	head := fmt.Sprintf("id: %d\n", reply.Commit)
	if s.typed {
		head += fmt.Sprintf("cache: %s\nage_ms: %d\ntook_us: %d\n", reply.Outcome, ageMs(&reply), reply.Took.Microseconds())
	}
	s.reply, s.unsent = reply, io.MultiReader(strings.NewReader(head+"data: "), body, strings.NewReader("\n\n"))
}

func (s *eventStream) Read(buffer []byte) (int, error) {
	for {
		switch n, err := io.ReadFull(s.unsent, buffer); {
		case n > 0:
			return n, nil
		case err != io.EOF, s.failed:
			return 0, err
		}
		s.reply.Release()
		s.reply = node.Reply{}
		reply, changed, err := s.subscription.Next(s.server.life, heartbeatEvery)
		if renewed := s.server.guard.Load().keyring.Renew(s.principal); !renewed.Has(access.Reader) {
			changed, err = false, errTokenReplaced
		}
		switch s.reply = reply; {
		case changed:
			s.queue(reply)
		case s.server.life.Err() != nil:
			return 0, io.EOF
		case err != nil:
			s.failed, s.unsent = true, strings.NewReader("event: error\ndata: "+string(errorBody(err))+"\n\n")
		default:
			s.unsent = strings.NewReader(": heartbeat\n\n")
		}
	}
}

func (s *eventStream) Close() error {
	s.reply.Release()
	s.reply = node.Reply{}
	s.subscription.Close()
	return nil
}
