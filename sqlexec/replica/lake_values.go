package replica

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/lake"
)

// unreadable, with a table's ID, is the error of a query that meets a stored text which DuckDB will not take
// for its type. No user's error can pass for it.
var unreadable = "unreadable " + unreadableToken + " in table %d;"

var unreadableToken = rand.Text()

// maxLakeNesting bounds the depth of a type that is read from the lake. The text of a conversion grows with its square.
const maxLakeNesting = 8

// readsExactly reports whether DuckDB can give every column of a table from the lake's files just as it was stored.
func readsExactly(table *schema.Table) bool {
	return !slices.ContainsFunc(table.Columns, func(column schema.Column) bool {
		return !convertible(column.Type, 0) || column.Type.Kind.IsNested() && fillOf(column) != nil
	})
}

func convertible(t schema.Type, depth int) bool {
	// DuckDB refuses to build a map with two keys that it finds equal, though their bytes may differ.
	if depth > maxLakeNesting || t.Kind == schema.Map && !equalOnlyIfSame(t.Fields[0].Type) {
		return false
	}
	return !slices.ContainsFunc(t.Fields, func(field schema.Field) bool { return !convertible(field.Type, depth+1) })
}

func equalOnlyIfSame(t schema.Type) bool {
	return t.Kind.Family() != schema.FloatFamily && t.Kind != schema.Interval &&
		!slices.ContainsFunc(t.Fields, func(field schema.Field) bool { return !equalOnlyIfSame(field.Type) })
}

func fillOf(column schema.Column) []byte {
	if len(column.Fill) == 0 {
		return nil
	}
	return row.At(column.Fill, 0)
}

// lakeColumns spells the select list that gives a table's columns from a file of one of its layouts.
func lakeColumns(table *schema.Table, layout uint32) string {
	stored, list := table.ColumnsAt(layout), make([]string, len(table.Columns))
	for i, column := range table.Columns {
		c := converter{table: table.ID}
		position := slices.IndexFunc(stored, func(old schema.Column) bool { return old.ID == column.ID })
		if position < 0 {
			list[i] = c.constant(column.Type, fillOf(column))
		} else if list[i] = c.column(&stored[position]); !stored[position].Type.Equal(column.Type) {
			// Only a row that has been deleted can fail to fit the wider type.
			list[i] = "TRY_CAST(" + list[i] + " AS " + column.Type.String() + ")"
		}
		list[i] += " AS " + schema.Quote(column.Name)
	}
	return strings.Join(list, ", ")
}

// converter spells the way from what a file has of one column to its values, whatever a query's time zone.
type converter struct {
	table  schema.TableID
	stored *schema.Column
	// ordinal counts the struct fields that it has met.
	ordinal int
}

func (c *converter) column(stored *schema.Column) string {
	c.stored = stored
	return c.convert(aliasOf(stored), stored.Type, 0)
}

// aliasOf is what a query calls a file's column, whose own name might hide one of DuckDB's, or another's alias.
func aliasOf(column *schema.Column) string { return fmt.Sprint(`"#column `, column.ID, `"`) }

func aliasesOf(table *schema.Table, layout uint32) string {
	aliases := []string{rowID}
	for _, column := range table.ColumnsAt(layout) {
		aliases = append(aliases, aliasOf(&column))
	}
	return strings.Join(aliases, ", ")
}

func (c *converter) convert(value string, t schema.Type, depth int) string {
	element := fmt.Sprint("e", depth)
	switch {
	case isStoredAsItself(t):
		return value
	case t.Kind == schema.List:
		inner := c.convert(element, t.Fields[0].Type, depth+1)
		return fmt.Sprintf("list_transform(%s, lambda %s: %s)", value, element, inner)
	case t.Kind == schema.Map:
		key := c.convert("struct_extract("+element+", 'key')", t.Fields[0].Type, depth+1)
		item := c.convert("struct_extract("+element+", 'value')", t.Fields[1].Type, depth+1)
		const form = "map_from_entries(list_transform(map_entries(%s), lambda %s: {'key': %s, 'value': %s}))"
		return fmt.Sprintf(form, value, element, key, item)
	case t.Kind == schema.Struct:
		fields := make([]string, len(t.Fields))
		for i, field := range t.Fields {
			c.ordinal++
			stored := fmt.Sprintf("struct_extract(%s, %s)", value, sqltext.Quote(c.stored.StoredName(c.ordinal, field.Name)))
			fields[i] = schema.Quote(field.Name) + " := " + c.convert(stored, field.Type, depth+1)
		}
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END", value, strings.Join(fields, ", "))
	case t.Kind == schema.Time:
		const form = "CASE WHEN %s = %d THEN TIME '24:00:00' ELSE TIME '00:00:00' + to_microseconds(%[1]s) END"
		return fmt.Sprintf(form, value, int64(row.MicrosPerDay))
	case t.Kind == schema.JSON, t.Kind == schema.Interval:
		return c.parse(value, t)
	}
	return "CAST(" + value + " AS " + t.String() + ")"
}

// isStoredAsItself reports whether DuckDB finds this very type in a file. A struct's fields may have other names there.
func isStoredAsItself(t schema.Type) bool {
	if !t.Kind.IsNested() {
		return lake.StoredType(t).Equal(t)
	}
	return t.Kind != schema.Struct &&
		!slices.ContainsFunc(t.Fields, func(field schema.Field) bool { return !isStoredAsItself(field.Type) })
}

// parse casts a text that DuckDB might refuse.
func (c *converter) parse(text string, t schema.Type) string {
	const form = "coalesce(TRY_CAST(%s AS %s), CASE WHEN %[1]s IS NOT NULL THEN CAST(error(%[3]s) AS %[2]s) END)"
	return fmt.Sprintf(form, text, t, sqltext.Quote(fmt.Sprintf(unreadable, c.table)))
}

func (c *converter) constant(t schema.Type, value []byte) string {
	switch {
	case value == nil:
		return "NULL::" + t.String()
	case t.Kind == schema.Blob:
		return fmt.Sprintf("unhex('%x')", value)
	}
	return c.parse(fmt.Sprintf("decode(unhex('%x'))", row.AppendText(nil, &t, value)), t)
}
