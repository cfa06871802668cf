package flight

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/node"
)

// batch gathers the statements of a call, once for each row of parameters, into one commit (F3).
type batch struct {
	call  *call
	steps *node.Transaction
	// rows counts those written so far, and last is the reply of the newest statement that has run.
	rows int64
	last node.Reply
}

func (c *call) newBatch() *batch {
	return &batch{call: c, steps: c.node.NewTransaction(c.server.config.MaxBodyBytes, c.server.config.Forward)}
}

func (b *batch) close() {
	b.steps.Truncate(0)
	b.last.Release()
}

var errMarkedStatement = fault.Bad(fault.StateBadParameter,
	"only an ingest takes tarn-seq and tarn-prev-seq, and a statement would run again at a retry; send the rows as an ingest, or leave those out")

func (b *batch) add(s *script, values params) error {
	if b.call.terms["seq"] != "" || b.call.terms["prev_seq"] != "" {
		return errMarkedStatement
	}
	for _, statement := range s.statements {
		if b.steps.IsCrowded() {
			if err := b.run(false); err != nil {
				return err
			}
		}
		if err := b.steps.Add(&b.call.caller, b.call.request(statement.Text(), values)); err != nil {
			return err
		}
	}
	return nil
}

// addAll is for a script without parameters too.
func (b *batch) addAll(s *script, rows []params) error {
	if len(rows) == 0 && len(s.names) > 0 {
		return errUnbound
	} else if len(rows) == 0 {
		return b.add(s, nil)
	}
	for _, values := range rows {
		if err := b.add(s, values); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) run(commit bool) error {
	replies, err := b.steps.Run(&b.call.caller, commit)
	for _, reply := range replies {
		b.last.Release()
		b.last, b.rows = reply, b.rows+reply.Rows
	}
	return err
}

// commit returns the newest commit if there is nothing to write.
func (b *batch) commit() (commit schema.Commit, err error) {
	caller := &b.call.caller
	if caller.After = 0; b.steps.Len() > 0 {
		err = b.run(true)
	}
	if commit = cmp.Or(caller.After, b.call.node.Commit()); err == nil {
		b.call.tell("tarn-commit", numberText(commit))
	}
	return commit, err
}

// update runs a statement once for each row of the stream, and returns how many rows that wrote.
func (c *call) update(h *handle, in *receiver) (rows int64, err error) {
	s, err := readScript(h.SQL)
	if err != nil {
		return 0, err
	}
	b := c.newBatch()
	defer b.close()
	var bound *script
	given, err := eachBinding(s, in, func(sql string, values params) (err error) {
		if bound == nil {
			if bound, err = readScript(sql); err != nil {
				return err
			}
		}
		if !bound.writes() {
			return c.discard(bound, []params{values})
		}
		return b.add(bound, values)
	})
	if err == nil && !given {
		if s, err = h.script(); err == nil && s.writes() {
			err = b.addAll(s, h.Rows)
		} else if err == nil {
			err = c.discard(s, h.Rows)
		}
	}
	if err == nil {
		_, err = b.commit()
	}
	return b.rows, err
}

// discard runs a query that was sent as an update, for its errors.
func (c *call) discard(s *script, rows []params) error {
	reply, err := c.query(s, rows)
	reply.Release()
	return err
}

// maxTicketBytes keeps a FlightInfo well under what clients take.
const maxTicketBytes = 1 << 20

// writeAsQuery commits, and puts the result into the ticket, so that fetching it runs nothing (F2).
func (c *call) writeAsQuery(s *script, rows []params) (*pb.FlightInfo, error) {
	if last := s.statements[len(s.statements)-1]; len(rows) > 1 && last.Find(0, "RETURNING") < last.Len() {
		return nil, fault.Unsupported("RETURNING takes one row of parameters, and %d are given; put the rows into one statement", len(rows))
	}
	b := c.newBatch()
	defer b.close()
	if err := b.addAll(s, rows); err != nil {
		return nil, err
	}
	commit, err := b.commit()
	if err != nil {
		return nil, err
	}
	info, err := c.infoOfWrite(b, commit)
	if err != nil {
		return nil, fmt.Errorf("the write is commit %d, but its result could not be read: %w", commit, err)
	}
	return info, nil
}

func (c *call) infoOfWrite(b *batch, commit schema.Commit) (_ *pb.FlightInfo, err error) {
	result, ticket, total := b.last, handle{Commit: commit}, int64(-1)
	if !result.Returned {
		// Drivers give the total as the count of changed rows.
		if result, err = countOf(b.rows, commit); err != nil {
			return nil, err
		}
		total = b.rows
	}
	if result.Body != nil && result.Body.Size > min(maxTicketBytes, c.server.config.MaxBodyBytes/2) {
		ticket.Held, b.last = c.server.held.add(c.caller.Principal, c.node.Hold(result)), node.Reply{}
	} else if ticket.Result, err = io.ReadAll(result.Reader()); err != nil {
		return nil, err
	}
	// Without a schema here, ADBC shows the stream's, which has the commit.
	info := infoOf(ticket.ticket(), nil)
	info.TotalRecords = total
	return info, nil
}

var countColumns = []schema.Field{{Name: "rows", Type: schema.Type{Kind: schema.BigInt}}, {Name: "commit", Type: schema.Type{Kind: schema.BigInt}}}

// countOf is the result of a write without RETURNING.
func countOf(rows int64, commit schema.Commit) (node.Reply, error) {
	var answer bytes.Buffer
	out, err := format.Flight.Open(&answer, countColumns)
	if err == nil {
		err = errors.Join(out.Write(row.AppendInt(row.AppendInt(nil, rows), int64(commit))), out.Close())
	}
	return node.Reply{Bytes: answer.Bytes()}, err
}

func (c *call) sendWritten(stream grpc.ServerStream, ticket *handle) error {
	result := node.Reply{Bytes: ticket.Result}
	if ticket.Held != "" {
		held := c.server.held.use(ticket.Held, c.caller.Principal)
		if held == nil {
			const message = "the write is commit %d, but the rows that it returned are not held here: they are kept for a short time, on one node, for one token"
			return fault.New(fault.NotFound, fault.StateUndefinedObject, message, ticket.Commit)
		}
		defer held.release()
		result = held.reply
	} else if !isSound(ticket.Result) {
		return errBadHandle
	}
	result.Commit = ticket.Commit
	return c.send(stream, &result)
}

// isSound checks an answer that has been in a client's hands.
func isSound(answer []byte) bool {
	rest := answer
	for messages := (arrowmeta.Stream{Input: bytes.NewReader(answer)}); bytes.HasPrefix(rest, []byte("\xff\xff\xff\xff")); {
		header, body, err := messages.Next()
		if errors.Is(err, io.EOF) && len(rest) < len(answer) {
			_, err = (&answerReader{rest: answer}).schema()
			return err == nil
		} else if err != nil {
			return false
		} else if claimed, err := bodyLength(header); err != nil || claimed != int64(len(body)) {
			return false
		}
		rest = rest[prefixBytes+len(header)+len(body):]
	}
	return false
}
