package duck

import (
	"slices"

	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/schema"
)

var inMicroseconds = map[c.Type]schema.Kind{c.TypeTimestampNS: schema.Timestamp, c.TypeTimestampTZNS: schema.TimestampTZ, c.TypeTimeNS: schema.Time}

// StoredColumns returns the columns with the nearest types that a table can hold, and says which
// have DuckDB's type for nothing but NULL.
func (r *Rows) StoredColumns() (columns []schema.Field, allNull []bool) {
	for i, column := range r.readers {
		columns, allNull = append(columns, schema.Field{Name: r.Columns[i].Name, Type: column.stored()}), append(allNull, column.form == c.TypeSQLNull)
	}
	return columns, allNull
}

func (r *reader) stored() schema.Type {
	if kind, inNanoseconds := inMicroseconds[r.form]; inNanoseconds {
		return schema.Type{Kind: kind}
	}
	typ := r.typ
	typ.Fields = slices.Clone(typ.Fields)
	for i, child := range r.children {
		typ.Fields[i].Type = child.stored()
	}
	return typ
}
