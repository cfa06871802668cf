package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Sources is the command that lists the sources.
type Sources struct {
	Format string `short:"f" placeholder:"NAME" help:"table (the default on a terminal), ndjson (in a pipe), json, csv, arrow, parquet or typed."`

	connection
}

// sourceInfo is an element of GET /sources.
type sourceInfo struct {
	Name, Kind, State, Error string
	Tables                   []string
	Lag                      *float64 `json:"lag_seconds"`
	Rows, Done, Total        int64
}

// Run prints the list.
func (s *Sources) Run() error { return s.run(context.Background(), systemConsole()) }

func (s *Sources) run(ctx context.Context, console *console) error {
	wanted, err := console.chooseFormat(s.Format)
	if err != nil {
		return err
	}
	server, err := s.connect(console)
	if err != nil {
		return err
	}
	answer, err := server.fetch(ctx, request{path: "/sources", repeatable: true})
	if err != nil {
		return err
	}
	var elements []json.RawMessage
	var sources []sourceInfo
	if err := cmp.Or(server.decode(answer, &elements), server.decode(answer, &sources)); err != nil {
		return err
	}
	if wanted == "json" || wanted == "ndjson" {
		return console.printElements(elements, wanted)
	}
	if err := listingOf(sources).print(console, wanted); err != nil {
		return err
	}
	for _, source := range sources {
		if source.Error != "" && source.State != "following" && source.State != "copying" {
			console.note("%s: %s", source.Name, printable(source.Error))
		}
	}
	return nil
}

func listingOf(sources []sourceInfo) listing {
	list := listing{columns: []schema.Field{
		column("name", schema.Varchar), column("kind", schema.Varchar), column("state", schema.Varchar),
		column("lag_seconds", schema.Double), column("rows", schema.BigInt), column("tables", schema.Varchar),
	}}
	for _, source := range sources {
		if source.State == "copying" && source.Total > 0 {
			source.State = fmt.Sprintf("copying, %d%%", min(99, 100*source.Done/source.Total))
		}
		fields := row.AppendBytes(row.AppendBytes(row.AppendBytes(nil, source.Name), source.Kind), source.State)
		if source.Lag == nil {
			fields = row.AppendNull(fields)
		} else {
			fields = row.AppendDouble(fields, *source.Lag)
		}
		list.rows = append(list.rows, row.AppendBytes(row.AppendInt(fields, source.Rows), strings.Join(source.Tables, ", ")))
	}
	return list
}
