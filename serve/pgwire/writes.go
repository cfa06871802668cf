package pgwire

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

// gap is the place in the output of a queued write's reply (P2).
type gap struct {
	at int
	// fill sends the reply, and releases it. It is nil for a write that has none of its own.
	fill func(node.Reply) error
}

func (c *session) checkWritable(action string, needed node.Role) error {
	if err := c.checkLeads(); err != nil {
		return err
	}
	if c.readOnly() {
		return fault.Bad(fault.StateReadOnly, "cannot execute %s in a read-only transaction", action)
	}
	return c.role.Require(needed, action)
}

// maxPendingMessages bounds a transaction's memory, in messages of the largest size.
const maxPendingMessages = 4

// keep adds a statement to the transaction.
func (c *session) keep(p *portal, text []byte) error {
	t := &c.transaction
	if t.bytes += len(text) + p.size; int64(t.bytes) > maxPendingMessages*c.server.config.MaxMessageBytes {
		return fault.Bad(fault.StateLimit, "the transaction's statements are more than %d times --max-body-mb; commit more often, or use COPY", maxPendingMessages)
	}
	request := c.requestFor(p, bytes.Clone(text))
	return t.writes.Add(&request)
}

// queueWrite puts a write off until its outcome is needed. By then it is known whether the write
// is alone in its transaction, and a batch of them runs in one go.
func (c *session) queueWrite(p *portal, limit int64) error {
	_, at := p.Verb()
	if err := c.checkWritable(strings.ToUpper(string(p.Token(at))), node.Writer); err != nil {
		return err
	}
	texts := [][]byte{p.Text()}
	if p.verb == sqltext.Truncate {
		texts = truncations(p.Statement)
	}
	t := &c.transaction
	for _, text := range texts {
		if err := c.keep(p, text); err != nil {
			return err
		}
		t.gaps = append(t.gaps, gap{at: len(c.out)})
	}
	p.state = queued
	t.gaps[len(t.gaps)-1].fill = func(reply node.Reply) error {
		switch p.state = spent; {
		case reply.Returned:
			p.open(reply)
			return c.fetch(p, limit)
		case p.verb == sqltext.Truncate:
			c.complete("TRUNCATE TABLE", uncounted)
		default:
			c.complete(p.tag(), reply.Written.Rows)
		}
		return nil
	}
	return nil
}

// truncations gives a statement for each table. There are no sequences or foreign keys for the options to act on.
func truncations(s sqltext.Statement) (texts [][]byte) {
	end := s.Len()
	if s.IsAny(end-1, "CASCADE", "RESTRICT") && end > 2 {
		end--
	}
	if s.Is(end-1, "IDENTITY") && s.IsAny(end-2, "RESTART", "CONTINUE") {
		end -= 2
	}
	for _, name := range s.Slice(0, end).From(s.Skip(1, "TABLE")).Split(",") {
		texts = append(texts, append([]byte("TRUNCATE "), name.From(name.Skip(0, "ONLY")).Text()...))
	}
	if texts == nil {
		return [][]byte{s.Text()}
	}
	return texts
}

// errAtCommit marks the failure of a commit whose statements had all been answered.
type errAtCommit struct{ error }

func (e errAtCommit) Unwrap() error { return e.error }

// settle runs the queued writes and fills their gaps. After a failure it drops the output that
// follows the write at fault, as if those messages had been skipped.
func (c *session) settle(commit bool) error {
	t := &c.transaction
	if len(t.gaps) == 0 && (!commit || t.writes.Len() == 0) {
		return nil
	}
	ctx, done := c.waiting()
	defer done()
	settled, err := c.engine.Settle(ctx, &t.writes, commit)
	gaps := t.gaps
	if t.gaps, c.written = nil, max(c.written, settled.Commit); len(gaps) == 0 {
		if err != nil {
			return errAtCommit{err}
		}
		return nil
	}
	base := gaps[0].at
	held := bytes.Clone(c.out[base:])
	c.out, gaps = c.out[:base], append(gaps, gap{at: len(c.out)})
	for i, reply := range settled.Replies {
		if gaps[i].fill != nil {
			if failure := gaps[i].fill(reply); failure != nil {
				err = errors.Join(failure, err)
			}
		}
		c.out = append(c.out, held[gaps[i].at-base:gaps[i+1].at-base]...)
	}
	return err
}

// maxHeldBytes bounds the output that waits behind a gap.
const maxHeldBytes = 4 << 20

// relieve sends the output that has gathered in a long batch.
func (c *session) relieve() error {
	if len(c.transaction.gaps) > 0 && len(c.out) < maxHeldBytes {
		return nil
	}
	err := c.settle(false)
	c.flush()
	return err
}

// readOwnWrites answers a query that must see what the transaction has written.
func (c *session) readOwnWrites(ctx context.Context, p *portal) (node.Reply, error) {
	if err := c.keep(p, p.Text()); err != nil {
		return node.Reply{}, err
	}
	settled, err := c.engine.Settle(ctx, &c.transaction.writes, false)
	if err != nil {
		return node.Reply{}, err
	}
	return settled.Replies[0], nil
}
