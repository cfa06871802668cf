package pgwire

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

// maxKeptTokens keeps the memory of one huge statement from staying with the connection.
const maxKeptTokens = 4096

func (c *session) simpleQuery(body []byte) error {
	text, ended := bytes.CutSuffix(body, []byte{0})
	if !ended {
		return fault.Bad(stateProtocol, "the Query message is malformed")
	}
	c.prepared.drop("")
	c.portals.drop("")
	c.activity.noteQuery(text)
	script, err := sqltext.Lex(c.tokens, text)
	if err != nil {
		return err
	}
	if cap(script.Tokens) <= maxKeptTokens {
		c.tokens = script.Tokens
	}
	if err := c.checkSyntax(script); err != nil {
		return err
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

// checkSyntax parses what follows a script's first statement that commits. A fault before that undoes all anyway.
func (c *session) checkSyntax(script sqltext.Statement) error {
	if script.Find(0, ";") >= script.Len()-1 {
		return nil
	}
	commits := false
	for _, source := range script.Split(";") {
		verb, _ := source.Verb()
		if commits && commandOf(source) == nil {
			// What it names may be made by the statements before it, so other faults have to wait.
			s, err := c.translateNow(source)
			if err == nil {
				err = c.client.node.CheckSyntax(c.client.caller(), s.Statement)
			}
			if _, state := fault.Classify(err); state == fault.StateSyntax && !s.fleeting {
				return err
			}
		}
		commits = commits || verb == sqltext.Commit || verb == sqltext.Source || verb.Defines()
	}
	return nil
}

func (c *session) translateNow(source sqltext.Statement) (s statement, err error) {
	var catalog *schema.Catalog
	if commandOf(source) == nil {
		if catalog, err = c.client.catalog(); err != nil {
			return s, err
		}
	}
	return c.translator.translate(source, catalog, c.settings.current.mode())
}

func (c *session) runSimple(source sqltext.Statement) error {
	if err := c.transaction.status.checkNotFailed(source); err != nil {
		return err
	}
	s, err := c.translateNow(source)
	if err != nil {
		return err
	}
	p := &c.simple
	if c.isQueued(&s) {
		p = new(portal)
	}
	*p = portal{statement: s, layout: c.settings.current.simple, zone: c.settings.current.zone}
	return c.run(p, 0)
}

func (c *session) execute(body []byte) error {
	var message pgproto3.Execute
	if message.Decode(body) != nil {
		return fault.Bad(stateProtocol, "the Execute message is malformed")
	}
	p, err := c.prepared.portalNamed(message.Portal)
	if err != nil {
		return err
	}
	c.activity.noteQuery(p.written)
	return c.run(p, int64(max(int32(message.MaxRows), 0)))
}

// run answers an Execute, or one statement of a simple query.
func (c *session) run(p *portal, limit int64) error {
	if p.state == unrun && c.isQueued(&p.statement) {
		return c.writes.add(p, limit)
	}
	// COMMIT runs the queued writes itself, so that they run only once.
	if p.verb != sqltext.Commit {
		if err := c.writes.run(false); err != nil {
			return err
		}
	}
	switch {
	case p.Len() == 0:
		c.signal(emptyQuery)
		return nil
	case p.state == fetching:
		return p.fetch(&c.wire, limit)
	case p.state != unrun:
		return fault.Bad("55000", "the portal has been run already; bind it again")
	}
	p.state = spent
	if command := commandOf(p.Statement); command != nil {
		tag, err := command(c, p)
		if err == nil && tag != "" {
			c.complete(tag, uncounted)
		}
		return err
	}
	switch {
	case p.verb != sqltext.Query && p.verb != sqltext.Explain:
		return c.runAlone(p)
	case p.declares != nil:
		return c.declare(p)
	case p.acts:
		return c.act(p)
	}
	reply, err := c.read(p)
	if err != nil {
		return err
	}
	p.open(c.client.node.Hold(reply))
	return p.fetch(&c.wire, limit)
}

func (c *session) read(p *portal) (node.Reply, error) {
	if c.client.steps.Len() > 0 && p.verb == sqltext.Query {
		if affected, err := c.client.steps.Affects(c.client.caller(), p.Statement); err != nil {
			return node.Reply{}, err
		} else if affected {
			return c.writes.readOwnWrites(p)
		}
	}
	c.request = p.request(p.Text())
	c.request.ReadOnly = true
	reply, err := c.client.node.SQL(c.client.caller(), c.found[:0], &c.request)
	if len(reply.Bytes) >= node.CountedBytes {
		// The portal keeps this memory.
		c.found = nil
	} else if reply.Bytes != nil && cap(reply.Bytes) <= flushBytes {
		c.found = reply.Bytes
	}
	return reply, err
}
