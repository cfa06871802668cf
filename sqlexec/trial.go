package sqlexec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
	"tarn/sqlexec/duck"
)

// trial runs a transaction's statements in the replica, and hands their net effect to the store.
// There, a row that the trial has inserted has ID 0, and one that it has updated has its ID negated.
type trial struct {
	ctx     context.Context
	params  map[string]any
	zone    string
	session *session
	tx      *store.Tx
	changes []*change
	targets []*target
	written Written
}

// target is a table that a trial writes.
type target struct {
	table *schema.Table
	batch *store.Batch
	// ended holds the IDs of the stored rows that the trial has replaced or deleted.
	ended *roaring64.Bitmap
	// pending is set while the replica has new rows that the batch lacks.
	pending bool
	// rekeyed is set if a row has lost its key, so that a new row does not replace it.
	rekeyed bool
	// observed is set if the new rows were shown to the user or to a later statement.
	observed bool
}

const rowID = schema.RowIDColumn

func (t *trial) run(returning Sink) error {
	for i, c := range t.changes {
		var sink Sink
		if i == len(t.changes)-1 && c.returning.Len() > 0 {
			sink, t.written.Returned = returning, returning != nil
		}
		if err := t.runOne(c, t.changes[i+1:], sink); err != nil {
			return err
		}
	}
	for _, target := range t.targets {
		if err := t.collect(target); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) runOne(c *change, later []*change, sink Sink) error {
	if c.table == nil {
		return t.session.stream(t.ctx, c.body.String(), t.params, discard)
	}
	index := slices.IndexFunc(t.targets, func(known *target) bool { return known.table == c.table })
	if index < 0 {
		batch, err := t.tx.Write(c.table, store.Upsert)
		if err != nil {
			return err
		}
		index, t.targets = len(t.targets), append(t.targets, &target{table: c.table, batch: batch, ended: roaring64.New()})
	}
	into, readLater := t.targets[index], slices.ContainsFunc(later, func(next *change) bool { return next.reads(c.table) })
	into.observed = into.observed || readLater || sink != nil
	if sink == nil {
		sink = discard
	}
	if c.verb == sqltext.Insert {
		return t.insert(c, into, readLater, sink)
	}
	return t.modify(c, into, sink)
}

type discarding struct{}

func (discarding) Write([]byte) error { return nil }
func (discarding) Close() error       { return nil }

func discard([]schema.Field) (format.Writer, error) { return discarding{}, nil }

// collect hands the batch what the statements so far have left in the replica.
func (t *trial) collect(into *target) error {
	if into.ended.Remove(0); !into.ended.IsEmpty() && (!into.table.Keyed() || into.rekeyed) {
		if err := into.batch.DeleteRows(into.ended); err != nil {
			return err
		}
	}
	if into.ended.Clear(); !into.pending {
		return nil
	}
	into.pending = false
	return t.session.Each(t.ctx, "SELECT * EXCLUDE ("+rowID+") FROM "+hidden(into.table, "")+" WHERE "+rowID+" <= 0", nil, into.put)
}

func (into *target) put(fields []byte) error { return into.batch.Put(fields, nil) }

func (into *target) end(id []byte) {
	number := row.Int(id)
	into.ended.Add(uint64(max(number, -number)))
}

// modify runs an UPDATE, DELETE or TRUNCATE on the table's copy itself.
func (t *trial) modify(c *change, into *target, sink Sink) error {
	name := schema.Quote(c.name)
	head, body, own := c.head.String(), c.body.String(), name+"."+rowID
	deletesByKey := c.verb != sqltext.Update && c.table.Keyed()
	switch c.verb {
	case sqltext.Update:
		body, into.pending = fmt.Sprintf("SET %s = -abs(%s), %s", rowID, own, c.body.From(1)), true
	case sqltext.Truncate:
		head = "DELETE FROM"
	}
	ownColumns := 1
	if deletesByKey {
		for _, column := range c.table.Columns {
			own += ", " + name + "." + schema.Quote(column.Name)
		}
		ownColumns += len(c.table.Columns)
	}
	if c.returning.Len() > 0 {
		own += ", " + c.returning.String()
	}
	rows, err := t.session.Query(t.ctx, fmt.Sprintf("%s %s AS %s %s\nRETURNING %s", head, hidden(c.table, ""), name, body, own), t.params)
	if err != nil {
		return err
	}
	err = t.drainModified(rows, ownColumns, into, sink)
	if rows.Close(); err != nil || !c.setsKey {
		return err
	}
	// A moved row that came late to its new key would be lost, were it skipped.
	into.rekeyed, into.observed = true, true
	return t.checkUnique(c.table)
}

// drainModified splits each row into the columns that tarn asked for and those that the user did.
func (t *trial) drainModified(rows *duck.Rows, ownColumns int, into *target, sink Sink) error {
	var shown []schema.Field
	for _, column := range rows.Columns[ownColumns:] {
		if column.Name != rowID {
			shown = append(shown, column)
		}
	}
	writer, err := sink(shown)
	if err != nil {
		return err
	}
	var values [][]byte
	var fields []byte
	err = rows.Each(func(returned []byte) error {
		t.written.Rows++
		values = row.Split(values[:0], returned)
		if into.end(values[0]); ownColumns > 1 {
			_, deleted := row.Next(returned)
			if err := into.batch.Delete(deleted[:fieldsLength(deleted, ownColumns-1)]); err != nil {
				return err
			}
		}
		fields = fields[:0]
		for i := ownColumns; i < len(values); i++ {
			if rows.Columns[i].Name != rowID {
				fields = row.AppendValue(fields, values[i])
			}
		}
		return writer.Write(fields)
	})
	if err != nil {
		return err
	}
	return writer.Close()
}

func fieldsLength(fields []byte, count int) int {
	rest := fields
	for range count {
		_, rest = row.Next(rest)
	}
	return len(fields) - len(rest)
}

func (t *trial) checkUnique(table *schema.Table) error {
	key := quoteAll(table.KeyNames())
	found, err := t.session.Row(t.ctx, "SELECT concat_ws(', ', "+key+") FROM "+hidden(table, "")+" GROUP BY "+key+" HAVING count(*) > 1 LIMIT 1", nil)
	if found != nil {
		return fault.Bad(fault.StateConstraint, "the UPDATE would give two rows of table %q the key %s = %s", table.Name, strings.Join(table.KeyNames(), ", "), fault.Excerpt(row.At(found, 0)))
	}
	return err
}
