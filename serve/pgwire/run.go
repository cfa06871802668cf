package pgwire

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
	"tarn/sqlexec"
)

// maxKeptTokens keeps the memory of one huge statement from staying with the connection.
const maxKeptTokens = 4096

func (c *session) simpleQuery(body []byte) error {
	text, ended := bytes.CutSuffix(body, []byte{0})
	if !ended {
		return fault.Bad(stateProtocol, "the Query message is malformed")
	}
	c.prepared.dropStatement("")
	c.prepared.dropPortal("")
	script, err := sqltext.Lex(c.tokens, text)
	if err != nil {
		return err
	}
	if cap(script.Tokens) <= maxKeptTokens {
		c.tokens = script.Tokens
	}
	empty := true
	for start := 0; start < script.Len(); {
		end := script.Find(start, ";")
		if end > start {
			// A COPY reads further messages into the buffer that holds this one.
			if script.Is(start, "COPY") {
				script = script.Clone()
			}
			if err := c.runSimple(script.Slice(start, end)); err != nil {
				return err
			}
			empty = false
		}
		start = end + 1
	}
	if empty {
		c.signal(emptyQuery)
	}
	return nil
}

func (c *session) runSimple(source sqltext.Statement) error {
	if err := c.checkNotFailed(source); err != nil {
		return err
	}
	if commandOf(source) == nil {
		if err := c.confirm(); err != nil {
			return err
		}
	}
	s, err := c.translate(source)
	if err != nil {
		return err
	}
	p := &c.simple
	if s.verb.ChangesRows() {
		p = new(portal)
	}
	*p = portal{statement: s, layout: c.settings.simple, zone: c.settings.zone}
	return c.run(p, 0)
}

// run answers an Execute, or one statement of a simple query.
func (c *session) run(p *portal, limit int64) error {
	if p.state == unrun && p.verb.ChangesRows() {
		return c.queueWrite(p, limit)
	}
	// COMMIT runs the queued writes itself, so that they run only once.
	if p.verb != sqltext.Commit {
		if err := c.settle(false); err != nil {
			return err
		}
	}
	switch {
	case p.Len() == 0:
		c.signal(emptyQuery)
		return nil
	case p.state == fetching:
		return c.fetch(p, limit)
	case p.state != unrun:
		return fault.Bad("55000", "the portal has been run already; bind it again")
	}
	p.state = spent
	if command := commandOf(p.Statement); command != nil {
		return command(c, p.Statement)
	} else if p.verb != sqltext.Query && p.verb != sqltext.Explain {
		return c.define(p)
	}
	reply, err := c.read(p)
	if err != nil {
		return err
	}
	p.open(reply)
	return c.fetch(p, limit)
}

func (c *session) requestFor(p *portal, text []byte) node.Request {
	return node.Request{
		SQL: text, Settings: sqlexec.Settings{Params: p.params, Zone: p.zone},
		Format: p.layout.format, Stale: c.settings.stale, After: c.written, Role: c.role,
	}
}

func (c *session) read(p *portal) (node.Reply, error) {
	if err := c.confirm(); err != nil {
		return node.Reply{}, err
	}
	c.request = c.requestFor(p, p.Text())
	c.request.ReadOnly = true
	pending := &c.transaction.writes
	if pending.Len() == 0 {
		if reply, ready := c.engine.Ready(c.found[:0], &c.request); ready {
			if p.lookedUp = reply.Outcome == node.Lookup; reply.Bytes != nil && cap(reply.Bytes) <= flushBytes {
				c.found = reply.Bytes
			}
			return reply, nil
		}
	}
	ctx, done := c.waiting()
	defer done()
	if pending.Len() > 0 && p.verb == sqltext.Query {
		if sees, err := c.engine.SeesWrites(ctx, pending, p.Statement); err != nil {
			return node.Reply{}, err
		} else if sees {
			return c.readOwnWrites(ctx, p)
		}
	}
	return c.engine.Run(ctx, nil, &c.request)
}

// define runs a statement that changes the schema. That cannot be undone, so it is refused in a
// transaction block, and commits what an implicit transaction has written before it.
func (c *session) define(p *portal) error {
	name := strings.ToUpper(string(p.Token(0)))
	if p.verb == sqltext.Other {
		return fault.Unsupported("%s is not supported: SQL reads and changes tarn's tables and views, and cannot reach files, extensions or settings", name)
	}
	if err := c.checkWritable(name, node.Admin); err != nil {
		return err
	}
	if c.transaction.status != idle {
		return fault.Bad(stateInTransaction, "%s cannot run inside a transaction block, because tarn could not roll it back; turn autocommit on for it", name)
	}
	if err := c.commitWrites(); err != nil {
		return err
	}
	ctx, done := c.waiting()
	defer done()
	var written sqlexec.Written
	var err error
	if table, key := addedKey(p.Statement); key != nil {
		written, err = c.engine.AddKey(ctx, c.role, table, key)
	} else {
		request := c.requestFor(p, c.oneByOne(p.Statement))
		var reply node.Reply
		if reply, err = c.engine.Run(ctx, nil, &request); err == nil {
			written = *reply.Written
		}
	}
	if err != nil {
		return err
	}
	c.written = max(c.written, written.Commit)
	switch object := p.Skip(1, "OR", "REPLACE"); {
	case p.verb == sqltext.Checkpoint:
		c.complete("CHECKPOINT", uncounted)
	case p.verb == sqltext.Create && p.Is(object, "TABLE") && p.Find(0, "AS") < p.Len():
		c.complete("SELECT", written.Rows)
	default:
		c.complete(name+" "+strings.ToUpper(string(p.Token(object))), uncounted)
	}
	return nil
}

// oneByOne turns DROP TABLE a, b into a statement for each name. One that must fail goes first,
// so that nothing is dropped then.
func (c *session) oneByOne(s sqltext.Statement) []byte {
	if !s.Is(0, "DROP") || s.Find(0, ",") == s.Len() {
		return s.Text()
	}
	first, catalog := s.Skip(2, "IF", "EXISTS"), c.engine.Store.Head().Catalog
	var script []byte
	for _, name := range s.From(first).Split(",") {
		drop := fmt.Appendf(nil, "%s %s;", s.Slice(0, first), name)
		if path, _ := name.Name(0); len(path) > 0 && (s.Is(1, "TABLE") && catalog.Table(path[len(path)-1]) != nil || s.Is(1, "VIEW") && catalog.View(path[len(path)-1]) != nil) {
			script = append(script, drop...)
		} else {
			script = slices.Concat(drop, script)
		}
	}
	return script
}

// addedKey reads ALTER TABLE name ADD [CONSTRAINT name] PRIMARY KEY (columns).
func addedKey(s sqltext.Statement) (table string, key []string) {
	at := 4
	if s.Is(at, "CONSTRAINT") {
		at += 2
	}
	if !s.Is(0, "ALTER", "TABLE") || !s.Is(3, "ADD") || !s.Is(at, "PRIMARY", "KEY", "(") {
		return "", nil
	}
	if key, next := namesIn(s, at+2); next == s.Len() {
		return s.Unquoted(2), key
	}
	return "", nil
}

// namesIn reads a list of names in brackets. It gives none, and stays at open, if that is not there.
func namesIn(s sqltext.Statement, open int) (names []string, next int) {
	for at := open + 1; s.Is(open, "(") && (s.Kind(at) == sqltext.Word || s.Kind(at) == sqltext.QuotedName); at += 2 {
		if names = append(names, s.Unquoted(at)); s.Is(at+1, ")") {
			return names, at + 2
		} else if !s.Is(at+1, ",") {
			break
		}
	}
	return nil, open
}
