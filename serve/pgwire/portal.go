package pgwire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

type portalState uint8

const (
	unrun portalState = iota
	// queued is a write whose outcome is not known yet.
	queued
	// fetching has rows to send, or has sent them all.
	fetching
	spent
)

// portal is a statement with its parameters and, once it has run, the rest of its answer.
type portal struct {
	statement
	layout *layout
	zone   string
	params map[string]any
	// size is about the memory that the parameters take.
	size int

	state   portalState
	dropped bool
	reply   node.Reply
	// The rows that are left are in rest, or in file if the answer is too large for memory.
	rest []byte
	file *bufio.Reader
}

// portals holds a session's portals. The unnamed one has the name "".
type portals struct {
	byName map[string]*portal
	// spare is one that is no longer in use.
	spare *portal
}

const maxPortals = 100

// vacate returns a portal that may be filled in and stored under the name.
func (all *portals) vacate(name string) (*portal, error) {
	size := 0
	for _, open := range all.byName {
		size += open.size
	}
	switch {
	case name == "":
		all.drop("")
	case all.byName[name] != nil:
		return nil, fault.Bad("42P03", "portal %q already exists", fault.Excerpt(name))
	case len(all.byName) >= maxPortals || size > maxPreparedBytes:
		const message = "a transaction can have %d open portals, with %d MiB of parameters; close some"
		return nil, fault.Bad(fault.StateLimit, message, maxPortals, maxPreparedBytes>>20)
	}
	vacant := all.spare
	all.spare = nil
	if vacant == nil {
		vacant = &portal{params: map[string]any{}}
	}
	return vacant, nil
}

func (all *portals) drop(name string) {
	if old := all.byName[name]; old != nil {
		delete(all.byName, name)
		old.dropped = true
		old.release()
		if old.state != queued {
			all.spare = old
		}
	}
}

func (all *portals) dropAll() {
	for name := range all.byName {
		all.drop(name)
	}
}

func (p *portal) request(text []byte) node.Request {
	return node.Request{SQL: text, Params: p.params, Zone: p.zone, Format: p.layout.format}
}

// open takes over a reply from Node.Hold, whose bytes are messages.
func (p *portal) open(reply node.Reply) {
	p.state, p.reply, p.rest, p.file = fetching, reply, reply.Bytes, nil
	switch {
	case reply.Body == nil:
	case reply.Body.InMemory():
		p.rest = reply.Body.Bytes
	default:
		p.file = bufio.NewReaderSize(reply.Body.Reader(), bufferBytes)
	}
}

func (p *portal) release() {
	p.reply.Release()
	p.reply, p.rest, p.file = node.Reply{}, nil, nil
}

// tag returns the words that start the statement's command tag.
func (p *portal) tag() string {
	switch p.verb {
	case sqltext.Insert:
		return "INSERT 0"
	case sqltext.Update:
		return "UPDATE"
	case sqltext.Delete:
		return "DELETE"
	case sqltext.Truncate:
		return "TRUNCATE TABLE"
	case sqltext.Checkpoint:
		return "CHECKPOINT"
	case sqltext.Erase:
		return "VACUUM"
	case sqltext.Refresh:
		return "REFRESH MATERIALIZED VIEW"
	case sqltext.Create, sqltext.Alter, sqltext.Drop, sqltext.Source:
		object := p.Skip(p.Skip(1, "OR", "REPLACE"), "UNIQUE")
		if p.Is(object, "MATERIALIZED") {
			return strings.ToUpper(string(p.Token(0))) + " MATERIALIZED VIEW"
		}
		if p.verb != sqltext.Create || !p.Is(object, "TABLE") || p.Find(0, "AS") == p.Len() {
			return strings.ToUpper(string(p.Token(0)) + " " + string(p.Token(object)))
		}
	}
	return "SELECT"
}

// fetch sends up to limit rows, or all if that is 0. Like PostgreSQL, it does not look past the limit.
func (p *portal) fetch(w *wire, limit int64) error {
	var sent int64
	var err error
	if p.file == nil {
		sent, err = p.sendFromMemory(w, limit)
	} else {
		sent, err = p.sendFromFile(w, limit)
	}
	switch {
	case err != nil:
	case limit > 0 && sent == limit && !p.dropped:
		// The session's buffer is about to be used again.
		if p.reply.Body == nil && p.reply.Bytes != nil {
			p.rest, p.reply.Bytes = bytes.Clone(p.rest), nil
		}
		w.signal(portalSuspended)
		return nil
	case limit > 0 && sent == limit:
		w.signal(portalSuspended)
	case p.verb == sqltext.Explain:
		w.complete("EXPLAIN", uncounted)
	case p.show:
		w.complete("SHOW", uncounted)
	default:
		w.complete(p.tag(), sent)
	}
	p.release()
	return err
}

const headerBytes = 5

func messageSize(header []byte) int { return 1 + int(binary.BigEndian.Uint32(header[1:])) }

func (p *portal) sendFromMemory(w *wire, limit int64) (sent int64, err error) {
	end := 0
	for ; end < len(p.rest) && (limit == 0 || sent < limit); end += messageSize(p.rest[end:]) {
		if p.rest[end] == 'D' {
			sent++
		}
	}
	_, err = w.Write(p.rest[:end])
	p.rest = p.rest[end:]
	return sent, err
}

// sendFromFile ends the connection on an error, which may come in the middle of a message.
func (p *portal) sendFromFile(w *wire, limit int64) (sent int64, err error) {
	for limit == 0 || sent < limit {
		header, err := p.file.Peek(headerBytes)
		if err == io.EOF && len(header) == 0 {
			break
		} else if err != nil {
			return sent, fatal{err}
		}
		if header[0] == 'D' {
			sent++
		}
		for size := messageSize(header); size > 0; {
			piece, err := p.file.Peek(min(size, bufferBytes))
			if err == nil {
				_, err = w.Write(piece)
			}
			if err != nil {
				return sent, fatal{err}
			}
			taken, _ := p.file.Discard(len(piece))
			size -= taken
		}
	}
	return sent, nil
}
