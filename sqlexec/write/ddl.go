package write

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

// ddl analyses one CREATE, ALTER or DROP. The mirror tries the statement, and what is logged is its outcome, never its text.
type ddl struct {
	*Writer
	*Step
	ctx         context.Context
	transaction *Transaction

	// name is that of the table, view or endpoint, and rest is the index of the token after it.
	name string
	rest int
	// ifPossible is IF EXISTS or IF NOT EXISTS.
	orReplace, ifPossible, isView, isEndpoint, isMaterialized bool
}

func (w *Writer) analyseDefinition(ctx context.Context, t *Transaction, step *Step) error {
	step.definition = &definition{after: step.catalog, plan: &analyze.Plan{}}
	d := &ddl{Writer: w, Step: step, ctx: ctx, transaction: t}
	if d.Statement.Is(0, "CREATE", "SCHEMA") {
		return checkSchema(d.Statement)
	}
	isIndex, err := definesIndex(d.Statement), analyze.CheckTokens(d.Statement)
	if err == nil && !isIndex {
		err = d.readHead()
	}
	switch verb := step.verb(); {
	case err != nil:
	case isIndex && verb == sqltext.Create:
		err = d.createIndex()
	case isIndex:
		err = d.dropIndex()
	case d.isEndpoint:
		return d.defineEndpoint()
	case d.isMaterialized:
		err = d.defineMaterialized()
	case d.catalog.Table(d.name) != nil && d.catalog.Table(d.name).Materialized != nil && (verb != sqltext.Create || !d.ifPossible):
		err = fault.Bad(fault.StateBadStatement, "%q is a materialized view; use DROP MATERIALIZED VIEW, or CREATE OR REPLACE MATERIALIZED VIEW", d.name)
	case verb == sqltext.Create:
		err = d.create()
	case verb == sqltext.Drop:
		err = d.drop()
	case d.Statement.Is(d.rest, "OWNER", "TO") && d.Statement.Len() == d.rest+3:
		if d.catalog.Table(d.name) == nil && d.catalog.View(d.name) == nil {
			err = d.missing()
		}
	case d.isView:
		err = d.renameView()
	default:
		err = d.alterTable()
	}
	if err == nil {
		err = cmp.Or(d.checkSources(), d.checkDependents())
	}
	step.definition.name = d.name
	step.reads, step.isUnsteady = step.definition.plan.Tables, varies(step.definition.plan)
	return err
}

// checkSchema lets tools make sure of the one schema that there is.
func checkSchema(s sqltext.Statement) error {
	if name := schema.Fold(s.Unquoted(5)); !s.Is(2, "IF", "NOT", "EXISTS") || s.Len() != 6 || name != "public" && name != "main" {
		return fault.Unsupported("CREATE SCHEMA is not supported: tarn has one schema, which exists already")
	}
	return nil
}

// isWritten reports whether an earlier step writes a table.
func (d *ddl) isWritten(table schema.TableID) bool {
	return d.transaction.firstWrite.isBefore(table, d.transaction.analysed)
}

// replaceTable leaves a catalog without old and with added. Either may be nil.
func (d *ddl) replaceTable(old, added *schema.Table) {
	draft := schema.NewDraft()
	tables := slices.DeleteFunc(slices.Clone(d.catalog.Tables), func(table *schema.Table) bool { return table == old })
	if added != nil {
		if added.Draft = draft; added.ID == 0 {
			added.ID = d.store.NewTableID()
		}
		tables = append(tables, added.Indexed())
	}
	d.definition.after = d.catalog.Next(draft, tables, d.catalog.Views)
}

// replaceView is replaceTable for views.
func (d *ddl) replaceView(old, added *schema.View) {
	views := slices.DeleteFunc(slices.Clone(d.catalog.Views), func(view *schema.View) bool { return view == old })
	if added != nil {
		views = append(views, added)
	}
	d.definition.after = d.catalog.Next(schema.NewDraft(), slices.Clone(d.catalog.Tables), views)
}

func (d *ddl) readHead() error {
	s := d.Statement
	at := s.Skip(1, "OR", "REPLACE")
	if d.orReplace, d.isMaterialized = at > 1, s.Is(at, "MATERIALIZED", "VIEW"); d.isMaterialized {
		at++
	}
	d.isView, d.isEndpoint = s.Is(at, "VIEW"), s.Is(at, "ENDPOINT")
	if !d.isView && !d.isEndpoint && !s.Is(at, "TABLE") {
		return fault.Unsupported("%s is not supported: tarn has tables, indexes, views, materialized views, endpoints and sources, which are never temporary", strings.ToUpper(s.Slice(0, min(at+1, s.Len())).String()))
	}
	next := s.Skip(at+1, "IF", "EXISTS")
	if s.Is(0, "CREATE") {
		next = s.Skip(at+1, "IF", "NOT", "EXISTS")
	}
	if s.Is(next, "IF", "EXISTS") || s.Is(next, "IF", "NOT") {
		return fault.Bad(fault.StateSyntax, "syntax error: CREATE takes IF NOT EXISTS, and ALTER and DROP take IF EXISTS")
	}
	d.ifPossible = next > at+1
	if s.Is(0, "ALTER") && s.Is(next, "ONLY") && !s.IsAny(next+1, "ADD", "DROP", "ALTER", "RENAME", "SET", "RESET") {
		next++
	}
	path, rest := s.Name(next)
	if len(path) == 0 {
		return fault.Bad(fault.StateSyntax, "syntax error: a name is missing after %s", s.Slice(0, min(next, s.Len())))
	}
	name, isUsers := analyze.UserName(path)
	if !isUsers {
		return fault.Unsupported("%q names a schema, and tarn has only the schema main", strings.Join(path, "."))
	}
	if d.orReplace && d.ifPossible {
		return fault.Bad(fault.StateSyntax, "OR REPLACE and IF NOT EXISTS contradict each other; give one")
	}
	d.name, d.rest = name, rest
	return nil
}

// try has the mirror try the statement.
func (d *ddl) try() error {
	return d.analyzer.Try(d.ctx, d.catalog, d.Zone, d.Statement)
}

func (d *ddl) drop() error {
	if d.Statement.Skip(d.Statement.Skip(d.rest, "CASCADE"), "RESTRICT") < d.Statement.Len() {
		return fault.Unsupported("DROP takes one name; drop each table or view with a statement of its own")
	}
	table, view := d.catalog.Table(d.name), d.catalog.View(d.name)
	if table == nil && view == nil {
		return d.missing()
	}
	if err := d.try(); err != nil {
		return err
	}
	if view != nil {
		d.replaceView(view, nil)
	} else {
		d.replaceTable(table, nil)
	}
	return nil
}

// checkSources keeps the tables that sources write.
func (d *ddl) checkSources() error {
	for _, source := range d.catalog.Sources {
		for _, name := range source.Tables {
			old, table := d.catalog.Table(name), d.definition.after.Table(name)
			if old != nil && (table == nil || table.ID != old.ID) {
				return fault.Bad(fault.StateDependents, "table %q cannot be dropped, replaced or renamed, since source %q writes to it; drop that first", old.Name, source.Name)
			}
		}
	}
	return nil
}

func (d *ddl) missing() error {
	if d.ifPossible {
		return nil
	}
	return analyze.NoTable(d.catalog, d.name)
}

func (d *ddl) createView() error {
	columns, at := analyze.ColumnNames(d.Statement, d.rest)
	query := d.Statement.From(at + 1)
	if !d.Statement.Is(at, "AS") || query.Len() == 0 {
		return fault.Bad(fault.StateSyntax, "syntax error: write CREATE VIEW name [(columns)] AS query")
	}
	view, old := &schema.View{Name: d.name, Columns: columns, Query: query.String()}, d.catalog.View(d.name)
	if err := d.analyzer.CheckView(d.ctx, d.catalog, query, old); err != nil {
		return err
	}
	if err := d.try(); err != nil {
		return err
	}
	d.replaceView(old, view)
	return nil
}

func (d *ddl) renameView() error {
	old := d.catalog.View(d.name)
	if old == nil {
		return d.missing()
	}
	if !d.Statement.Is(d.rest, "RENAME", "TO") {
		return fault.Unsupported("ALTER VIEW can only rename; use CREATE OR REPLACE VIEW")
	}
	if err := analyze.CheckLength(d.Statement); err != nil {
		return err
	}
	if err := d.try(); err != nil {
		return err
	}
	renamed := *old
	renamed.Name = d.Statement.Unquoted(d.rest + 2)
	d.replaceView(old, &renamed)
	return nil
}
