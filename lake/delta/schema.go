package delta

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// MappingMode is the setting that says how columns are found in the files.
const MappingMode = "delta.columnMapping.mode"

// Type is a type in a schema: the name of a primitive one, or else a nested one.
type Type struct {
	Primitive string
	Nested
}

// Nested is a struct, an array or a map.
type Nested struct {
	Kind              string  `json:"type"`
	Fields            []Field `json:"fields,omitempty"`
	Element           *Type   `json:"elementType,omitempty"`
	ContainsNull      bool    `json:"containsNull,omitempty"`
	Key               *Type   `json:"keyType,omitempty"`
	Value             *Type   `json:"valueType,omitempty"`
	ValueContainsNull bool    `json:"valueContainsNull,omitempty"`
}

// Field is a column, or a field of a struct.
type Field struct {
	Name     string  `json:"name"`
	Type     Type    `json:"type"`
	Nullable bool    `json:"nullable"`
	Mapping  Mapping `json:"metadata"`
}

// Mapping is a field's name and ID in the files.
type Mapping struct {
	ID   int    `json:"delta.columnMapping.id,omitempty"`
	Name string `json:"delta.columnMapping.physicalName,omitempty"`
}

// MarshalJSON writes a primitive type as its name.
func (t Type) MarshalJSON() ([]byte, error) {
	if t.Primitive != "" {
		return json.Marshal(t.Primitive)
	}
	return json.Marshal(t.Nested)
}

// UnmarshalJSON reads a name or an object.
func (t *Type) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &t.Primitive)
	}
	return json.Unmarshal(data, &t.Nested)
}

var primitives = schema.KindsBy(func(t *schema.Traits) string { return t.Delta })

// Primitive returns the Delta type that holds the values of a type that is not nested, if only as text.
func Primitive(t schema.Type) Type {
	if t.Kind == schema.Decimal {
		return Type{Primitive: fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)}
	}
	return Type{Primitive: cmp.Or(t.Kind.Traits().Delta, "string")}
}

// StandIn returns the type in SQL of t's Primitive.
func StandIn(t schema.Type) schema.Type {
	standIn, _ := new(Primitive(t)).convertPrimitive() // It fails only for a name that Primitive does not give.
	return standIn
}

// Columns returns the table's columns, and how each is found in the files.
func (s *Snapshot) Columns() ([]schema.Field, []schema.Origin, error) {
	if provider := s.Metadata.Format.Provider; provider != "parquet" {
		return nil, nil, fault.Unsupported("the Delta table's files are in the format %q, and tarn reads only parquet", fault.Excerpt(provider))
	}
	mode := "none"
	if s.Protocol.Reader == 2 || slices.Contains(s.Protocol.ReaderFeatures, featureColumnMapping) {
		mode = cmp.Or(schema.Fold(s.Metadata.Configuration[MappingMode]), mode)
	}
	if mode != "none" && mode != "name" && mode != "id" {
		return nil, nil, fault.Unsupported("the Delta table has the column mapping mode %q, which tarn does not support", fault.Excerpt(mode))
	}
	root, err := parseSchema(s.Metadata.Schema)
	if err != nil {
		return nil, nil, fault.Bad(fault.StateBadData, "read the Delta table's schema: %w", err)
	}
	columns, origins, err := root.convert(mode)
	for i, column := range columns.Fields {
		origins[i].Partition = slices.ContainsFunc(s.Metadata.PartitionColumns, func(name string) bool { return schema.Fold(name) == schema.Fold(column.Name) })
	}
	return columns.Fields, origins, err
}

// maxSchemaDepth bounds the levels of JSON, each of which UnmarshalJSON scans again. The deepest type
// that a table may have needs fewer.
const maxSchemaDepth = 512

func parseSchema(text string) (root Type, err error) {
	tokens, depth := json.NewDecoder(strings.NewReader(text)), 0
	tokens.UseNumber()
	for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
		switch token {
		case json.Delim('{'), json.Delim('['):
			if depth++; depth > maxSchemaDepth {
				return root, fmt.Errorf("it is nested more than %d deep", maxSchemaDepth)
			}
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
	}
	if err = json.Unmarshal([]byte(text), &root); err == nil && root.Kind != "struct" {
		err = errors.New("it is not a struct")
	}
	return root, err
}

// convert returns the type in SQL, with an origin for each of its Fields.
func (t *Type) convert(mode string) (converted schema.Type, origins []schema.Origin, err error) {
	fields := t.Fields
	switch {
	case t.Kind == "struct":
		converted.Kind = schema.Struct
	case t.Kind == "array" && t.Element != nil:
		converted.Kind, fields = schema.List, []Field{{Name: "element", Type: *t.Element}}
	case t.Kind == "map" && t.Key != nil && t.Value != nil:
		converted.Kind, fields = schema.Map, []Field{{Name: "key", Type: *t.Key}, {Name: "value", Type: *t.Value}}
	default:
		converted, err = t.convertPrimitive()
		return converted, nil, err
	}
	for _, field := range fields {
		origin := schema.Origin{Name: field.Name}
		if t.Kind == "struct" && mode != "none" {
			if origin.Name = field.Mapping.Name; mode == "id" {
				origin.FieldID = &field.Mapping.ID
			}
			if origin.Name == "" {
				return schema.Type{}, nil, fault.Bad(fault.StateBadData, "the Delta table maps its columns, but %q has no physical name", field.Name)
			}
		}
		var typ schema.Type
		if typ, origin.Fields, err = field.Type.convert(mode); err != nil {
			return schema.Type{}, nil, fmt.Errorf("%q: %w", field.Name, err)
		}
		converted.Fields, origins = append(converted.Fields, schema.Field{Name: field.Name, Type: typ}), append(origins, origin)
	}
	return converted, origins, nil
}

const maxPrecision = 38

func (t *Type) convertPrimitive() (schema.Type, error) {
	converted := schema.Type{Kind: primitives[t.Primitive]}
	if t.Primitive == "void" {
		converted.Kind = schema.Integer // No file has such a column, and this is DuckDB's type for NULL.
	} else if _, err := fmt.Sscanf(t.Primitive, "decimal(%d,%d)", &converted.Precision, &converted.Scale); err == nil {
		if converted.Precision >= max(1, converted.Scale) && converted.Precision <= maxPrecision {
			converted.Kind = schema.Decimal
		}
	}
	if converted.Kind == 0 {
		return converted, fault.Unsupported("the Delta type %q is not supported", fault.Excerpt(t.Primitive+t.Kind))
	}
	return converted, nil
}
