package node

import (
	"context"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

// runChore is doChore for a script.
func (n *Node) runChore(ctx context.Context, statement sqltext.Statement) (Reply, error) {
	started := time.Now()
	commit, err := n.doChore(ctx, statement)
	n.writer.slow.note(ctx, started, Bypass, err, statement)
	return Reply{Wrote: true, Commit: commit}, err
}

// doChore runs CHECKPOINT, REFRESH or a statement about a source.
func (n *Node) doChore(ctx context.Context, statement sqltext.Statement) (schema.Commit, error) {
	switch verb, _ := statement.Verb(); verb {
	case sqltext.Refresh:
		err := n.refreshView(ctx, statement)
		return n.store.Head().Commit, err
	case sqltext.Source:
		err := n.sources.Execute(ctx, statement)
		return n.store.Head().Commit, err
	}
	// A view that is being built, or has failed, stays as it was published.
	for _, view := range n.store.Head().Tables {
		if view.Progress != nil && view.Progress.WasWhole {
			_ = n.store.AwaitViews(ctx, []schema.TableID{view.ID})
		}
	}
	commit := n.store.Head().Commit
	return commit, n.store.Publish(ctx)
}

func (n *Node) refreshView(ctx context.Context, s sqltext.Statement) error {
	path, rest := s.Name(s.Skip(3, "CONCURRENTLY"))
	if !s.Is(1, "MATERIALIZED", "VIEW") || len(path) == 0 || s.Skip(rest, "WITH", "DATA") < s.Len() {
		return fault.Bad(fault.StateSyntax, "syntax error: write REFRESH MATERIALIZED VIEW name")
	}
	return refreshing(ctx, n.attached, func() error {
		catalog := n.store.Head().Catalog
		name, isUsers := analyze.UserName(path)
		switch view := catalog.Table(name); {
		case !isUsers || view == nil && catalog.View(name) == nil:
			return analyze.NoTable(catalog, strings.Join(path, "."))
		case view == nil || view.Materialized == nil:
			return fault.Bad(fault.StateBadStatement, "%q is not a materialized view", name)
		default:
			return n.executor.Views.Refresh(ctx, view)
		}
	})
}
