package node

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/node/access"
	"tarn/sqlexec/write"
)

// Forwarder has the leader call CommitForwarded with a body, and with a principal's rights, and returns the reply.
// It fails with ErrNotTaken if it is certain that the leader has done nothing.
type Forwarder func(ctx context.Context, leader *NotLeader, as access.Principal, body io.Reader) (io.ReadCloser, error)

// ErrNotTaken is for a Forwarder.
var ErrNotTaken = errors.New("the request was not taken")

// ForwardPatience outlasts a change of leader, and ForwardPause comes between the tries.
const (
	ForwardPatience = 5 * time.Second
	ForwardPause    = 50 * time.Millisecond
)

// line is one of a forwarded transaction or of its reply, in JSON. docs/formats.md describes both.
type line struct {
	SQL     string          `json:"sql,omitempty"`
	Params  map[string]any  `json:"params,omitempty"`
	Zone    string          `json:"zone,omitempty"`
	Table   string          `json:"table,omitempty"`
	Columns []schema.Field  `json:"columns,omitempty"`
	Row     []byte          `json:"row,omitempty"`
	Outcome *write.Outcome  `json:"outcome,omitempty"`
	Basis   write.Basis     `json:"basis,omitzero"`
	End     *forwardOutcome `json:"end,omitempty"`
	Ingest  *Ingest         `json:"ingest,omitempty"`
}

// forwardOutcome ends both. It is empty in the request.
type forwardOutcome struct {
	Commit schema.Commit `json:"commit,omitempty"`
	Rows   int64         `json:"rows,omitempty"`
	// Duplicate and Mark are for an ingest.
	Duplicate bool   `json:"duplicate,omitempty"`
	Mark      uint64 `json:"mark,omitempty"`
	// Error is empty after a commit. Failed is the index of the step at fault, or -1.
	Error  string     `json:"error,omitempty"`
	Kind   fault.Kind `json:"kind,omitempty"`
	State  string     `json:"sqlstate,omitempty"`
	Failed int        `json:"failed,omitempty"`
}

// fail notes an error, unless that is nil.
func (o *forwardOutcome) fail(err error) {
	if err != nil {
		o.Error = err.Error()
		o.Kind, o.State = fault.Classify(err)
	}
}

func (o *forwardOutcome) failure() error { return fault.New(o.Kind, o.State, "%s", o.Error) }

var errLeads = errors.New("this node leads")

// commitOnLeader fails with errLeads, and has then done nothing, if the commit is this node's to make.
func (t *Transaction) commitOnLeader(ctx context.Context, caller *Caller) (written write.Written, err error) {
	err = t.node.onLeader(ctx, caller, t.forward, func(leader *NotLeader) (err error) {
		written, err = t.send(ctx, leader, caller.Principal)
		return err
	})
	if err == nil {
		t.node.AwaitForwarded(written.Commit)
	}
	return written, err
}

// onLeader calls send until a leader has taken the request. It fails with errLeads if that is this node.
func (n *Node) onLeader(ctx context.Context, caller *Caller, forward Forwarder, send func(*NotLeader) error) error {
	forwarding := *caller
	forwarding.Forwards = forward != nil
	for began := time.Now(); ; {
		err := n.gate.awaitLead(&forwarding)
		leader, isElsewhere := errors.AsType[*NotLeader](err)
		if err == nil {
			return errLeads
		} else if !isElsewhere {
			return err
		}
		if err := send(leader); !errors.Is(err, ErrNotTaken) {
			return err
		} else if time.Since(began) > ForwardPatience {
			return leader.Refused(err)
		} else if err := wait.For(ctx, ForwardPause); err != nil {
			return err
		}
	}
}

// pipe forwards what encode writes, and returns once that has ended too.
func (forward Forwarder) pipe(ctx context.Context, leader *NotLeader, as access.Principal, encode func(io.Writer) error) (io.ReadCloser, error) {
	body, out := io.Pipe()
	encoded := make(chan struct{})
	go func() {
		defer close(encoded)
		out.CloseWithError(encode(out))
	}()
	reply, err := forward(ctx, leader, as, body)
	body.CloseWithError(io.ErrClosedPipe)
	<-encoded
	return reply, err
}

func (t *Transaction) send(ctx context.Context, leader *NotLeader, as access.Principal) (write.Written, error) {
	reply, err := t.forward.pipe(ctx, leader, as, t.encode)
	if err != nil {
		return write.Written{}, err
	}
	defer func() { _ = reply.Close() }() // It has been read.
	end, err := t.readReply(json.NewDecoder(reply))
	switch {
	case err != nil:
		return write.Written{}, leader.Silent(err)
	case end.Error != "":
		t.steps.Failed = min(end.Failed, t.Len()-1)
		return write.Written{}, end.failure()
	}
	return write.Written{Commit: end.Commit, Rows: end.Rows}, nil
}

func (t *Transaction) encode(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	out := json.NewEncoder(buffered)
	out.SetEscapeHTML(false)
	for i := range t.steps.Steps {
		step := &t.steps.Steps[i]
		head := line{Params: step.Params, Zone: step.Zone}
		if i < t.steps.Reported {
			head.Outcome, head.Basis = &step.Outcome, step.Basis
		}
		if step.Load == nil {
			head.SQL = step.Statement.String()
		} else {
			head.Table, head.Columns = step.Load.Table, step.Load.Columns
		}
		err := out.Encode(head)
		if err == nil && step.Load != nil {
			err = step.Load.Each(lineWriter{out}.Write)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(out.Encode(line{End: &forwardOutcome{}}), buffered.Flush())
}

// readReply gives the steps that were not reported their outcomes, and their sinks the rows.
func (t *Transaction) readReply(in *json.Decoder) (*forwardOutcome, error) {
	var rows format.Writer
	for fresh := t.steps.Steps[t.steps.Reported:]; ; {
		var next line
		err := in.Decode(&next)
		switch {
		case err != nil, next.End != nil:
			return next.End, err
		case len(fresh) == 0:
			err = errMalformed
		case next.Columns != nil:
			rows, err = fresh[0].Sink(next.Columns)
		case next.Outcome != nil:
			if rows != nil {
				err = rows.Close()
			}
			fresh[0].Outcome, fresh, rows = *next.Outcome, fresh[1:], nil
		case rows != nil:
			err = rows.Write(next.Row)
		}
		if err != nil {
			return nil, err
		}
	}
}

// lineWriter writes rows as lines.
type lineWriter struct{ out *json.Encoder }

func (w lineWriter) Write(fields []byte) error { return w.out.Encode(line{Row: fields}) }

func (lineWriter) Close() error { return nil }

var lineFormat = &format.Format{Open: func(w io.Writer, columns []schema.Field) (format.Writer, error) {
	out := json.NewEncoder(w)
	return lineWriter{out}, out.Encode(line{Columns: columns})
}}

var errMalformed = fault.Bad(fault.StateBadData, "the forwarded transaction is malformed or cut short, and nothing was written")
