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
	for i, column := range r.vectors {
		columns, allNull = append(columns, schema.Field{Name: r.Columns[i].Name, Type: column.stored()}), append(allNull, column.form == c.TypeSQLNull)
	}
	return columns, allNull
}

func (v *vector) stored() schema.Type {
	if kind, inNanoseconds := inMicroseconds[v.form]; inNanoseconds {
		return schema.Type{Kind: kind}
	}
	typ := v.typ
	typ.Fields = slices.Clone(typ.Fields)
	for i, child := range v.children {
		typ.Fields[i].Type = child.stored()
	}
	return typ
}
