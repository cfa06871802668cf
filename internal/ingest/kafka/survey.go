package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
)

// maxSurveyed bounds the records that a column's type is chosen from.
const maxSurveyed = 10_000

// newColumns chooses columns for what records have and a table lacks. The table may be nil. It returns none unless the
// first record needs one.
func (d *decoder) newColumns(table *schema.Table, records []*kgo.Record) ([]schema.Field, error) {
	options := d.reading
	if table != nil && load.NamesEpoch(options.Epochs, "") {
		options.Epochs = nil // A unit alone is only for columns that exist.
	}
	survey, err := infer.NewTable(&options)
	if err != nil {
		return nil, err
	}
	for i, r := range records[:min(len(records), maxSurveyed)] {
		// The bad ones after the first are met again in their turn.
		if err := d.survey(survey, table, r); err != nil && (i == 0 || !isBad(err)) {
			return nil, err
		}
		if len(survey.Columns) == 0 {
			return nil, nil
		}
	}
	fields, _, err := survey.Choose()
	for i := range fields {
		if hasStruct(fields[i].Type) {
			// A STRUCT could not take a member that later records add.
			fields[i].Type = schema.Type{Kind: schema.JSON}
		}
	}
	return fields, err
}

func hasStruct(t schema.Type) bool {
	return t.Kind == schema.Struct || t.Kind == schema.List && hasStruct(t.Fields[0].Type)
}

// survey leaves a member that has no schema and is null for the record that shows its type.
func (d *decoder) survey(survey *infer.Table, table *schema.Table, r *kgo.Record) error {
	event, err := d.read(r)
	if err == nil {
		// A record that is not sound JSON shows nothing.
		err = d.columns(event, func([]byte, connect.Value) error { return nil })
	}
	if err != nil {
		return err
	}
	return d.columns(event, func(name []byte, member connect.Value) error {
		if member.Schema == nil && json.IsNull(member.Text) {
			return nil
		}
		if table != nil {
			if _, isKnown := table.ColumnIndex(name); isKnown {
				return nil
			}
		}
		return connect.Note(survey, name, member, "", load.Place{})
	})
}

// newTable takes its key from the options, or else from that of Debezium's first record.
func (d *decoder) newTable(fields []schema.Field, first *kgo.Record) (*schema.Table, error) {
	names := slices.Clone(d.key)
	if names == nil && d.format == debeziumFormat && first.Key != nil {
		key, err := d.readKey(first)
		if err == nil && isObject(key.Text) {
			err = json.Members(key.Text, func(name, _ []byte) error {
				names = append(names, string(name))
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return schema.NewTable(d.table, fields, names)
}
