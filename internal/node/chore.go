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

// doChore runs CHECKPOINT, REFRESH, VACUUM FULL or a statement about a source.
func (n *Node) doChore(ctx context.Context, statement sqltext.Statement) (schema.Commit, error) {
	switch verb, _ := statement.Verb(); verb {
	case sqltext.Refresh:
		err := n.refreshView(ctx, statement)
		return n.store.Head().Commit, err
	case sqltext.Erase:
		err := n.erase(ctx, statement)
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

// erase takes Postgres's other options too, which change nothing here.
func (n *Node) erase(ctx context.Context, s sqltext.Statement) error {
	at := s.Skip(s.Skip(s.Skip(s.Skip(2, "FREEZE"), "VERBOSE"), "ANALYZE"), "ANALYSE")
	if s.Is(1, "(") {
		at = s.Closing(1) + 1
	}
	var tables []schema.TableID
	catalog, errSyntax := n.store.Head().Catalog, fault.Bad(fault.StateSyntax, "syntax error: write VACUUM FULL [table, …]")
	if at > s.Len() || s.Is(s.Len()-1, ",") {
		return errSyntax
	}
	for _, item := range s.From(at).Split(",") {
		path, end := item.Name(0)
		if len(path) == 0 || end < item.Len() {
			return errSyntax
		}
		name, isUsers := analyze.UserName(path)
		if isUsers && catalog.View(name) != nil {
			return fault.Bad(fault.StateBadStatement, "%q is a view, which stores no rows; name the tables that it reads", name)
		} else if !isUsers || catalog.Table(name) == nil {
			return analyze.NoTable(catalog, strings.Join(path, "."))
		}
		tables = append(tables, catalog.Table(name).ID)
	}
	return n.eraser.Erase(ctx, tables)
}
