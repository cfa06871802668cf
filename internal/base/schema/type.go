// Package schema describes tables and their types. Its values are immutable once published.
package schema

import (
	"fmt"
	"slices"
	"strings"
)

// Type is a SQL type.
type Type struct {
	Kind      Kind  `json:"kind"`
	Precision uint8 `json:"precision,omitempty"`
	Scale     uint8 `json:"scale,omitempty"`
	// Fields holds a list's element, a struct's fields, or a map's key and value.
	Fields []Field `json:"fields,omitempty"`
}

// IsWhole reports whether a type that was read from JSON has a kind, and the parts that it needs.
func (t Type) IsWhole() bool {
	if t.Kind == 0 || t.Kind == List && len(t.Fields) != 1 || t.Kind == Map && len(t.Fields) != 2 {
		return false
	}
	return !slices.ContainsFunc(t.Fields, func(field Field) bool { return !field.Type.IsWhole() })
}

// Field is a named type: a part of a nested type, or a column of a result.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// ListOf returns the type of a list of element.
func ListOf(element Type) Type {
	return Type{Kind: List, Fields: []Field{{"element", element}}}
}

// MapOf returns the type of a map from key to value.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: []Field{{"key", key}, {"value", value}}}
}

// Equal reports whether two types are the same.
func (t Type) Equal(other Type) bool {
	return t.Kind == other.Kind && t.Precision == other.Precision && t.Scale == other.Scale &&
		slices.EqualFunc(t.Fields, other.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

func (t Type) structFields() int {
	count := 0
	for _, field := range t.Fields {
		count += field.Type.structFields()
	}
	if t.Kind == Struct {
		count += len(t.Fields)
	}
	return count
}

// String spells the type in SQL.
func (t Type) String() string {
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case List:
		return t.Fields[0].Type.String() + "[]"
	case Map:
		return fmt.Sprintf("MAP(%s, %s)", t.Fields[0].Type, t.Fields[1].Type)
	case Struct:
		parts := make([]string, len(t.Fields))
		for i, field := range t.Fields {
			parts[i] = Quote(field.Name) + " " + field.Type.String()
		}
		return "STRUCT(" + strings.Join(parts, ", ") + ")"
	}
	return t.Kind.String()
}
