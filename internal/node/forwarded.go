package node

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node/access"
	"tarn/sqlexec/write"
)

// Committing is the action of a transaction that a follower has passed on. Each of its statements needs its own rights too.
var Committing = Action{"a transaction", access.Writer}

// CommitForwarded commits a transaction or an ingest that a follower has passed on. The reply tells of its failure too.
// maxMessageBytes is as for NewTransaction, and maxLoadBytes bounds an ingest.
func (n *Node) CommitForwarded(caller *Caller, body io.Reader, maxMessageBytes, maxLoadBytes int64) (Reply, error) {
	if err := n.Admit(caller, Committing); err != nil {
		return Reply{}, err
	}
	buffered := bufio.NewReaderSize(body, heldStreamBytes)
	if start, err := buffered.Peek(len(ingestStart)); string(start) == ingestStart {
		return n.ingestForwarded(caller, buffered, maxLoadBytes)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return Reply{}, err
	}
	t, in := n.NewTransaction(maxMessageBytes, nil), lineReader{Scanner: bufio.NewScanner(buffered)}
	defer t.Truncate(0)
	// An escape in JSON takes up to six bytes, and a row is in Base64.
	in.Buffer(nil, int(6*maxMessageBytes)+2*schema.MaxRowBytes)
	if err := t.decode(caller, &in); err != nil {
		return Reply{}, err
	}
	ctx, done := caller.context()
	defer done()
	leave, err := t.admitLoads(ctx)
	if err != nil {
		return Reply{}, err
	}
	defer leave()
	t.steps.Failed = -1
	replies, written, err := n.writer.run(ctx, t.commitHere, &t.steps, write.Commit, t.formats[t.steps.Reported:])
	return t.replyToFollower(replies, written, withCause(ctx, err))
}

func (t *Transaction) replyToFollower(replies []Reply, written write.Written, failure error) (_ Reply, err error) {
	body := t.node.writer.bodies.NewHeldBuilder()
	defer body.Discard()
	out, end := json.NewEncoder(body), forwardOutcome{Commit: written.Commit, Rows: written.Rows}
	for i, reply := range replies {
		if reply.Body != nil && err == nil {
			_, err = io.Copy(body, reply.Body.Reader())
		}
		reply.Release()
		err = errors.Join(err, out.Encode(line{Outcome: &t.steps.Steps[t.steps.Reported+i].Outcome}))
	}
	if end.fail(failure); failure != nil {
		end.Failed = t.steps.Failed
	}
	if err = errors.Join(err, out.Encode(line{End: &end})); err != nil {
		return Reply{}, fault.New(fault.Unavailable, fault.StateInDoubt, "the transaction may have been stored, but its reply was not: %w", err)
	}
	return Reply{Body: body.Finish(), Commit: written.Commit}, nil
}

// lineReader has read one line ahead.
type lineReader struct {
	*bufio.Scanner
	next line
}

func (r *lineReader) advance() error {
	if r.next = (line{}); !r.Scan() {
		if kind, _ := fault.Classify(r.Err()); kind != fault.Internal {
			return r.Err()
		}
		return errMalformed
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Bytes()))
	if decoder.UseNumber(); decoder.Decode(&r.next) != nil {
		return errMalformed
	}
	return nil
}

func (t *Transaction) decode(caller *Caller, in *lineReader) error {
	err := in.advance()
	for err == nil && in.next.End == nil {
		head, index := in.next, t.Len()
		if err = in.advance(); err != nil {
			return err
		} else if head.Table != "" {
			err = t.decodeLoad(caller, head, in)
		} else {
			err = t.decodeStatement(caller, head)
		}
		if err == nil && (t.Len() == index || head.Outcome != nil && t.steps.Reported < index) {
			err = errMalformed
		} else if err == nil && head.Outcome != nil {
			t.steps.Steps[index].Outcome, t.steps.Steps[index].Basis, t.steps.Reported = *head.Outcome, head.Basis, index+1
		}
	}
	if err == nil && t.Len() == 0 {
		return errMalformed
	}
	return err
}

func (t *Transaction) decodeStatement(caller *Caller, head line) error {
	statement, err := sqltext.Lex(nil, []byte(head.SQL))
	if err != nil || statement.Len() == 0 || statement.Find(0, ";") < statement.Len() {
		return errMalformed
	}
	if verb, _ := statement.Verb(); verb == sqltext.Query && !t.steps.Defines() {
		// This only lets Add find a plan. The run says what is wrong with the query.
		_, _ = t.node.queries.shapeOf(context.Background(), statement)
	}
	return t.Add(caller, Request{SQL: []byte(head.SQL), Params: head.Params, Zone: head.Zone, Format: lineFormat})
}

func (t *Transaction) decodeLoad(caller *Caller, head line, in *lineReader) error {
	isBroken := func(column schema.Field) bool { return !column.Type.IsWhole() }
	if slices.ContainsFunc(head.Columns, isBroken) {
		return errMalformed
	} else if _, err := schema.NewTable(head.Table, head.Columns, nil); err != nil {
		return err
	}
	_, err := t.AddLoad(caller, head.Table, head.Columns, head.Zone, func(put func([]byte) error) (err error) {
		for err == nil && in.next.Row != nil {
			if !row.IsSound(head.Columns, in.next.Row) {
				return errMalformed
			} else if err = put(in.next.Row); err == nil {
				err = in.advance()
			}
		}
		return err
	})
	return err
}
