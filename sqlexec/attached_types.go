package sqlexec

import (
	"slices"
	"strings"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/schema"
	"tarn/lake"
)

// The notes on the leaves of a shape. A duration's note is its unit. They are stored.
const (
	onlyNull     = "null"
	geometry     = "geometry"
	oldTimestamp = "old_timestamp"
	wideDecimal  = "wide_decimal"
	int96        = "int96"
)

// toMicroseconds has the arithmetic for each unit of a duration. Nanoseconds are cut, as in a load.
var toMicroseconds = map[string]string{"s": " * 1000000", "ms": " * 1000", "us": "", "ns": " // 1000"}

// mendInt96 corrects a timestamp of the year 287,000 or later, such as Spark's highest. Spark lets its
// Julian microseconds overflow into a negative day, which DuckDB takes for unsigned. That adds 2^32
// days, and an overflow of its own puts the sum at or below this instant.
const mendInt96 = `CASE WHEN %[1]s < make_timestamp(-7073079136645808129)
	THEN make_timestamp((epoch_us(%[1]s)::HUGEINT + 16296451173500583936)::BIGINT)
	WHEN %[1]s = make_timestamp(-7073079136645808129) THEN TIMESTAMP 'infinity' ELSE %[1]s END`

// note takes the leaf's unit, if the file calls it a duration.
func (leaf parquetLeaf) note(unit arrowmeta.Unit) string {
	const maxPrecision = 38
	// A repeated leaf is a list by itself.
	switch duckType := strings.TrimRight(leaf.duckType, "[]"); {
	case leaf.physicalType == "INT96":
		return int96
	case duckType == "BIGINT":
		return string(unit)
	case duckType == "DOUBLE" && leaf.precision > maxPrecision:
		return wideDecimal
	case leaf.oldTimestamp:
		return oldTimestamp
	case duckType == `"NULL"`:
		return onlyNull
	case strings.HasPrefix(duckType, "GEOMETRY"):
		return geometry
	}
	return ""
}

// FileType is the type of a column in attached files, or of a part of one. Type is the nearest to
// DuckDB's that a table can hold.
type FileType struct {
	schema.Type
	// notes has one for each leaf, or none.
	notes []string
}

// FileTypeOf returns the type of a shape's column.
func FileTypeOf(shape *lake.Shape, position int) FileType {
	t := FileType{shape.Columns[position].Type, shape.Notes[position]}
	// A VARIANT has several leaves in the file and one here.
	if len(t.notes) != countLeaves(t.Type) {
		t.notes = nil
	}
	return t
}

func countLeaves(t schema.Type) (leaves int) {
	for _, field := range t.Fields {
		leaves += countLeaves(field.Type)
	}
	return max(leaves, 1)
}

// Field returns the type of one of Fields.
func (t FileType) Field(index int) FileType {
	field := FileType{Type: t.Fields[index].Type}
	if t.notes != nil {
		var first int
		for _, earlier := range t.Fields[:index] {
			first += countLeaves(earlier.Type)
		}
		field.notes = t.notes[first:][:countLeaves(field.Type)]
	}
	return field
}

// Note is empty for a nested type, and for a leaf whose type says all.
func (t FileType) Note() string {
	if t.notes == nil || t.Kind.IsNested() {
		return ""
	}
	return t.notes[0]
}

// IsDuration reports whether the values are integers that count the unit which Note gives.
func (t FileType) IsDuration() bool {
	_, is := toMicroseconds[t.Note()]
	return is
}

// IsNull reports whether the file gives no type, since it has nothing but NULL there.
func (t FileType) IsNull() bool { return t.Note() == onlyNull }

// HasWideDecimal reports whether some leaf has decimals that DuckDB can read only as the nearest DOUBLE.
func (t FileType) HasWideDecimal() bool { return slices.Contains(t.notes, wideDecimal) }

// IsGeometry reports whether the values are WKB in the file, which DuckDB gives as text.
func (t FileType) IsGeometry() bool { return t.Note() == geometry }

// IsOldTimestamp reports whether the values have only the annotation from before Parquet's logical
// types. That means UTC, though DuckDB gives them no zone.
func (t FileType) IsOldTimestamp() bool { return t.Note() == oldTimestamp }
