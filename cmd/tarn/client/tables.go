package client

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Tables is the command that lists the tables, or the columns of one.
type Tables struct {
	Table  string `arg:"" optional:"" help:"List this table's columns."`
	Format string `short:"f" placeholder:"NAME" help:"table (the default on a terminal), ndjson (in a pipe), json, csv, arrow, parquet or typed."`
	connection
}

// Help gives the examples for --help.
func (*Tables) Help() string {
	return `Examples:

  tarn tables
  tarn tables users
  tarn tables | jq -r .name`
}

// tableInfo is an element of GET /tables.
type tableInfo struct {
	Name    string       `json:"name"`
	Columns []columnInfo `json:"columns"`
	Key     []string     `json:"key"`
	Rows    int64        `json:"rows"`
	Error   string       `json:"error"`
	Version int64        `json:"version"`
	Source  *struct{}    `json:"source"`

	Producers map[string]uint64 `json:"producers"`

	// Materialized is nil for anything but a materialized view.
	Materialized *viewInfo `json:"materialized"`

	// described is the element whole.
	described json.RawMessage
}

type viewInfo struct {
	State, Error string
	Done, Total  int64
}

// status is the view's state, with how far it has come if it is under way. It is empty for a nil view.
func (v *viewInfo) status() string {
	switch {
	case v == nil:
		return ""
	case v.Total > 0 && v.Error == "":
		return fmt.Sprintf("%s, %d%%", v.State, 100*v.Done/v.Total)
	}
	return v.State
}

type columnInfo struct {
	Name, Type, Default string
	NotNull             bool `json:"not_null"`
}

func (s *server) tables(ctx context.Context) ([]tableInfo, error) {
	answer, err := s.fetch(ctx, request{path: "/tables", repeatable: true})
	if err != nil {
		return nil, err
	}
	var elements []json.RawMessage
	if err := s.decode(answer, &elements); err != nil {
		return nil, err
	}
	tables := make([]tableInfo, len(elements))
	for i, element := range elements {
		tables[i].described = element
		if err := s.decode(element, &tables[i]); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// findTable matches names as the server does, and returns nil for a missing table.
func findTable(tables []tableInfo, name string) *tableInfo {
	i := slices.IndexFunc(tables, func(table tableInfo) bool { return schema.Fold(table.Name) == schema.Fold(name) })
	if i < 0 {
		i = slices.IndexFunc(tables, func(table tableInfo) bool { return strings.EqualFold(table.Name, name) })
	}
	if i < 0 {
		return nil
	}
	return &tables[i]
}

// Run prints the list.
func (t *Tables) Run() error { return t.run(context.Background(), systemConsole()) }

func (t *Tables) run(ctx context.Context, console *console) error {
	wanted, err := console.chooseFormat(t.Format)
	if err != nil {
		return err
	}
	server, err := t.connect(console)
	if err != nil {
		return err
	}
	return server.printTables(ctx, t.Table, wanted)
}

// printTables lists the columns of the table with this name, or all tables if it is empty.
func (s *server) printTables(ctx context.Context, name, wanted string) error {
	tables, err := s.tables(ctx)
	switch table := findTable(tables, name); {
	case err != nil:
		return err
	case name != "" && table == nil:
		return fail(exitRefused, "there is no table %q; `tarn tables` lists those that there are", name)
	case name != "":
		return columnsOf(table).print(s.console, wanted)
	case wanted == "json" || wanted == "ndjson":
		return s.console.printDescriptions(tables, wanted)
	}
	for _, table := range tables {
		if table.Error != "" {
			s.console.note("%s", printable(table.Error))
		} else if view := table.Materialized; view != nil && view.Error != "" {
			s.console.note("%s", printable(view.Error))
		}
	}
	return summaryOf(tables).print(s.console, wanted)
}

// printDescriptions passes on all that the server says of each table.
func (c *console) printDescriptions(tables []tableInfo, wanted string) error {
	all := make([]json.RawMessage, len(tables))
	for i, table := range tables {
		all[i] = table.described
	}
	return c.printElements(all, wanted)
}

// printElements prints a list as json or ndjson.
func (c *console) printElements(all []json.RawMessage, wanted string) error {
	out := json.NewEncoder(c.out)
	out.SetEscapeHTML(false)
	if wanted == "json" {
		return out.Encode(all)
	}
	for _, described := range all {
		if err := out.Encode(described); err != nil {
			return err
		}
	}
	return nil
}

// listing is an answer that the client makes itself.
type listing struct {
	columns []schema.Field
	rows    [][]byte
}

func column(name string, kind schema.Kind) schema.Field {
	return schema.Field{Name: name, Type: schema.Type{Kind: kind}}
}

func summaryOf(tables []tableInfo) listing {
	summary := listing{columns: []schema.Field{
		column("name", schema.Varchar), column("key", schema.Varchar),
		column("columns", schema.BigInt), column("rows", schema.BigInt), column("version", schema.BigInt),
	}}
	hasViews := slices.ContainsFunc(tables, func(table tableInfo) bool { return table.Materialized != nil })
	if hasViews {
		summary.columns = append(summary.columns, column("view", schema.Varchar))
	}
	for _, table := range tables {
		fields := row.AppendBytes(row.AppendBytes(nil, table.Name), strings.Join(table.Key, ", "))
		if fields = row.AppendInt(fields, int64(len(table.Columns))); table.Error == "" {
			fields = row.AppendInt(fields, table.Rows)
		} else {
			fields = row.AppendNull(fields)
		}
		fields = row.AppendInt(fields, table.Version)
		if hasViews {
			fields = row.AppendBytes(fields, table.Materialized.status())
		}
		summary.rows = append(summary.rows, fields)
	}
	return summary
}

func columnsOf(table *tableInfo) listing {
	columns := listing{columns: []schema.Field{
		column("name", schema.Varchar), column("type", schema.Varchar),
		column("key", schema.Boolean), column("not_null", schema.Boolean), column("default", schema.Varchar),
	}}
	for _, c := range table.Columns {
		fields := row.AppendBytes(row.AppendBytes(nil, c.Name), c.Type)
		fields = row.AppendBool(row.AppendBool(fields, slices.Contains(table.Key, c.Name)), c.NotNull)
		columns.rows = append(columns.rows, row.AppendBytes(fields, c.Default))
	}
	return columns
}

func (l listing) print(console *console, wanted string) error {
	chosen := format.ByName(wanted)
	writer, err := chosen.Open(console.out, l.columns)
	if err != nil {
		return err
	}
	for _, fields := range l.rows {
		if err := writer.Write(fields); err != nil {
			return err
		}
	}
	if err = writer.Close(); err == nil && chosen.ContentType == format.JSON.ContentType {
		_, err = console.out.Write([]byte{'\n'})
	}
	return err
}
