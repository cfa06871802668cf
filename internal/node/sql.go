package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tarn/internal/base/format"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/instance"
)

// Request is SQL, with all that its answer depends on besides the data. The node keeps none of its
// memory but the values of its parameters, which must not be changed.
type Request struct {
	SQL []byte
	// Params has the values that JSON has, with numbers as json.Number. Zone is empty for UTC.
	Params   map[string]any
	Zone     string
	Format   *format.Format
	NoCache  bool
	ReadOnly bool
}

// settings returns settings that may outlast the request.
func (r *Request) settings() instance.Settings {
	return instance.Settings{Params: maps.Clone(r.Params), Zone: r.Zone}
}

// SQL runs a request's statements in order, and returns the result of the last. A point query or
// a cached one is answered at once, into buffer, and allocates nothing.
func (n *Node) SQL(caller *Caller, buffer []byte, request *Request) (reply Reply, err error) {
	lag, answered := n.gate.readable(caller)
	if answered {
		reply, answered, err = n.queries.answerKnown(buffer, caller, request)
	}
	if !answered {
		reply, lag, err = n.runScript(caller, buffer, request)
		caller.spent = 0
		if _, forwarded := errors.AsType[*NotLeader](err); forwarded {
			return Reply{}, err
		}
	}
	reply.addLag(lag)
	n.counts.queries[reply.Outcome].Add(1)
	return reply, err
}

func (n *Node) runScript(caller *Caller, buffer []byte, request *Request) (reply Reply, lag time.Duration, err error) {
	steps, err := readScript(caller, request)
	if err == nil && slices.ContainsFunc(steps, step.writes) {
		err = n.gate.awaitLead(caller)
	}
	if err != nil {
		return Reply{}, 0, err
	}
	ctx, done := caller.context()
	defer done()
	if lag, err = n.gate.awaitRead(ctx, caller); err != nil {
		return Reply{}, 0, err
	}
	// A later query sees what an earlier statement has seen or written, whatever its stale_ms.
	within := *caller
	for i, step := range steps {
		reply.Release()
		if reply, err = n.runStep(ctx, &within, buffer, request, step); err != nil {
			if err = withCause(ctx, err); i > 0 {
				err = fmt.Errorf("statement %d failed, and those before it stand: %w", step.number, err)
			}
			return Reply{}, 0, err
		}
		within.After = max(within.After, reply.Commit)
		if reply.Wrote {
			caller.After = within.After
		}
	}
	return reply, lag, nil
}

func (n *Node) runStep(ctx context.Context, caller *Caller, buffer []byte, request *Request, s step) (Reply, error) {
	switch s.verb {
	case sqltext.Query, sqltext.Explain:
		return n.queries.read(ctx, buffer, reading{Request: request, caller: caller, statement: s.statements[0]})
	case sqltext.Checkpoint, sqltext.Refresh, sqltext.Source, sqltext.Erase:
		return n.runChore(ctx, s.statements[0])
	}
	if s.writes() {
		return n.writer.write(ctx, request, s)
	}
	// A transaction that only reads must not take turns, which hold up writers.
	for _, query := range s.statements {
		reply, err := n.queries.read(ctx, nil, reading{Request: request, caller: caller, statement: query})
		if err != nil {
			return Reply{}, err
		}
		reply.Release()
	}
	return Reply{Wrote: true, Commit: n.store.Head().Commit}, nil
}

// CheckZone refuses a name that is no time zone.
func (n *Node) CheckZone(zone string) error { return n.executor.Mirror.CheckZone(zone) }

// SpellZone returns the name of a time zone in its proper case, or "".
func (n *Node) SpellZone(name string) (string, error) { return n.executor.Mirror.SpellZone(name) }
