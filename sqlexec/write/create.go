package write

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

func (d *ddl) create() error {
	s, hasTable, hasView := d.statement, d.catalog.Table(d.name) != nil, d.catalog.View(d.name) != nil
	switch {
	case d.ifPossible && (hasTable || hasView):
		return nil
	case d.isView:
		return d.createView()
	case hasView || hasTable && !d.orReplace:
		return fault.Bad(fault.StateBadStatement, "a table or view named %q already exists; drop it, or use IF NOT EXISTS or OR REPLACE", d.name)
	}
	as := s.Find(d.rest, "AS")
	head, options := s.Slice(0, as), sqltext.Statement{}
	if with := head.Find(min(d.rest, as), "WITH", "("); with < as {
		if s.Closing(with+1) != as-1 {
			return fault.Bad(fault.StateSyntax, "syntax error at %q, after the table's options", s.Token(s.Closing(with+1)+1))
		}
		head, options = s.Slice(0, with), s.Slice(with+2, as-1)
	}
	if as < s.Len() {
		return d.createTableAs(head, options, s.From(as+1))
	}
	// One more than the columns may be the primary key.
	if count := len(head.From(d.rest + 1).Split(",")); count > schema.MaxColumns+1 {
		return fault.Bad(fault.StateLimit, "table %q would have %d columns; a table has from 1 to %d", d.name, count, schema.MaxColumns)
	}
	if err := analyze.CheckCalls(head.From(d.rest)); err != nil {
		return err
	}
	table, err := d.analyzer.TryTable(d.ctx, d.catalog, d.settings.Zone, head, d.name, nil)
	if err != nil {
		return err
	}
	if err := d.replaceOld(nil); err != nil {
		return err
	}
	return d.define(table, options)
}

// replaceOld takes the turns of the tables that are read, and drops the table that is replaced.
func (d *ddl) replaceOld(read []schema.TableID) error {
	if old := d.catalog.Table(d.name); old != nil {
		d.tx.Drop(old.ID)
		read = append(slices.Clip(read), old.ID)
	}
	return d.tx.Take(d.ctx, read...)
}

func (d *ddl) define(table *schema.Table, options sqltext.Statement) error {
	if err := d.setOptions(table, options, false); err != nil {
		return err
	}
	if err := table.Check(); err != nil {
		return err
	}
	return d.tx.Define(table)
}

func (d *ddl) createTableAs(head, options, query sqltext.Statement) error {
	names, next := analyze.ColumnNames(head, d.rest)
	if next < head.Len() {
		return fault.Unsupported("CREATE TABLE … AS takes no types or constraints; for a key, CREATE TABLE and then INSERT … SELECT")
	}
	if query.Len() == 0 {
		return fault.Bad(fault.StateSyntax, "syntax error: a query is missing after AS")
	}
	text := query.String()
	if end := query.Len(); query.Is(end-3, "WITH", "NO", "DATA") {
		query = query.Slice(0, end-3)
		text = "FROM (" + query.String() + ") LIMIT 0"
	} else if query.Is(end-2, "WITH", "DATA") {
		query = query.Slice(0, end-2)
		text = query.String()
	}
	plan, err := d.analyzer.Query(d.ctx, d.catalog, query)
	if err != nil {
		return err
	}
	if err := d.replaceOld(plan.Tables); err != nil {
		return err
	}
	fill := func(s *instance.Session) error {
		rows, err := s.Query(d.ctx, text, d.settings.Params)
		if err != nil {
			return err
		}
		defer rows.Close()
		if position := slices.IndexFunc(rows.Casts, func(cast string) bool { return cast != "" }); position >= 0 {
			return fault.Unsupported("column %q has a type that a table cannot hold; cast it to %s", rows.Columns[position].Name, rows.Casts[position])
		}
		return instance.Drain(rows, func(columns []schema.Field) (format.Writer, error) { return d.startTable(names, columns, options) })
	}
	if plan.OnCatalog {
		return d.slots.Do(d.ctx, func() error { return d.mirror.Use(d.ctx, d.catalog, d.settings.Zone, fill) })
	}
	return d.inReplica(d.ctx, replica.Request{Catalog: d.catalog, Tables: plan.Tables, Zone: d.settings.Zone}, fill)
}

func (d *ddl) startTable(names []string, columns []schema.Field, options sqltext.Statement) (format.Writer, error) {
	if len(names) > len(columns) {
		return nil, fault.Bad(fault.StateBadStatement, "%d column names are given for the query's %d columns", len(names), len(columns))
	}
	taken := map[string]bool{}
	for i := range columns {
		if i < len(names) {
			columns[i].Name = names[i]
		}
		for base, repeat := columns[i].Name, 1; taken[schema.Fold(columns[i].Name)]; repeat++ {
			columns[i].Name = base + "_" + strconv.Itoa(repeat)
		}
		taken[schema.Fold(columns[i].Name)] = true
	}
	table, err := schema.NewTable(d.name, columns, nil)
	if err != nil {
		return nil, err
	}
	if err := d.define(table, options); err != nil {
		return nil, err
	}
	batch, err := d.tx.Write(table, store.Upsert)
	return batchWriter{batch, &d.rows}, err
}

type batchWriter struct {
	batch *store.Batch
	rows  *int64
}

func (w batchWriter) Write(fields []byte) error {
	*w.rows++
	if err := w.batch.Put(fields, nil); err != nil {
		return fmt.Errorf("row %d: %w", *w.rows, err)
	}
	return nil
}

func (w batchWriter) WriteBatch(rows column.Batch) (taken bool, err error) {
	if taken, err = w.batch.PutColumns(rows); taken {
		*w.rows += int64(rows.Len())
	}
	return taken, err
}

func (batchWriter) Close() error { return nil }

// setOptions applies a list of name='value', or with reset a list of names.
func (d *ddl) setOptions(table *schema.Table, list sqltext.Statement, reset bool) error {
	for _, option := range list.Split(",") {
		name, value := schema.Fold(option.Unquoted(0)), option.Unquoted(2)
		if reset && option.Len() != 1 || !reset && (option.Len() != 3 || !option.Is(1, "=") || value == "") {
			return fault.Bad(fault.StateSyntax, "syntax error in the option %s: write SET (name='value') or RESET (name)", fault.Excerpt(option.String()))
		}
		var err error
		switch name {
		case "version_column":
			table.Options.VersionColumn, err = optionColumn(table, value)
		case "ttl_column":
			table.Options.TTLColumn, err = optionColumn(table, value)
		case "ttl":
			table.Options.TTL, err = value, d.checkTTL(value)
		case "cluster_by":
			table.Options.ClusterBy, err = optionColumns(table, value)
		default:
			return fault.Unsupported("the table option %q is not supported; there are version_column, ttl_column, ttl and cluster_by", fault.Excerpt(name))
		}
		if err != nil {
			return fmt.Errorf("option %s: %w", name, err)
		}
	}
	return nil
}

func optionColumn(table *schema.Table, name string) (schema.ColumnID, error) {
	if name == "" {
		return 0, nil
	}
	position, err := findColumn(table, name)
	if err != nil {
		return 0, err
	}
	return table.Columns[position].ID, nil
}

func findColumn(table *schema.Table, name string) (int, error) {
	if position, found := table.ColumnIndex([]byte(name)); found {
		return position, nil
	}
	return 0, fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q", table.Name, fault.Excerpt(name))
}

// optionColumns splits a list at its commas, unless the whole is a column's name.
func optionColumns(table *schema.Table, list string) (ids []schema.ColumnID, err error) {
	names := strings.Split(list, ",")
	if _, isName := table.ColumnIndex([]byte(list)); isName {
		names = []string{list}
	}
	for _, name := range names {
		if _, isName := table.ColumnIndex([]byte(name)); !isName {
			name = strings.TrimSpace(name)
		}
		id, err := optionColumn(table, name)
		if err != nil || list == "" {
			return nil, err
		}
		if id == 0 || slices.Contains(ids, id) {
			return nil, fault.Bad(fault.StateBadParameter, "%q must name each column once, with commas between them", fault.Excerpt(list))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// checkTTL insists on a unit, because DuckDB reads a bare number as seconds.
func (d *ddl) checkTTL(ttl string) error {
	if ttl == "" {
		return nil
	}
	return d.mirror.Use(d.ctx, d.catalog, "", func(s *instance.Session) error {
		positive, err := s.Row(d.ctx, "SELECT coalesce(try(now() - $ttl::VARCHAR::INTERVAL < now()) AND try_cast($ttl::VARCHAR AS DOUBLE) IS NULL, false)", map[string]any{"ttl": ttl})
		if err != nil || !row.Bool(row.At(positive, 0)) {
			return fault.Bad(fault.StateBadParameter, "%q is not a length of time; write one such as '30 days'", fault.Excerpt(ttl))
		}
		return nil
	})
}
