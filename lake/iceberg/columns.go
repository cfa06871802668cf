package iceberg

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// Column is a column, and how it is found in the files. Its origin's name is its ID, which a rename leaves alone.
type Column struct {
	schema.Field
	Origin schema.Origin
	// Default is the text of its value in the files that are older than the column, or nil.
	Default *string
}

// PositionColumns are those of a file of position deletes.
var PositionColumns = []Column{
	{Field: schema.Field{Name: "file_path", Type: schema.Type{Kind: schema.Varchar}}, Origin: originOf(pathFieldID, []string{"file_path"})},
	{Field: schema.Field{Name: "pos", Type: schema.Type{Kind: schema.BigInt}}, Origin: originOf(positionFieldID, []string{"pos"})},
}

const pathFieldID, positionFieldID = 2147483546, 2147483545

func originOf(id int, aliases []string) schema.Origin {
	return schema.Origin{Name: strconv.Itoa(id), FieldID: &id, Aliases: aliases}
}

// Columns returns those that are wanted. Only they need a type that tarn has.
func (s *Snapshot) Columns(wanted func(name string) bool) (columns []Column, err error) {
	mapping := s.metadata.NameMapping()
	for _, field := range s.schema.Fields() {
		if !wanted(field.Name) {
			continue
		}
		column, err := convertField(field, mapping)
		if err != nil {
			return nil, fmt.Errorf("%w; leave the column out with --columns", err)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

// EqualityColumns returns the columns that a delete file compares, which may have been dropped since.
func (s *Snapshot) EqualityColumns(file *Delete) (columns []Column, err error) {
	// A later schema has the wider type.
	schemas := slices.SortedFunc(slices.Values(s.metadata.Schemas()), func(a, b *ice.Schema) int { return b.ID - a.ID })
	var fields []ice.NestedField
	for _, each := range schemas {
		fields = append(fields, each.Fields()...)
	}
	for _, id := range file.EqualityIDs {
		at := slices.IndexFunc(fields, func(field ice.NestedField) bool { return field.ID == id })
		if at < 0 {
			return nil, fault.Unsupported("%s deletes by the field with ID %d, which is not a column at the top of the table; compact the table", file.Path, id)
		}
		// Rounding would have it delete the other rows of the same microsecond too.
		if kind := fields[at].Type.String(); strings.HasSuffix(kind, "_ns") {
			return nil, fault.Unsupported("%s deletes by %q, whose type %s tarn rounds; compact the table", file.Path, fields[at].Name, kind)
		}
		column, err := convertField(fields[at], s.metadata.NameMapping())
		if err != nil {
			return nil, err
		}
		// A dropped column's name may have been given to another.
		column.Name = "field " + column.Origin.Name
		columns = append(columns, column)
	}
	return columns, nil
}

var primitives = map[string]schema.Kind{
	"boolean": schema.Boolean, "int": schema.Integer, "long": schema.BigInt, "float": schema.Float, "double": schema.Double,
	"date": schema.Date, "time": schema.Time, "timestamp": schema.Timestamp, "timestamptz": schema.TimestampTZ,
	"timestamp_ns": schema.Timestamp, "timestamptz_ns": schema.TimestampTZ,
	"string": schema.Varchar, "uuid": schema.UUID, "binary": schema.Blob,
	// No file has such a column, and this is DuckDB's type for NULL.
	"unknown": schema.Integer,
}

// convertField takes the mapping that names the field and its siblings in files without field IDs.
func convertField(field ice.NestedField, mapping []ice.MappedField) (column Column, err error) {
	var mapped ice.MappedField
	for _, candidate := range mapping {
		if candidate.FieldID != nil && *candidate.FieldID == field.ID && len(candidate.Names) > 0 {
			mapped = candidate
		}
	}
	column.Name, column.Origin = field.Name, originOf(field.ID, mapped.Names)
	var parts []ice.NestedField
	switch t := field.Type.(type) {
	case *ice.StructType:
		column.Type.Kind, parts = schema.Struct, t.Fields()
	case *ice.ListType:
		column.Type.Kind, parts = schema.List, t.Fields()
	case *ice.MapType:
		column.Type.Kind, parts = schema.Map, t.Fields()
	case ice.DecimalType:
		column.Type = schema.Type{Kind: schema.Decimal, Precision: uint8(t.Precision()), Scale: uint8(t.Scale())}
	case ice.FixedType:
		column.Type.Kind = schema.Blob
	default:
		if column.Type.Kind = primitives[t.String()]; column.Type.Kind == 0 {
			return column, fault.Unsupported("%q has the Iceberg type %s, which is not supported", field.Name, t)
		}
	}
	for _, part := range parts {
		inner, err := convertField(part, mapped.Fields)
		if err == nil && inner.Default != nil {
			err = fault.Unsupported("%q has an initial default, which is not supported inside a struct", part.Name)
		}
		if err != nil {
			return column, fmt.Errorf("%q: %w", field.Name, err)
		}
		column.Type.Fields, column.Origin.Fields = append(column.Type.Fields, inner.Field), append(column.Origin.Fields, inner.Origin)
	}
	column.Default, err = defaultOf(field, column.Type.Kind)
	return column, err
}

func defaultOf(field ice.NestedField, kind schema.Kind) (*string, error) {
	switch value := field.InitialDefault.(type) {
	case nil:
		return nil, nil
	case bool:
		return new(strconv.FormatBool(value)), nil
	case float64:
		// The library reads every number as a float, which has rounded a larger integer.
		if !kind.IsInteger() || math.Abs(value) < 1<<53 {
			return new(strconv.FormatFloat(value, 'f', -1, 64)), nil
		}
	case string:
		if kind != schema.Blob {
			return &value, nil
		}
	}
	return nil, fault.Unsupported("%q has the initial default %v, which is not supported for the type %s", field.Name, field.InitialDefault, field.Type)
}
