package kafka

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
	"tarn/internal/ingest/source"
)

var rejectColumns = []schema.Field{
	{Name: "topic", Type: schema.Type{Kind: schema.Varchar}},
	{Name: "kafka_partition", Type: schema.Type{Kind: schema.Integer}},
	{Name: "kafka_offset", Type: schema.Type{Kind: schema.BigInt}},
	{Name: "produced_at", Type: schema.Type{Kind: schema.TimestampTZ}},
	{Name: "error", Type: schema.Type{Kind: schema.Varchar}},
	{Name: "key", Type: schema.Type{Kind: schema.Blob}},
	{Name: "value", Type: schema.Type{Kind: schema.Blob}},
}

// These leave a reject room in a row. The rest of a longer key, value or error is dropped.
const maxRejectedValue, maxRejectedText = schema.MaxRowBytes - 1<<20, 256 << 10

// findRejects returns a table whose ID is 0 if it has yet to be made.
func findRejects(catalog *schema.Catalog, name string) (*schema.Table, error) {
	table, err := findTable(catalog, name)
	if err != nil {
		return nil, err
	} else if table == nil {
		return schema.NewTable(name, rejectColumns, nil)
	}
	for _, field := range rejectColumns {
		if position, isKnown := table.ColumnIndex([]byte(field.Name)); !isKnown || !table.Columns[position].Type.Equal(field.Type) {
			return nil, badOption("table %q cannot take rejects, since it has no column %s %s; name another with rejects=", name, field.Name, field.Type)
		}
	}
	return table, nil
}

// rejects writes the bad records of one commit.
type rejects struct {
	rows load.Assembler
}

func beginRejects(tx source.Tx, catalog *schema.Catalog, name string) (*rejects, error) {
	table, err := findRejects(catalog, name)
	if err != nil {
		return nil, err
	}
	batch, err := tx.Write(table, source.Upsert)
	if err != nil {
		return nil, err
	}
	r := new(rejects)
	return r, r.rows.Reset(table, &load.Options{Default: tx.Defaults(table)}, func(r load.Row) error { return batch.Put(r.Fields, nil) })
}

func (r *rejects) add(record *kgo.Record, cause error) error {
	message := cause.Error()
	fields := row.AppendBytes(nil, record.Topic)
	fields = row.AppendInt(row.AppendInt(fields, int64(record.Partition)), record.Offset)
	if micros, fits := parse.ToMicros(record.Timestamp.UnixMilli(), arrow.Millisecond); fits && micros >= 0 {
		fields = row.AppendInt(fields, micros)
	} else {
		fields = row.AppendNull(fields)
	}
	fields = row.AppendBytes(fields, strings.ToValidUTF8(message[:min(len(message), maxRejectedText)], "\ufffd"))
	fields = row.AppendValue(fields, record.Key[:min(len(record.Key), maxRejectedText)])
	fields = row.AppendValue(fields, record.Value[:min(len(record.Value), maxRejectedValue)])
	r.rows.Begin()
	for i, value := range row.Split(nil, fields) {
		position, _ := r.rows.Table.ColumnIndex([]byte(rejectColumns[i].Name))
		if err := r.rows.Set(position, row.AppendValue(r.rows.Values, value), nil); err != nil {
			return err
		}
	}
	return r.rows.Finish()
}
