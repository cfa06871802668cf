package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/debezium"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// decoder reads records in a source's format. What it returns is valid until it reads the next.
type decoder struct {
	*settings
	registry           registry
	object             json.Object
	events             debezium.Reader
	row                connect.Row
	valueText, keyText []byte
}

func newDecoder(ctx context.Context, s *settings, client *sr.Client) *decoder {
	return &decoder{settings: s, registry: registry{ctx: ctx, client: client}}
}

// isBad reports whether an error is the fault of one record.
func isBad(err error) bool { return err != nil && (&load.Options{SkipBad: true}).Skips(err) }

var errEmpty = fault.Bad(fault.StateBadData, "the value is empty, and a tombstone's must be null")

// read gives any record as an event. A tombstone is a delete without a row, and a plain row an insert.
func (d *decoder) read(r *kgo.Record) (e debezium.Event, err error) {
	value := connect.Value{Text: r.Value}
	switch {
	case r.Attrs.IsControl():
		return e, nil
	case r.Value == nil && r.Key == nil && d.format == debeziumFormat:
		// It follows the delete of a row that has no key.
		return e, nil
	case r.Value == nil:
		return debezium.Event{Op: debezium.Delete}, nil
	case len(r.Value) == 0:
		return e, errEmpty
	case d.format == avroFormat, d.format == debeziumFormat && isFramed(r.Value):
		if value, err = d.registry.decode(d.valueText[:0], r.Value); err != nil {
			return e, err
		}
		d.valueText = value.Text
	case isFramed(r.Value):
		return e, fault.Bad(fault.StateBadData, "the value is no JSON, and starts as those of a schema registry do; for Avro, give format='avro'")
	}
	if d.format == debeziumFormat {
		return d.events.Parse(value)
	}
	return debezium.Event{Op: debezium.Insert, After: value}, nil
}

// apply emits the rows of a record's event.
func (d *decoder) apply(r *kgo.Record, e debezium.Event, rows *load.Assembler) (err error) {
	switch {
	case e.Op == debezium.Delete && json.IsNull(e.Before.Text):
		return d.deleteKey(r, rows)
	case d.format == debeziumFormat, e.Op == debezium.Nothing:
		return d.events.Apply(e, rows)
	case d.format == avroFormat:
		d.row.Begin(rows)
		err = e.After.Members(d.row.Set)
	default:
		err = d.object.Read(rows, r.Value)
	}
	if err != nil {
		return err
	}
	return rows.Finish()
}

// columns visits the members of an event's row.
func (d *decoder) columns(e debezium.Event, visit func(name []byte, member connect.Value) error) error {
	switch {
	case d.format == debeziumFormat:
		return d.events.Columns(e, &d.reading, visit)
	case e.Op == debezium.Insert:
		return e.After.Members(visit)
	}
	return nil
}

func (d *decoder) deleteKey(r *kgo.Record, rows *load.Assembler) error {
	table := rows.Table
	if !table.Keyed() {
		return fault.Bad(fault.StateBadData, "the record deletes its key, and table %q has no primary key", table.Name)
	} else if r.Key == nil {
		return fault.Bad(fault.StateBadData, "the record has neither a row nor a key")
	}
	key, err := d.readKey(r)
	if err == nil && !key.IsObject() {
		key, err = d.nameKey(key, table)
	}
	switch {
	case err != nil:
	case d.format == jsonFormat && key.Schema == nil:
		// It is spelled as in a row, and not as Debezium would.
		err = d.deletePlain(key, rows)
	case d.format == debeziumFormat && !hasKeyOf(table, key):
		err = errOtherKey
	default:
		err = d.events.Delete(key, rows)
	}
	if err != nil && !errors.Is(err, errCommitFirst) {
		return fmt.Errorf("the key %#q: %w", fault.Excerpt(r.Key), err)
	}
	return err
}

// errOtherKey is for a table whose key is not Debezium's. Only the event of a delete has the other columns.
var errOtherKey = fault.Bad(fault.StateBadData, "it lacks a column of the table's key, and no delete with the whole row has come right before it")

func hasKeyOf(table *schema.Table, key connect.Value) bool {
	missing := slices.Clone(table.Key)
	_ = json.Members(key.Text, func(name, _ []byte) error { // A key that is no sound JSON lacks the rest.
		if position, isKnown := table.ColumnIndex(name); isKnown {
			missing = slices.DeleteFunc(missing, func(each int) bool { return each == position })
		}
		return nil
	})
	return len(missing) == 0
}

func (d *decoder) deletePlain(key connect.Value, rows *load.Assembler) error {
	d.object.Begin(rows)
	err := json.Members(key.Text, func(name, value []byte) error {
		if _, isKnown := rows.Table.ColumnIndex(name); !isKnown {
			return nil
		}
		return d.object.Set(name, value)
	})
	if err == nil {
		err = rows.MarkDeleted()
	}
	if err != nil {
		return err
	}
	return rows.Finish()
}

// readKey gives JSON. A key that is no Avro, no object and no string is text as it stands.
func (d *decoder) readKey(r *kgo.Record) (key connect.Value, err error) {
	if d.format != jsonFormat && isFramed(r.Key) {
		key, err = d.registry.decode(d.keyText[:0], r.Key)
		d.keyText = key.Text
		return key, err
	}
	var s parse.Scanner
	s.Reset(r.Key)
	if first := s.Peek(); (first == '{' || first == '"') && s.SkipValue() == nil && s.AtEnd() {
		return d.events.Unwrap(connect.Value{Text: bytes.TrimSpace(r.Key)})
	}
	if s.Reset(r.Key); d.format == debeziumFormat && s.SkipValue() == nil && s.AtEnd() && parse.IsPlainNumber(r.Key) {
		return connect.Value{Text: r.Key}, nil
	}
	d.keyText = format.AppendString(d.keyText[:0], r.Key)
	return connect.Value{Text: d.keyText}, nil
}

// nameKey makes an object of a key that is one value.
func (d *decoder) nameKey(key connect.Value, table *schema.Table) (connect.Value, error) {
	if len(table.Key) != 1 {
		return key, fault.Bad(fault.StateBadData, "it must be an object, since the key of table %q has several columns", table.Name)
	}
	name := table.KeyNames()[0]
	named := connect.Value{Text: fmt.Appendf(nil, "{%s:%s}", format.AppendString(nil, name), key.Text)}
	if key.Schema != nil {
		field := *key.Schema
		field.Field, named.Schema = name, &connect.Schema{Fields: []*connect.Schema{&field}}
	}
	return named, nil
}
