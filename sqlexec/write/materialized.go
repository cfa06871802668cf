package write

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
)

func (d *ddl) defineMaterialized() error {
	s, old := d.Statement, d.catalog.Table(d.name)
	isTaken := old != nil || d.catalog.View(d.name) != nil
	switch verb := d.verb(); {
	case verb == sqltext.Create && isTaken && d.ifPossible:
		return nil
	case isTaken && (old == nil || old.Materialized == nil):
		return fault.Bad(fault.StateBadStatement, "%q exists, and is not a materialized view", d.name)
	case verb == sqltext.Create && isTaken && !d.orReplace:
		return fault.Bad(fault.StateDuplicateTable, "materialized view %q already exists; drop it, or use IF NOT EXISTS or OR REPLACE", d.name)
	case verb == sqltext.Create:
		return d.createMaterialized(old)
	case old == nil:
		return d.missing()
	case verb == sqltext.Alter && s.Is(d.rest, "OWNER", "TO") && s.Len() == d.rest+3:
		return nil
	case verb == sqltext.Alter:
		return fault.Unsupported("ALTER MATERIALIZED VIEW is not supported; use CREATE OR REPLACE MATERIALIZED VIEW")
	case s.Skip(s.Skip(d.rest, "CASCADE"), "RESTRICT") < s.Len():
		return fault.Unsupported("DROP takes one name; drop each materialized view with a statement of its own")
	}
	d.replaceTable(old, nil)
	return nil
}

// createMaterialized reads no rows and takes no table's turn. The keeper fills the view after the commit.
func (d *ddl) createMaterialized(old *schema.Table) error {
	s := d.Statement
	names, at := analyze.ColumnNames(s, d.rest)
	var options sqltext.Statement
	if s.Is(at, "WITH", "(") {
		options, at = s.Slice(at+2, s.Closing(at+1)), s.Closing(at+1)+1
	}
	query := s.From(at + 1)
	if end := query.Len(); query.Is(end-3, "WITH", "NO", "DATA") {
		query = query.Slice(0, end-3)
	} else if d.definition.awaitsRows = true; query.Is(end-2, "WITH", "DATA") {
		query = query.Slice(0, end-2)
	}
	if verb, _ := query.Verb(); !s.Is(at, "AS") || query.Len() == 0 || verb != sqltext.Query {
		return fault.Bad(fault.StateSyntax, "syntax error: write CREATE MATERIALIZED VIEW name [(columns)] [WITH (options)] AS query")
	}
	plan, columns, err := d.describeMaterialized(d.catalog, query)
	if err != nil {
		return err
	}
	table, err := tableOf(d.name, names, columns)
	if err != nil {
		return err
	}
	table.Materialized = &schema.Materialized{Query: query.String(), Zone: d.Zone, Sources: plan.Tables, ReadsClock: plan.ReadsClock}
	for _, view := range plan.Views {
		table.Materialized.Views = append(table.Materialized.Views, view.Name)
	}
	if err := d.setMaterializedOptions(table, options); err != nil {
		return err
	}
	if table.ID = d.store.NewTableID(); table.IsKept() {
		table.Materialized.State = d.store.NewTableID()
		if err := d.views.Verify(d.ctx, d.catalog, table); err != nil {
			return err
		}
	}
	return d.define(old, table, sqltext.Statement{})
}

func (d *ddl) describeMaterialized(catalog *schema.Catalog, query sqltext.Statement) (*analyze.Plan, []schema.Field, error) {
	plan, err := d.analyzer.Query(d.ctx, catalog, query)
	switch {
	case err != nil:
		return nil, nil, err
	case plan.OnCatalog:
		return nil, nil, fault.Unsupported("a materialized view cannot read the catalog")
	case plan.Pivots:
		return nil, nil, fault.Unsupported("a materialized view has fixed columns, so a PIVOT in it needs its values listed with IN")
	case len(analyze.ParamNames(query)) > 0:
		return nil, nil, fault.Unsupported("a materialized view takes no parameters; an endpoint that reads it can")
	}
	columns, err := d.columnsOf(plan, query)
	return plan, columns, err
}

func (d *ddl) setMaterializedOptions(table *schema.Table, list sqltext.Statement) error {
	for _, option := range list.Split(",") {
		name, value, isSound := option.Option(false)
		if !isSound {
			return fault.Bad(fault.StateSyntax, "syntax error in the option %s: write name='value'", fault.Excerpt(option.String()))
		}
		var err error
		switch name {
		case "key":
			var ids []schema.ColumnID
			ids, err = optionColumns(table, value)
			table.Key = nil
			for _, id := range ids {
				table.Key = append(table.Key, table.Position(id))
			}
		case "refresh":
			table.Materialized.Refresh = value
			table.Materialized.Every, err = d.readPeriod(value)
		case "cluster_by":
			table.Options.ClusterBy, err = optionColumns(table, value)
		case "publish":
			table.Options.IsPlain, err = readPublish(value)
		default:
			return fault.Unsupported("the option %q is not supported; a materialized view has key, refresh, cluster_by and publish", fault.Excerpt(name))
		}
		if err != nil {
			return fmt.Errorf("option %s: %w", name, err)
		}
	}
	for _, position := range table.Key {
		table.Columns[position].NotNull = true
	}
	return nil
}

// readPeriod insists on a unit, because DuckDB reads a bare number as seconds.
func (d *ddl) readPeriod(text string) (period time.Duration, err error) {
	const query = "SELECT CASE WHEN try_cast($text::VARCHAR AS DOUBLE) IS NULL THEN epoch(try_cast($text::VARCHAR AS INTERVAL)) END"
	err = d.mirror.Use(d.ctx, nil, "", func(s *instance.Session) error {
		fields, err := s.Row(d.ctx, query, map[string]any{"text": text})
		if err != nil {
			return err
		}
		const year = 366 * 24 * 3600
		seconds := row.At(fields, 0)
		if seconds == nil || row.Float(seconds) < 1 || row.Float(seconds) > 100*year {
			return fault.Bad(fault.StateBadParameter, "%q is not a length of time from a second up; write one such as '5 minutes'", fault.Excerpt(text))
		}
		period = time.Duration(row.Float(seconds) * float64(time.Second))
		return nil
	})
	return period, err
}

// checkDependents refuses a step that takes from a materialized view what it reads. A table may get further columns.
func (d *ddl) checkDependents() error {
	before, after := d.catalog, d.definition.after
	for _, view := range after.Materialized {
		refuse := func(kind, name string) error {
			return fault.Bad(fault.StateDependents, "%s %q cannot be dropped, replaced or altered in this way, since materialized view %q reads it; drop that first", kind, name, view.Name)
		}
		for _, name := range view.Materialized.Views {
			if after.View(name) != before.View(name) {
				return refuse("view", name)
			}
		}
		for _, id := range view.Materialized.Sources {
			old, table := before.ByID(id), after.ByID(id)
			switch {
			case old == table:
				continue
			case table == nil && old.Materialized != nil:
				return refuse("materialized view", old.Name)
			case table == nil || table.Name != old.Name || !hasColumns(table.Fields(), old.Fields()):
				return refuse("table", old.Name)
			}
			if fits, err := d.stillFits(view); err != nil {
				return err
			} else if !fits {
				return refuse("table", old.Name)
			}
		}
	}
	return nil
}

func hasColumns(all, first []schema.Field) bool {
	return len(all) >= len(first) && slices.EqualFunc(all[:len(first)], first, func(a, b schema.Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

// stillFits reports whether a view's query gives the same columns after the step as before.
func (d *ddl) stillFits(view *schema.Table) (bool, error) {
	query, err := sqltext.Lex(nil, []byte(view.Materialized.Query))
	if err != nil {
		return false, err
	}
	_, columns, err := d.describeMaterialized(d.definition.after, query)
	if kind, _ := fault.Classify(err); kind == fault.Invalid {
		return false, nil
	}
	return slices.EqualFunc(columns, view.Columns, func(given schema.Field, own schema.Column) bool { return given.Type.Equal(own.Type) }), err
}

// checkViewsRead refuses a step that reads a materialized view which earlier steps have created, or would change. Its rows
// follow only from the commit.
func (t *Transaction) checkViewsRead(step *Step) error {
	isWritten := func(id schema.TableID) bool { return t.firstWrite.isBefore(id, t.analysed) }
	for _, id := range step.reads {
		switch view := step.catalog.ByID(id); {
		case view.Materialized == nil:
		case t.base.ByID(id) == nil:
			return fault.Unsupported("a transaction cannot read materialized view %q, which it has created; commit first", view.Name)
		case slices.ContainsFunc(t.base.Beneath([]schema.TableID{id}), isWritten):
			return fault.Unsupported("a transaction cannot read materialized view %q after writing to a table that it is kept from; commit first", view.Name)
		}
	}
	return nil
}

// awaitRows lets a commit that has created materialized views return once they can be read, or have failed. It stands in any case.
func (w *Writer) awaitRows(ctx context.Context, t *Transaction) {
	for _, step := range t.Steps {
		if d := step.definition; d != nil && d.awaitsRows {
			_ = w.store.AwaitViews(ctx, []schema.TableID{d.after.Table(d.name).ID})
		}
	}
}
