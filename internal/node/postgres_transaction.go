package node

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest"
	"tarn/resultcache"
	"tarn/sqlexec"
)

// Transaction gathers writes that arrive one by one and make one commit. It holds no turn and no
// snapshot between calls, so an idle one is in nobody's way. The zero value is empty.
type Transaction struct {
	steps sqlexec.Steps
	// requests holds the request of each step, and nil for a load.
	requests []*Request
}

// Len counts the steps.
func (t *Transaction) Len() int { return len(t.requests) }

// Truncate forgets all but the first length steps.
func (t *Transaction) Truncate(length int) {
	t.steps.List, t.requests = slices.Delete(t.steps.List, length, t.Len()), slices.Delete(t.requests, length, t.Len())
	t.steps.Reported = min(t.steps.Reported, length)
}

// Add queues a write, or a query that is to see the writes. It keeps the request.
func (t *Transaction) Add(request *Request) error {
	statement, err := sqltext.Lex(nil, request.SQL)
	if err != nil {
		return err
	}
	if verb, at := statement.Verb(); verb != sqltext.Query {
		if err := request.Role.Require(Writer, strings.ToUpper(string(statement.Token(at)))); err != nil {
			return err
		}
	}
	return t.add(&sqlexec.Step{Statement: statement, Settings: request.Settings}, request)
}

func (t *Transaction) add(step *sqlexec.Step, request *Request) error {
	if t.Len() >= maxStatements {
		return fault.Bad(fault.StateLimit, "a transaction can have %d writes; put many rows in one INSERT, or use COPY", maxStatements)
	}
	t.steps.List, t.requests = append(t.steps.List, step), append(t.requests, request)
	return nil
}

// AddLoad queues rows for a table, whose defaults are worked out in zone. body gives them anew for each run.
func (e *Engine) AddLoad(t *Transaction, table, zone string, options ingest.Options, body func() io.Reader) error {
	options.TempDir = e.Store.TempDir()
	return t.add(&sqlexec.Step{Table: table, Load: func(ctx context.Context, table *schema.Table, put func([]byte) error) error {
		defaults := sqlexec.Defaults{Executor: e.Executor, Context: ctx, Table: table, Zone: zone}
		options.Default = defaults.Next
		_, err := ingest.Read(body(), table, options, func(r ingest.Row) error { return cmp.Or(ctx.Err(), put(r.Fields)) })
		return err
	}}, nil)
}

// SeesWrites reports whether a query reads a table that the transaction's settled steps write.
func (e *Engine) SeesWrites(ctx context.Context, t *Transaction, query sqltext.Statement) (sees bool, err error) {
	err = retrying(func() error {
		plan, err := e.planOf(ctx, query)
		sees = err == nil && t.steps.Writes(plan)
		return err
	})
	return sees, err
}

// Settled is the outcome of the steps that were queued.
type Settled struct {
	// Replies has one for each of them, with Written set. Each must be released.
	Replies []Reply
	Commit  schema.Commit
}

// Settle runs the queued steps and, with commit, commits the whole transaction. After an error
// nothing is committed, and there are replies for the steps before the one at fault.
func (e *Engine) Settle(ctx context.Context, t *Transaction, commit bool) (settled Settled, err error) {
	first := t.steps.Reported
	if commit && t.Len() == 1 && first == 0 && t.requests[0] != nil {
		return e.settleOne(ctx, t)
	}
	bodies := make([]*resultcache.Builder, t.Len()-first)
	discard := func(i int) {
		if bodies[i] != nil {
			bodies[i].Discard()
		}
	}
	for i, step := range t.steps.List[first:] {
		defer discard(i)
		step.Sink = func(columns []schema.Field) (format.Writer, error) {
			discard(i)
			bodies[i] = e.cache.NewBuilder()
			return t.requests[first+i].Format.Open(bodies[i], columns)
		}
	}
	var written sqlexec.Written
	started := time.Now()
	err = e.refreshing(ctx, func() (err error) {
		written, err = e.Executor.Perform(ctx, &t.steps, commit)
		return err
	})
	if last := t.steps.List[t.Len()-1]; last.Load == nil {
		e.logIfSlow(started, Bypass, withCause(ctx, err), last.Statement)
	}
	if err != nil {
		var earlier error
		if t.Truncate(max(first, t.steps.Failed)); t.Len() > first {
			settled, earlier = e.Settle(ctx, t, false)
		}
		return settled, cmp.Or(earlier, withCause(ctx, err))
	}
	e.Stats.RowsIn.Add(written.Inserted)
	e.Stats.Queries[Bypass].Add(int64(len(bodies)))
	for i, step := range t.steps.List[first:] {
		reply := Reply{Written: &sqlexec.Written{Rows: step.Rows}, Returned: step.Returned}
		if step.Sink = nil; step.Returned {
			reply.Body = bodies[i].Finish()
		}
		settled.Replies = append(settled.Replies, reply)
	}
	t.steps.Reported, settled.Commit = t.Len(), written.Commit
	return settled, nil
}

// settleOne lets a lone write take the ways that Run has for it.
func (e *Engine) settleOne(ctx context.Context, t *Transaction) (Settled, error) {
	reply, err := e.Run(ctx, nil, t.requests[0])
	if t.Truncate(0); err != nil {
		return Settled{}, err
	}
	if reply.Written == nil {
		reply.Written = &sqlexec.Written{}
	}
	return Settled{Replies: []Reply{reply}, Commit: reply.Commit}, nil
}

// AddKey gives a table a primary key, by copying it.
func (e *Engine) AddKey(ctx context.Context, role Role, table string, key []string) (written sqlexec.Written, err error) {
	if err := role.Require(Admin, "ALTER"); err != nil {
		return written, err
	}
	err = retrying(func() (err error) {
		written, err = e.Executor.AddKey(ctx, table, key)
		return err
	})
	return written, withCause(ctx, err)
}
