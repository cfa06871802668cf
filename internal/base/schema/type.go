// Package schema describes tables and their types. Its values are immutable once published.
package schema

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a type without its parameters. It is stored by name, so the numbers may change.
type Kind uint8

// The kinds. TimestampNS occurs only in results.
const (
	Boolean Kind = iota + 1
	TinyInt
	SmallInt
	Integer
	BigInt
	HugeInt
	UTinyInt
	USmallInt
	UInteger
	UBigInt
	UHugeInt
	Decimal
	Date
	Time
	Timestamp
	TimestampTZ
	TimestampNS
	Float
	Double
	Varchar
	JSON
	Blob
	UUID
	Interval
	List
	Struct
	Map
)

var kindNames = [...]string{
	Boolean: "BOOLEAN", TinyInt: "TINYINT", SmallInt: "SMALLINT", Integer: "INTEGER", BigInt: "BIGINT",
	HugeInt: "HUGEINT", UTinyInt: "UTINYINT", USmallInt: "USMALLINT", UInteger: "UINTEGER", UBigInt: "UBIGINT",
	UHugeInt: "UHUGEINT", Decimal: "DECIMAL", Date: "DATE", Time: "TIME", Timestamp: "TIMESTAMP",
	TimestampTZ: "TIMESTAMPTZ", TimestampNS: "TIMESTAMP_NS", Float: "FLOAT", Double: "DOUBLE",
	Varchar: "VARCHAR", JSON: "JSON", Blob: "BLOB", UUID: "UUID", Interval: "INTERVAL",
	List: "LIST", Struct: "STRUCT", Map: "MAP",
}

func (k Kind) String() string { return kindNames[k] }

// MarshalText gives the kind's stored name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(kindNames[k]), nil }

// UnmarshalText reads a stored name.
func (k *Kind) UnmarshalText(text []byte) error {
	index := slices.Index(kindNames[:], string(text))
	if index < 1 {
		return fmt.Errorf("unknown type %q", text)
	}
	*k = Kind(index)
	return nil
}

// IsInteger reports whether k is one of SQL's signed or unsigned integers.
func (k Kind) IsInteger() bool { return k >= TinyInt && k <= UHugeInt }

// IsUnsigned reports whether k is an unsigned integer.
func (k Kind) IsUnsigned() bool { return k >= UTinyInt && k <= UHugeInt }

// StoredAsInteger reports whether a value of k is a whole number of some unit.
func (k Kind) StoredAsInteger() bool { return k >= Boolean && k <= TimestampNS }

// IsNested reports whether a value of k holds other values.
func (k Kind) IsNested() bool { return k >= List }

// CanBeKey reports whether equal values of k always have one key encoding.
func (k Kind) CanBeKey() bool { return !k.IsNested() && k != JSON && k != Interval }

// Bits is the width of an integer kind.
func (k Kind) Bits() int {
	if k.IsUnsigned() {
		return 8 << (k - UTinyInt)
	}
	return 8 << (k - TinyInt)
}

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
