package slice

import (
	"context"
	"fmt"
	"math"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// farTimes returns the sizes from which a field's values are far times (expr.FarMoment), and infinite.
// ok is false unless the field has times as numbers.
func (t *Table) farTimes(f *Field) (far, infinite int64, ok bool) {
	switch t.Definition.Columns[f.positions[0]].Type.Kind {
	case schema.Date:
		const day = 24 * 3600 * 1_000_000
		return expr.FarMoment / day, math.MaxInt32, f.Dictionary == nil
	case schema.Timestamp, schema.TimestampTZ:
		return expr.FarMoment, math.MaxInt64, f.Dictionary == nil
	}
	return 0, 0, false
}

// noteFarTimes looks at new rows, whether or not a slice takes them.
func (t *Table) noteFarTimes(rows *block, fields []*Field) {
	for _, f := range fields {
		far, infinite, ok := t.farTimes(f)
		isFar := func(v int64) bool { return max(v, -v) >= far && max(v, -v) < infinite }
		if ok && slices.ContainsFunc(rows.values[f.ID], isFar) {
			t.far.Or(uint64(f.Bit()))
		}
	}
}

// searchFarTimes looks at the whole table. That is quick, since DuckDB knows the bounds of each part of it.
func (j *load) searchFarTimes(ctx context.Context, session *instance.Session) error {
	for _, f := range j.table.fieldsIn(j.own.fields) {
		far, _, ok := j.table.farTimes(f)
		if !ok {
			continue
		}
		typ := j.table.Definition.Columns[f.positions[0]].Type
		spell := func(v int64) string { return expr.Literal(typ, expr.Value{Whole: v}).SQL(nil) }
		const query = "SELECT EXISTS (FROM %s WHERE %s >= %s AND %[2]s < 'infinity') OR " +
			"EXISTS (FROM %[1]s WHERE %[2]s <= %[4]s AND %[2]s > '-infinity')"
		text := fmt.Sprintf(query, replica.Rows(j.table.Definition), j.table.columnOf(f), spell(far), spell(-far))
		fields, err := session.Row(ctx, text, nil)
		if err != nil {
			return err
		} else if row.Bool(row.At(fields, 0)) {
			j.table.far.Or(uint64(f.Bit()))
		}
	}
	return nil
}
