// Package debezium reads Debezium's change events, from the records of a topic or from a file.
package debezium

import (
	"bytes"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
)

// Op is what an event does to a table.
type Op int

// The operations. Nothing is that of a tombstone or a logical message, and Insert also that of a snapshot's read.
const (
	Nothing Op = iota
	Insert
	Update
	Delete
	Truncate
)

var ops = map[string]Op{`"c"`: Insert, `"r"`: Insert, `"u"`: Update, `"d"`: Delete, `"t"`: Truncate, `"m"`: Nothing}

// Event is valid as long as the text that it was read from.
type Event struct {
	Op            Op
	Before, After connect.Value
	// Origin is the text of its place in the database's log, which the two events of a changed key share.
	Origin []byte
}

// Reader reads one event at a time. The zero value is ready for use.
type Reader struct {
	connect.Schemas
	row          connect.Row
	placeholders placeholders
	// before has the members of the current event's old row by their folded names, once one has been asked for.
	before map[string]connect.Value
}

// Parse takes an envelope apart. It may be wrapped with its schema.
func (r *Reader) Parse(envelope connect.Value) (e Event, err error) {
	if envelope, err = r.Unwrap(envelope); err != nil || string(envelope.Text) == "null" {
		return e, err
	}
	var op []byte
	err = envelope.Members(func(name []byte, member connect.Value) error {
		switch string(name) {
		case "op":
			op = member.Text
		case "before":
			e.Before = member
		case "after":
			e.After = member
		case "source":
			e.Origin = member.Text
		}
		return nil
	})
	var isKnown bool
	switch e.Op, isKnown = ops[string(op)]; {
	case err != nil:
	case op == nil:
		err = fault.Bad(fault.StateBadData, `this is no event of Debezium, since it has no "op"; flattened rows are read without format=debezium`)
	case !isKnown:
		err = fault.Bad(fault.StateBadData, `the event's "op" is %s, and not c, r, u, d, t or m`, fault.Excerpt(op))
	case (e.Op == Insert || e.Op == Update) && !e.After.IsObject():
		err = fault.Bad(fault.StateBadData, `the event's "after" is no object, so it has no row`)
	}
	return e, err
}

// Columns visits the members of an event's row that can show a new table's columns.
func (r *Reader) Columns(e Event, options *load.Options, visit func(name []byte, member connect.Value) error) error {
	if e.Op != Insert && e.Op != Update {
		return nil
	}
	return e.After.Members(func(name []byte, member connect.Value) error {
		if r.placeholders.has(options, member.Text) {
			member.Text = []byte("null")
		}
		return visit(name, member)
	})
}

// Apply emits the rows of an event.
func (r *Reader) Apply(e Event, rows *load.Assembler) error {
	switch {
	case e.Op == Nothing:
		return nil
	case e.Op == Truncate:
		return rows.Options.Truncate()
	case e.Op != Insert && !rows.Table.Keyed():
		return fault.Bad(fault.StateBadData, "an update or a delete needs a primary key, and table %q has none", rows.Table.Name)
	case e.Op == Delete && !e.Before.IsObject():
		return fault.Bad(fault.StateBadData, `the delete has no "before"; give the original table a primary key or a replica identity`)
	case e.Op == Delete:
		return r.Delete(e.Before, rows)
	}
	r.before = nil
	moves := e.Op == Update && r.changesKey(e, rows)
	r.row.Begin(rows)
	err := e.After.Members(func(name []byte, member connect.Value) error {
		if r.placeholders.has(rows.Options, member.Text) {
			return r.keep(e, name, rows, moves)
		}
		return r.row.Set(name, member)
	})
	if err == nil {
		err = rows.Finish()
	}
	if err == nil && moves {
		// The version is that of the new row, so that no fault in the old one leaves the event half done.
		err = r.emitDelete(e.Before, e.After, rows)
	}
	return err
}

// keep fills in an unchanged value. Only a key, or a row that moves to another, cannot leave that to the table.
func (r *Reader) keep(e Event, name []byte, rows *load.Assembler, moves bool) error {
	position, isKnown := rows.Table.ColumnIndex(name)
	needsValue := moves || isKnown && slices.Contains(rows.Table.Key, position)
	if needsValue || !isKnown {
		if before := r.memberBefore(e, name); !json.IsNull(before.Text) && !r.placeholders.has(rows.Options, before.Text) {
			return r.row.Set(name, before)
		}
	}
	switch {
	case !isKnown:
		return nil
	case needsValue || !rows.Table.Keyed():
		return errNoEarlierRow
	}
	rows.Keep(position)
	return nil
}

func (r *Reader) memberBefore(e Event, name []byte) connect.Value {
	if r.before == nil && e.Before.IsObject() {
		r.before = map[string]connect.Value{}
		_ = e.Before.Members(func(name []byte, member connect.Value) error { // Parse has checked the text.
			r.before[schema.Fold(string(name))] = member
			return nil
		})
	}
	return r.before[schema.Fold(string(name))]
}

// changesKey is for a table whose key is not the original's. For that, Debezium sends a delete and an insert.
func (r *Reader) changesKey(e Event, rows *load.Assembler) bool {
	if !e.Before.IsObject() {
		return false
	}
	var keys [2][]byte
	for i, state := range []connect.Value{e.Before, e.After} {
		r.row.Begin(rows)
		err := eachOf(state, rows.Table, rows.Table.Key, func(name []byte, member connect.Value) error {
			if r.placeholders.has(rows.Options, member.Text) {
				return r.keep(e, name, rows, true)
			}
			return r.row.Set(name, member)
		})
		if err == nil {
			err = rows.MarkDeleted()
		}
		if err == nil {
			keys[i], err = rows.Key()
		}
		if err != nil {
			return false
		}
	}
	return !bytes.Equal(keys[0], keys[1])
}

// Delete emits a delete of the key that an object has.
func (r *Reader) Delete(object connect.Value, rows *load.Assembler) error {
	return r.emitDelete(object, object, rows)
}

// emitDelete reads only the key and the version, since Debezium may fill the other columns with anything.
func (r *Reader) emitDelete(withKey, withVersion connect.Value, rows *load.Assembler) error {
	table := rows.Table
	r.row.Begin(rows)
	err := eachOf(withKey, table, table.Key, r.row.Set)
	if version := table.Position(table.Options.VersionColumn); err == nil && version >= 0 && !slices.Contains(table.Key, version) {
		err = eachOf(withVersion, table, []int{version}, r.row.Set)
	}
	if err == nil {
		err = rows.MarkDeleted()
	}
	if err != nil {
		return err
	}
	return rows.Finish()
}

// eachOf visits the members of an object that are for some columns.
func eachOf(object connect.Value, table *schema.Table, positions []int, visit func(name []byte, member connect.Value) error) error {
	return object.Members(func(name []byte, member connect.Value) error {
		if position, isKnown := table.ColumnIndex(name); isKnown && slices.Contains(positions, position) {
			return visit(name, member)
		}
		return nil
	})
}
