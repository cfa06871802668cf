package client

import (
	"context"
	"fmt"
	"net/url"
	"strings"
)

// Get is the command that looks a row up by its key.
type Get struct {
	Table   string     `arg:"" help:"A table with a primary key."`
	Key     []verbatim `arg:"" sep:"none" help:"One argument for each part of the key."`
	Columns []string   `placeholder:"A,B" help:"Print only these columns."`
	Format  string     `short:"f" placeholder:"NAME" help:"table (the default on a terminal), ndjson (in a pipe), json, csv, arrow, parquet or typed."`
	connection
}

// Help gives the examples for --help.
func (*Get) Help() string {
	return `Exits with 3 if the key is absent.

Examples:

  tarn get users 42
  tarn get prices NO-1 2026-01-02 --columns price,currency
  tarn get readings -- -5`
}

// Run prints the row.
func (g *Get) Run() error { return g.run(context.Background(), systemConsole()) }

func (g *Get) run(ctx context.Context, console *console) error {
	wanted, err := console.chooseFormat(g.Format)
	if err != nil {
		return err
	}
	server, err := g.connect(console)
	if err != nil {
		return err
	}
	// An absent key is a success to the server, and only NDJSON shows it by having no bytes.
	found, err := server.fetch(ctx, g.lookup("ndjson"))
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return fail(exitKeyNotFound, "table %s has no row with the key %s", g.Table, strings.Trim(fmt.Sprintf("%q", g.Key), "[]"))
	case wanted != "ndjson":
		return server.print(ctx, g.lookup(wanted))
	}
	_, err = console.out.Write(found)
	return err
}

func (g *Get) lookup(format string) request {
	parts := make([]string, len(g.Key))
	for i, part := range g.Key {
		parts[i] = url.PathEscape(string(part))
	}
	query := url.Values{"format": {format}}
	if len(g.Columns) > 0 {
		query.Set("columns", strings.Join(g.Columns, ","))
	}
	return request{path: "/lookup/" + url.PathEscape(g.Table) + "/" + strings.Join(parts, ","), query: query, repeatable: true}
}
