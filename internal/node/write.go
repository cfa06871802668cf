package node

import (
	"context"
	"time"

	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node/access"
	"tarn/internal/store"
	"tarn/internal/store/attach"
	"tarn/resultcache"
	"tarn/sqlexec"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/write"
)

// writer runs what changes rows or the catalog, once the gate has let it in.
type writer struct {
	store    *store.Store
	executor *sqlexec.Executor
	attached *attach.Manager
	bodies   *resultcache.Bodies
	counts   *counts
	slow     slowLog
}

func replyOfWrite(written write.Written) Reply {
	return Reply{Wrote: true, Rows: written.Rows, Commit: written.Commit}
}

// define runs a statement that changes the catalog.
func (w *writer) define(ctx context.Context, request *Request, statement sqltext.Statement) (Reply, error) {
	var written write.Written
	started := time.Now()
	err := refreshing(ctx, w.attached, func() (err error) {
		written, err = w.executor.Writer.Define(ctx, statement, request.settings())
		return err
	})
	w.slow.note(started, Bypass, withCause(ctx, err), statement)
	return replyOfWrite(written), err
}

// write runs a step of a script that changes rows.
func (w *writer) write(ctx context.Context, request *Request, s step) (Reply, error) {
	t, end := write.Transaction{Steps: make([]write.Step, len(s.statements))}, write.Commit
	settings := instance.Settings{Params: request.Params, Zone: request.Zone}
	for i, statement := range s.statements {
		t.Steps[i] = write.Step{Statement: statement, Settings: settings}
	}
	if s.rollBack {
		end = write.RollBack
	}
	// Between BEGIN and COMMIT, the rows that statements return are dropped.
	var results []result
	if s.verb != sqltext.Begin {
		results = []result{{format: request.Format}}
	}
	written, err := w.run(ctx, &t, end, results, s.statements...)
	if err != nil {
		return Reply{}, err
	}
	reply := replyOfWrite(written)
	if t.Steps[0].Returned {
		reply.Body, reply.Returned = results[0].body.Finish(), true
	}
	return reply, nil
}

// result takes the rows that a step returns.
type result struct {
	format *format.Format
	body   *resultcache.Builder
}

func (r *result) discard() {
	if r.body != nil {
		r.body.Discard()
	}
}

// run is the way of every transaction to the executor. results are for the steps from the first that has not
// been reported, and the caller finishes the body of each that returned rows. logged goes to the slow log.
func (w *writer) run(ctx context.Context, t *write.Transaction, end write.Ending, results []result,
	logged ...sqltext.Statement) (written write.Written, err error) {
	for i := range results {
		r := &results[i]
		t.Steps[t.Reported+i].Sink = func(columns []schema.Field) (format.Writer, error) {
			r.discard()
			r.body = w.bodies.NewBuilder()
			return r.format.Open(r.body, columns)
		}
	}
	started := time.Now()
	err = refreshing(ctx, w.attached, func() (err error) {
		written, err = w.executor.Writer.Run(ctx, t, end)
		return err
	})
	if logged != nil {
		w.slow.note(started, Bypass, withCause(ctx, err), logged...)
	}
	for i := range results {
		t.Steps[t.Reported+i].Sink = nil
		if err != nil {
			results[i].discard()
		}
	}
	w.counts.rowsIn.Add(written.Inserted)
	return written, err
}

// AddKey gives a table a primary key, by copying it.
func (n *Node) AddKey(caller *Caller, table string, key []string) error {
	if err := n.Admit(caller, Action{"ALTER", access.Admin}); err != nil {
		return err
	}
	ctx, done := caller.context()
	defer done()
	return withCause(ctx, retrying(func() error {
		written, err := n.executor.Writer.AddKey(ctx, table, key)
		caller.After = max(caller.After, written.Commit)
		return err
	}))
}
