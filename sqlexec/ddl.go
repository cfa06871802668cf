package sqlexec

import (
	"context"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
)

// ddl is one CREATE, ALTER or DROP. It holds the catalog's turn, so the catalog stands still.
// The mirror tries the statement first, and what is logged is its outcome, never its text.
type ddl struct {
	executor *Executor
	ctx      context.Context
	tx       *store.Tx
	catalog  *schema.Catalog
	settings Settings
	rows     int64

	statement sqltext.Statement
	// name is that of the table or view, and rest is the index of the token after it.
	name string
	rest int
	// ifPossible is IF EXISTS or IF NOT EXISTS.
	orReplace, ifPossible, isView bool
}

// Define runs a CREATE, ALTER or DROP.
func (e *Executor) Define(ctx context.Context, statement sqltext.Statement, settings Settings) (Written, error) {
	d := &ddl{executor: e, ctx: ctx, settings: settings, statement: statement}
	if err := d.readHead(); err != nil {
		return Written{}, err
	}
	var err error
	if d.tx, err = e.store.Begin(ctx, store.Catalog); err != nil {
		return Written{}, err
	}
	defer d.tx.Close()
	d.catalog = e.store.Head().Catalog
	switch verb, _ := statement.Verb(); {
	case verb == sqltext.Create && d.ifPossible && (d.catalog.Table(d.name) != nil || d.catalog.View(d.name) != nil):
	case verb == sqltext.Create && d.isView:
		err = d.createView()
	case verb == sqltext.Create:
		err = d.createTable()
	case verb == sqltext.Drop:
		err = d.drop()
	case d.isView:
		err = d.renameView()
	default:
		err = d.alterTable()
	}
	if err != nil {
		return Written{}, err
	}
	receipt, err := d.tx.Commit(ctx)
	return Written{Rows: d.rows, Commit: receipt.Commit}, err
}

func (d *ddl) readHead() error {
	s := d.statement
	if err := checkTokens(s); err != nil {
		return err
	}
	at := s.Skip(1, "OR", "REPLACE")
	d.orReplace, d.isView = at > 1, s.Is(at, "VIEW")
	if !d.isView && !s.Is(at, "TABLE") {
		return fault.Unsupported("%s is not supported: tarn has tables and views, which are never temporary", strings.ToUpper(s.Slice(0, min(at+1, s.Len())).String()))
	}
	next := s.Skip(at+1, "IF", "EXISTS")
	if s.Is(0, "CREATE") {
		next = s.Skip(at+1, "IF", "NOT", "EXISTS")
	}
	if s.Is(next, "IF", "EXISTS") || s.Is(next, "IF", "NOT") {
		return fault.Bad(fault.StateSyntax, "syntax error: CREATE takes IF NOT EXISTS, and ALTER and DROP take IF EXISTS")
	}
	d.ifPossible = next > at+1
	path, rest := s.Name(next)
	if len(path) == 0 {
		return fault.Bad(fault.StateSyntax, "syntax error: a name is missing after %s", s.Slice(0, min(next, s.Len())))
	}
	name, isUsers := userName(path)
	if !isUsers {
		return fault.Unsupported("%q names a schema, and tarn has only the schema main", strings.Join(path, "."))
	}
	if d.orReplace && d.ifPossible {
		return fault.Bad(fault.StateSyntax, "OR REPLACE and IF NOT EXISTS contradict each other; give one")
	}
	d.name, d.rest = name, rest
	return nil
}

// try runs statements in the mirror and lets inspect, if it is not nil, look at the outcome.
func (d *ddl) try(statements []string, inspect func(*analysis) error) error {
	_, err := d.executor.analyse(d.ctx, d.catalog, func(a *analysis) error {
		if err := a.session.setZone(d.settings.Zone); err != nil {
			return err
		}
		for _, statement := range statements {
			if err := a.session.Run(d.ctx, statement, nil); err != nil {
				return err
			}
		}
		if inspect == nil {
			return nil
		}
		return inspect(a)
	})
	return err
}

func (d *ddl) drop() error {
	if d.statement.Skip(d.statement.Skip(d.rest, "CASCADE"), "RESTRICT") < d.statement.Len() {
		return fault.Unsupported("DROP takes one name; drop each table or view with a statement of its own")
	}
	table, view := d.catalog.Table(d.name), d.catalog.View(d.name)
	if table == nil && view == nil {
		return d.missing()
	}
	if err := d.try([]string{d.statement.String()}, nil); err != nil {
		return err
	}
	if view != nil {
		return d.tx.SetViews(d.viewsWith(view, nil))
	}
	d.tx.Drop(table.ID)
	return d.tx.Take(d.ctx, table.ID)
}

func (d *ddl) missing() error {
	if d.ifPossible {
		return nil
	}
	return errNoTable(d.catalog, d.name)
}
