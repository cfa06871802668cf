package node

import (
	"context"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node/upkeep"
)

// Export returns a table or a view as Parquet. Unlike a query of it, a table has no time limit.
func (n *Node) Export(caller *Caller, name []byte) (reply Reply, err error) {
	ctx, done := caller.context()
	defer done()
	if _, err := n.gate.awaitRead(ctx, caller); err != nil {
		return Reply{}, err
	}
	if head := n.store.Head(); head.Catalog.View(string(name)) != nil {
		var cancel context.CancelFunc
		ctx, cancel = n.queries.timeout.apply(ctx)
		defer cancel()
	} else if table, err := findTable(head, name); err != nil {
		return Reply{}, err
	} else {
		name = []byte(table.Name)
	}
	statement, err := sqltext.Lex(nil, []byte("FROM "+schema.Quote(string(name))))
	if err != nil {
		return Reply{}, fault.Bad(fault.StateBadParameter, "%w", err)
	}
	err = refreshing(ctx, n.attached, func() error {
		found, err := n.queries.shapeOf(ctx, statement)
		if err != nil {
			return err
		}
		answer, err := n.queries.keeper.Run(ctx, &upkeep.Query{Shape: &found.Shape, Statement: statement, Format: format.ByName("parquet")})
		if err == nil {
			reply = Reply{Body: answer.Body, Commit: answer.Commit}
		}
		return err
	})
	return reply, withCause(ctx, err)
}
