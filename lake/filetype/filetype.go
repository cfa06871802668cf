// Package filetype says what type a column has in the Parquet files of an attached table. A lake.Shape
// gives the nearest type that a table can hold, and a note on each leaf for which that does not say all.
package filetype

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

// DigestPrefix starts a shape's digest, and gives its version. Version 1 had no prefix and no notes,
// and took a file's count of rows on trust.
const DigestPrefix = "2:"

// Inspected reports whether a file's Rows and Shape were read from its footer by this version.
func Inspected(file *lake.AttachedFile) bool { return strings.HasPrefix(file.Shape, DigestPrefix) }

// Leaf is a leaf of a Parquet schema, as DuckDB describes it.
type Leaf struct {
	PhysicalType, DuckType string
	Precision              int64
	OldTimestamp           bool
}

// Notes returns the notes on a column's leaves, or nil if there is nothing to note. units has the unit
// of each leaf that the file calls a duration.
func Notes(leaves []Leaf, units []arrowmeta.Unit) (notes []string) {
	if len(units) != len(leaves) {
		units = make([]arrowmeta.Unit, len(leaves))
	}
	for i, leaf := range leaves {
		notes = append(notes, leaf.note(units[i]))
	}
	if strings.Join(notes, "") == "" {
		return nil
	}
	return notes
}

func (leaf Leaf) note(unit arrowmeta.Unit) string {
	const maxPrecision = 38
	// A repeated leaf is a list by itself.
	switch duckType := strings.TrimRight(leaf.DuckType, "[]"); {
	case leaf.PhysicalType == "INT96":
		return int96
	case duckType == "BIGINT":
		return string(unit)
	case duckType == "DOUBLE" && leaf.Precision > maxPrecision:
		return wideDecimal
	case leaf.OldTimestamp:
		return oldTimestamp
	case duckType == `"NULL"`:
		return onlyNull
	case strings.HasPrefix(duckType, "GEOMETRY"):
		return geometry
	}
	return ""
}

// Type is the type of a column in attached files, or of a part of one.
type Type struct {
	schema.Type
	// notes has one for each leaf, or none.
	notes []string
}

// Of returns the type of a shape's column.
func Of(shape *lake.Shape, position int) Type {
	t := Type{shape.Columns[position].Type, shape.Notes[position]}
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
func (t Type) Field(index int) Type {
	field := Type{Type: t.Fields[index].Type}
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
func (t Type) Note() string {
	if t.notes == nil || t.Kind.IsNested() {
		return ""
	}
	return t.notes[0]
}

// IsDuration reports whether the values are integers that count the unit which Note gives.
func (t Type) IsDuration() bool { return slices.Contains([]string{"s", "ms", "us", "ns"}, t.Note()) }

// IsInt96 reports whether the values are timestamps in Parquet's old form of 12 bytes.
func (t Type) IsInt96() bool { return t.Note() == int96 }

// HasInt96 reports whether IsInt96 holds for some leaf.
func (t Type) HasInt96() bool { return slices.Contains(t.notes, int96) }

// IsNull reports whether the file gives no type, since it has nothing but NULL there.
func (t Type) IsNull() bool { return t.Note() == onlyNull }

// HasWideDecimal reports whether some leaf has decimals that DuckDB can read only as the nearest DOUBLE.
func (t Type) HasWideDecimal() bool { return slices.Contains(t.notes, wideDecimal) }

// IsGeometry reports whether the values are WKB in the file, which DuckDB gives as text.
func (t Type) IsGeometry() bool { return t.Note() == geometry }

// IsOldTimestamp reports whether the values have only the annotation from before Parquet's logical
// types. That means UTC, though DuckDB gives them no zone.
func (t Type) IsOldTimestamp() bool { return t.Note() == oldTimestamp }
