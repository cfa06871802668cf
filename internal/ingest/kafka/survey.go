package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/debezium"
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
	inferred, err := infer.NewTable(&options)
	if err != nil {
		return nil, err
	}
	survey := survey{Table: inferred, decoder: d, table: table, names: map[string]bool{}}
	for i, r := range records[:min(len(records), maxSurveyed)] {
		// The bad ones after the first are met again in their turn.
		if err := survey.note(r); err != nil && (i == 0 || !isBad(err)) {
			return nil, err
		}
		if len(survey.Columns) == 0 {
			return nil, nil
		}
	}
	fields, _, err := survey.Choose()
	for i := range fields {
		if needsJSON(fields[i].Type) {
			fields[i].Type = schema.Type{Kind: schema.JSON}
		}
	}
	return fields, err
}

// maxListDepth is well within what a table can store.
const maxListDepth = 16

// needsJSON is true of a STRUCT too, which could not take a member that later records add.
func needsJSON(t schema.Type) bool {
	for depth := 0; t.Kind == schema.List && depth < maxListDepth; depth++ {
		t = t.Fields[0].Type
	}
	return t.Kind.IsNested()
}

// survey gathers the columns that a table lacks. The table may be nil.
type survey struct {
	*infer.Table
	decoder *decoder
	table   *schema.Table
	// names has the folded ones of the columns so far.
	names map[string]bool
}

// note takes nothing from a record whose members cannot all be columns, or the first record would get the blame.
func (s *survey) note(r *kgo.Record) error {
	event, err := s.decoder.read(r)
	if err != nil {
		return err
	}
	room, added := schema.MaxColumns-len(s.names), map[string]bool{}
	if s.table != nil {
		room -= len(s.table.Columns)
	}
	err = s.eachUnknown(event, func(name []byte, _ connect.Value) error {
		folded := schema.Fold(string(name))
		if s.names[folded] {
			return nil
		}
		if added[folded] = true; len(added) > room {
			return fault.Bad(fault.StateLimit, "the record's fields would give the table more than %d columns", schema.MaxColumns)
		}
		_, err := schema.NewTable("any", []schema.Field{{Name: string(name), Type: schema.Type{Kind: schema.Varchar}}}, nil)
		return err
	})
	if err != nil {
		return err
	}
	maps.Copy(s.names, added)
	return s.eachUnknown(event, func(name []byte, member connect.Value) error {
		return connect.Note(s.Table, name, member, "", load.Place{})
	})
}

// eachUnknown leaves a member that has no schema and is null for the record that shows its type.
func (s *survey) eachUnknown(e debezium.Event, visit func(name []byte, member connect.Value) error) error {
	return s.decoder.columns(e, func(name []byte, member connect.Value) error {
		if member.Schema == nil && json.IsNull(member.Text) || load.IsReserved(name) {
			return nil
		}
		if s.table != nil {
			if _, isKnown := s.table.ColumnIndex(name); isKnown {
				return nil
			}
		}
		return visit(name, member)
	})
}

// newTable takes its key from the options, or else from that of Debezium's first record.
func (d *decoder) newTable(fields []schema.Field, first *kgo.Record) (*schema.Table, error) {
	names := slices.Clone(d.key)
	if names == nil && d.format == debeziumFormat && first.Key != nil {
		key, err := d.readKey(first)
		if err == nil && key.IsObject() {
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
