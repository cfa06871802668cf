package write

import (
	"bytes"
	"context"
	"errors"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
)

// pointWrite is a write whose rows need no DuckDB: an INSERT of plain values, or a change to the
// row with one key.
type pointWrite struct {
	verb  sqltext.Verb
	table *schema.Table
	// rows holds an INSERT's rows, or one with the key that is changed.
	rows [][]byte
	// reads is set if the outcome depends on the row that the key has, which assignments change.
	reads       bool
	assignments []assignment
}

// assignment sets a column to a value, or with a sign adds the value to it.
type assignment struct {
	position int
	value    []byte
	sign     int64
}

// errNeedsDuckDB sends a point write the usual way, which also words its errors.
var errNeedsDuckDB = errors.New("the write needs DuckDB")

// sharedAttempts is how often a write to a contested row tries before it takes the table's turn alone.
const sharedAttempts = 2

// IsPoint reports whether a step, if it were a whole transaction, would start out as a point write.
func (w *Writer) IsPoint(step Step) bool {
	return w.readPointWrite(step.Statement, step.Settings) != nil
}

func (w *Writer) writePoint(ctx context.Context, step *Step) (Written, error) {
	p := w.readPointWrite(step.Statement, step.Settings)
	if p == nil {
		return Written{}, errNeedsDuckDB
	}
	for attempt := 0; ; attempt++ {
		var alone []schema.TableID
		if attempt >= sharedAttempts {
			alone = append(alone, p.table.ID)
		}
		written, err := p.commit(ctx, w.store, alone)
		if err == nil {
			return written, nil
		}
		// These mean that the table was dropped or altered, and that nothing was written.
		if kind, _ := fault.Classify(err); kind == fault.NotFound || kind == fault.Conflict {
			return Written{}, errNeedsDuckDB
		}
		if !errors.Is(err, store.ErrOvertaken) {
			return Written{}, err
		}
	}
}

func (p *pointWrite) commit(ctx context.Context, data *store.Store, alone []schema.TableID) (Written, error) {
	tx, err := data.Begin(ctx, alone...)
	if err != nil {
		return Written{}, err
	}
	defer tx.Close()
	rows := p.rows
	if p.reads {
		var read schema.Commit
		if rows, read, err = p.meetRow(data, tx, alone == nil); err != nil || rows == nil {
			return Written{Commit: read}, err
		}
	}
	batch, err := tx.Write(p.table, store.Upsert)
	for i := 0; i < len(rows) && err == nil; i++ {
		if p.verb == sqltext.Delete {
			err = batch.Delete(rows[i])
		} else {
			err = batch.Put(rows[i], nil)
		}
	}
	if err != nil {
		return Written{}, err
	}
	receipt, err := tx.Commit(ctx)
	written := Written{Rows: int64(len(rows)), Commit: receipt.Commit}
	if p.verb == sqltext.Insert {
		written.Inserted = written.Rows
	}
	return written, err
}

// meetRow returns the row to write, if any, given the one that the key has at a commit.
func (p *pointWrite) meetRow(data *store.Store, tx *store.Tx, shared bool) ([][]byte, schema.Commit, error) {
	snapshot := data.Acquire()
	defer snapshot.Release()
	table := snapshot.Table(p.table.ID)
	key, err := row.AppendKey(nil, p.table, p.rows[0])
	if err != nil || table == nil || table.Table != p.table {
		return nil, 0, errNeedsDuckDB
	}
	stored, err := snapshot.Get(nil, table, key)
	if err != nil {
		return nil, 0, errNeedsDuckDB
	}
	if shared {
		tx.Expect(p.table, key, snapshot.Commit)
	}
	switch {
	case stored == nil && p.verb == sqltext.Insert, stored != nil && p.verb == sqltext.Delete:
		return p.rows, snapshot.Commit, nil
	case stored == nil || p.assignments == nil:
		return nil, snapshot.Commit, nil
	}
	values := row.Split(nil, stored)
	for _, a := range p.assignments {
		var fits bool
		if values[a.position], fits = a.apply(&p.table.Columns[a.position].Type, values[a.position]); !fits {
			return nil, 0, errNeedsDuckDB
		}
	}
	return [][]byte{appendValues(nil, values)}, snapshot.Commit, nil
}

func appendValues(fields []byte, values [][]byte) []byte {
	for _, value := range values {
		fields = row.AppendValue(fields, value)
	}
	return fields
}

// canAdd reports whether a type's values are whole numbers of a unit that fit an int64.
func canAdd(typ *schema.Type) bool {
	return typ.Kind >= schema.TinyInt && typ.Kind <= schema.BigInt || typ.Kind == schema.Decimal && typ.Precision <= 18
}

func (a assignment) apply(typ *schema.Type, old []byte) (value []byte, fits bool) {
	if a.sign == 0 {
		return a.value, true
	}
	if old == nil {
		return nil, true
	}
	left, right := row.Int(old), row.Int(a.value)
	sum := left + a.sign*right
	value = row.At(row.AppendInt(nil, sum), 0)
	overflowed := right != 0 && (sum > left) != (right > 0 == (a.sign > 0))
	again, err := row.ParseText(nil, typ, row.AppendText(nil, typ, value))
	return value, !overflowed && err == nil && bytes.Equal(row.At(again, 0), value)
}
