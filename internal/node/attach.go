package node

import (
	"context"
	"errors"
	"fmt"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store/attach"
	"tarn/sqlexec"
)

// maxRefreshes bounds how often a statement starts over because attached files changed under it.
const maxRefreshes = 3

// refreshing is retrying, which also refreshes an attached table whose files have moved on.
func (e *Engine) refreshing(ctx context.Context, attempt func() error) error {
	for refreshes := 0; ; refreshes++ {
		var changed *sqlexec.FilesChanged
		err := retrying(attempt)
		if !errors.As(err, &changed) || refreshes == maxRefreshes {
			return err
		}
		if failure := e.Attached.Refresh(ctx, changed.Table); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if failure != nil {
			return fmt.Errorf("%w. A refresh failed: %s", err, failure.Error())
		}
	}
}

// Attachment describes an attached table as of a commit.
type Attachment struct {
	Rows   int64         `json:"rows"`
	Commit schema.Commit `json:"commit"`
	*attach.Status
}

// Attach makes a read-only table of files.
func (e *Engine) Attach(ctx context.Context, name []byte, source schema.Source, key []string) (Attachment, error) {
	if err := e.Attached.Attach(ctx, string(name), source, key); err != nil {
		return Attachment{}, err
	}
	return e.describeAttached(name)
}

// Refresh brings an attached table to its files.
func (e *Engine) Refresh(ctx context.Context, name []byte) (Attachment, error) {
	table, err := findTable(e.Store.Head(), name)
	if err == nil {
		err = e.Attached.Refresh(ctx, table.Table)
	}
	if err != nil {
		return Attachment{}, err
	}
	return e.describeAttached(name)
}

func (e *Engine) describeAttached(name []byte) (Attachment, error) {
	snapshot := e.Store.Acquire()
	defer snapshot.Release()
	table, err := findTable(snapshot, name)
	if err != nil {
		return Attachment{}, err
	}
	rows, err := snapshot.Count(table)
	return Attachment{rows, snapshot.Commit, e.Attached.Status(table)}, err
}

// Export returns a table or a view as Parquet. Unlike a query of it, a table has no time limit.
func (e *Engine) Export(ctx context.Context, name []byte) (reply Reply, err error) {
	if head := e.Store.Head(); head.Catalog.View(string(name)) != nil {
		var cancel context.CancelFunc
		ctx, cancel = withLimit(ctx, e.config.QueryTimeout, "--query-timeout")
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
	err = e.refreshing(ctx, func() error {
		plan, err := e.Executor.Analyze(ctx, e.Store.Head().Catalog, statement)
		if err != nil {
			return err
		}
		body := e.cache.NewBuilder()
		defer body.Discard()
		read, err := e.Executor.Query(ctx, plan, statement.String(), sqlexec.Settings{}, sinkInto(body, format.ByName("parquet")))
		if err == nil {
			reply = Reply{Body: body.Finish(), Commit: read.Commit}
		}
		return err
	})
	return reply, withCause(ctx, err)
}
