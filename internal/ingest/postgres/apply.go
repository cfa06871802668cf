package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/source"
)

// applier writes whole transactions to one commit.
type applier struct {
	*follower
	tx source.Tx
	// targets has one for each origin.
	targets []target
	earlier earlierRows
	reader  messageReader
	// only is the one target that is being written, or nil.
	only *target

	fields, oldFields, oldKey, newKey []byte
}

// target is a table that may be written.
type target struct {
	table *schema.Table
	// firstNew is the position from which its columns are added in this commit.
	firstNew int
	// truncates counts the TRUNCATEs that are yet to come. Only what follows the last is written.
	truncates int
	batch     source.Batch
}

func (f *follower) newApplier(tx source.Tx) *applier {
	a := &applier{follower: f, tx: tx, targets: make([]target, len(f.origins)), earlier: newEarlierRows(f.sink.TempDir())}
	catalog := f.sink.Catalog()
	for i, o := range f.origins {
		a.targets[i] = target{table: catalog.Table(o.Name), firstNew: len(o.Columns)}
	}
	return a
}

func (a *applier) close() { a.earlier.close() }

func (a *applier) addColumns(added [][]schema.Column) error {
	for i, columns := range added {
		if t := &a.targets[i]; columns != nil {
			old := t.table
			t.table = old.WithColumns(columns)
			if err := a.tx.Define(old, t.table); err != nil {
				return fmt.Errorf("a new column of %s cannot be taken unless it is changed in Postgres: %w", a.origins[i].Path, err)
			}
		}
	}
	return nil
}

// Past togetherBytes the tables are written one after the other, and those with more than loggedBytes straight to the
// lake. Otherwise each would hold some megabytes until the commit.
const togetherBytes, loggedBytes = 8 << 20, 32 << 10

func (a *applier) apply(ctx context.Context, transactions []*transaction) error {
	if len(a.origins) == 1 || sizeOf(transactions) <= togetherBytes {
		return a.applyTogether(transactions)
	}
	parts, err := a.reader.byOrigin(transactions, a.origins, a.sink.TempDir())
	for i, part := range parts {
		if a.only = &a.targets[i]; err == nil {
			err = a.applyTogether(parts[i : i+1])
		}
		if err == nil && a.only.batch != nil && part.messages.Size > loggedBytes {
			err = a.only.batch.Stage(ctx)
		}
		part.discard()
	}
	return err
}

func (a *applier) applyTogether(transactions []*transaction) error {
	if slices.ContainsFunc(transactions, func(t *transaction) bool { return t.needsSurvey }) {
		if err := a.each(transactions, maps.Clone(a.relations), a.survey, a.expectTruncate); err != nil {
			return err
		}
	}
	return a.each(transactions, a.relations, a.write, func(t *target) error {
		t.truncates--
		return nil
	})
}

// each visits the changes to the source's tables, and keeps relations up to date.
func (a *applier) each(transactions []*transaction, relations map[uint32]*relation, change func(rowChange) error, truncate func(*target) error) error {
	return a.reader.each(transactions, func(encoded []byte) error {
		message, err := pglogrepl.Parse(encoded)
		switch m := message.(type) {
		case *pglogrepl.RelationMessage:
			relations[m.RelationID], err = a.bind(m, func(origin int) int { return a.targets[origin].firstNew })
		case *pglogrepl.TruncateMessage:
			err = a.eachTruncated(m.RelationIDs, truncate)
		default:
			if c := changeOf(message, relations); c.relation != nil {
				err = change(c)
			}
		}
		return err
	})
}

// eachTruncated cannot follow a TRUNCATE of some partitions, since a table does not know where its rows came from.
func (a *applier) eachTruncated(oids []uint32, visit func(*target) error) error {
	for i, o := range a.origins {
		count := 0
		for _, oid := range oids {
			if o.leaf(oid) != nil {
				count++
			}
		}
		if count > 0 && count < len(o.Leaves) {
			return errCopyAgain
		} else if count > 0 && (a.only == nil || a.only == &a.targets[i]) {
			if err := visit(&a.targets[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *applier) expectTruncate(t *target) (err error) {
	if t.truncates++; t.batch == nil {
		t.batch, err = a.tx.Write(t.table, source.Replace)
	}
	return err
}

// survey notes the rows whose values a later update will leave out.
func (a *applier) survey(c rowChange) error {
	if c.old == nil || c.new == nil || !hasUnchanged(c.new) {
		return nil
	}
	if err := a.readOldKey(c); err != nil {
		return err
	}
	return a.earlier.expect(c.origin, a.oldKey)
}

// readOldKey sets oldKey, and oldFields to a row that has only that.
func (a *applier) readOldKey(c rowChange) (err error) {
	table, fields := a.targets[c.origin].table, a.oldFields[:0]
	for position := range table.Columns {
		if !slices.Contains(table.Key, position) {
			fields = row.AppendNull(fields)
		} else if value := c.value(c.old, position); value.DataType != pglogrepl.TupleDataTypeText {
			return errCopyAgain
		} else if fields, err = a.appendColumn(fields, table, position, value.Data); err != nil {
			return err
		}
	}
	a.oldFields = fields
	a.oldKey, err = row.AppendKey(a.oldKey[:0], table, fields)
	return a.explainRow(table, err)
}

func (a *applier) write(c rowChange) (err error) {
	t := &a.targets[c.origin]
	if t.truncates > 0 {
		return nil
	}
	if t.batch == nil {
		if t.batch, err = a.tx.Write(t.table, source.Upsert); err != nil {
			return err
		}
	}
	if c.old != nil {
		if err := a.readOldKey(c); err != nil {
			return err
		}
	}
	if c.new == nil {
		return a.explainRow(t.table, t.batch.Delete(a.oldFields))
	}
	if err := a.readNew(c); err != nil {
		return err
	}
	if a.newKey, err = row.AppendKey(a.newKey[:0], t.table, a.fields); err == nil && c.old != nil && !bytes.Equal(a.oldKey, a.newKey) {
		err = t.batch.Delete(a.oldFields)
	}
	if err == nil {
		err = cmp.Or(t.batch.Put(a.fields, nil), a.earlier.offer(c.origin, a.newKey, a.fields))
	}
	return a.explainRow(t.table, err)
}

// readNew sets fields to the whole row.
func (a *applier) readNew(c rowChange) (err error) {
	table, fields := a.targets[c.origin].table, a.fields[:0]
	var before []byte
	if hasUnchanged(c.new) && c.old == nil {
		return errCopyAgain
	} else if hasUnchanged(c.new) {
		if before, err = a.rowBefore(c.origin); err != nil {
			return err
		}
	}
	for position := range table.Columns {
		switch value, fill := c.value(c.new, position), table.Columns[position].Fill; {
		case value == nil && len(fill) > 0:
			fields = append(fields, fill...)
		case value == nil, value.DataType == pglogrepl.TupleDataTypeNull:
			fields = row.AppendNull(fields)
		case value.DataType == pglogrepl.TupleDataTypeToast:
			fields = row.AppendValue(fields, row.At(before, position))
		default:
			if fields, err = a.appendColumn(fields, table, position, value.Data); err != nil {
				return err
			}
		}
	}
	a.fields = fields
	return nil
}

// rowBefore returns the row of oldKey.
func (a *applier) rowBefore(origin int) ([]byte, error) {
	fields, err := a.earlier.take(origin, a.oldKey)
	if fields == nil && err == nil {
		fields, err = a.tx.Get(a.targets[origin].table, a.oldKey)
	}
	if fields == nil && err == nil {
		return nil, errCopyAgain
	}
	return fields, err
}
