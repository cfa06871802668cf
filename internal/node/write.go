package node

import (
	"context"
	"time"

	"tarn/internal/base/sqltext"
	"tarn/internal/node/access"
	"tarn/internal/node/upkeep"
	"tarn/internal/store"
	"tarn/internal/store/attach"
	"tarn/resultcache"
	"tarn/sqlexec"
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

func replyOfWrite(written sqlexec.Written) Reply {
	return Reply{Wrote: true, Rows: written.Rows, Commit: written.Commit}
}

// define runs a statement that changes the catalog.
func (w *writer) define(ctx context.Context, request *Request, statement sqltext.Statement) (Reply, error) {
	var written sqlexec.Written
	started := time.Now()
	err := refreshing(ctx, w.attached, func() (err error) {
		written, err = w.executor.Define(ctx, statement, request.settings())
		return err
	})
	w.slow.note(started, Bypass, withCause(ctx, err), statement)
	return replyOfWrite(written), err
}

// write runs a step that changes rows.
func (w *writer) write(ctx context.Context, request *Request, s step) (reply Reply, err error) {
	started := time.Now()
	err = refreshing(ctx, w.attached, func() error {
		body := w.bodies.NewBuilder()
		defer body.Discard()
		settings := sqlexec.Settings{Params: request.Params, Zone: request.Zone}
		transaction := sqlexec.Transaction{Statements: s.statements, Settings: settings, RollBack: s.rollBack}
		if s.verb != sqltext.Begin {
			transaction.Returning = upkeep.Sink(body, request.Format)
		}
		written, err := w.executor.Write(ctx, transaction)
		if err != nil {
			return err
		}
		w.counts.rowsIn.Add(written.Inserted)
		if reply = replyOfWrite(written); written.Returned {
			reply.Body, reply.Returned = body.Finish(), true
		}
		return nil
	})
	w.slow.note(started, Bypass, withCause(ctx, err), s.statements...)
	return reply, err
}

// AddKey gives a table a primary key, by copying it.
func (n *Node) AddKey(caller *Caller, table string, key []string) error {
	if err := n.Admit(caller, Action{"ALTER", access.Admin}); err != nil {
		return err
	}
	ctx, done := caller.context()
	defer done()
	return withCause(ctx, retrying(func() error {
		written, err := n.executor.AddKey(ctx, table, key)
		caller.After = max(caller.After, written.Commit)
		return err
	}))
}
