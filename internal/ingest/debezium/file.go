package debezium

import (
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
)

// Read gives the events of a file of JSON to an assembler.
func Read(f *load.File, rows *load.Assembler) error {
	var r Reader
	return json.Each(f, func(text []byte, _ load.Place) error {
		event, err := r.Parse(connect.Value{Text: text})
		if err != nil {
			return err
		}
		return r.Apply(event, rows)
	}, rows.Reject)
}

// Infer adds the columns of a file's events to a new table.
func Infer(f *load.File, table *infer.Table) error {
	var r Reader
	return json.Each(f, func(text []byte, at load.Place) error {
		event, err := r.Parse(connect.Value{Text: text})
		if err != nil {
			return err
		}
		return r.Columns(event, f.Options, func(name []byte, member connect.Value) error {
			return connect.Note(table, name, member, f.Name, at)
		})
	}, f.Options.Skip)
}
