// Package values maps tarn's types and values to PostgreSQL's, in text and in binary.
package values

import (
	"cmp"

	"github.com/jackc/pgx/v5/pgtype"

	"tarn/internal/base/schema"
)

// OID names a type of PostgreSQL.
type OID = uint32

// Type is a type of PostgreSQL that tarn can read.
type Type struct {
	OID, Array OID
	// Name is the catalog's, and Spelling is how format_type gives it.
	Name, Spelling string
	// Size is -1 if it varies.
	Size     int16
	Category string
	Kind     schema.Kind
}

// Types lists them all. The table of types in package schema says which of them results have.
var Types = []Type{
	{pgtype.BoolOID, pgtype.BoolArrayOID, "bool", "boolean", 1, "B", schema.Boolean},
	{pgtype.Int2OID, pgtype.Int2ArrayOID, "int2", "smallint", 2, "N", schema.SmallInt},
	{pgtype.Int4OID, pgtype.Int4ArrayOID, "int4", "integer", 4, "N", schema.Integer},
	{pgtype.Int8OID, pgtype.Int8ArrayOID, "int8", "bigint", 8, "N", schema.BigInt},
	{pgtype.NumericOID, pgtype.NumericArrayOID, "numeric", "numeric", -1, "N", schema.Decimal},
	{pgtype.Float4OID, pgtype.Float4ArrayOID, "float4", "real", 4, "N", schema.Float},
	{pgtype.Float8OID, pgtype.Float8ArrayOID, "float8", "double precision", 8, "N", schema.Double},
	{pgtype.TextOID, pgtype.TextArrayOID, "text", "text", -1, "S", schema.Varchar},
	{pgtype.JSONOID, pgtype.JSONArrayOID, "json", "json", -1, "U", schema.JSON},
	{pgtype.ByteaOID, pgtype.ByteaArrayOID, "bytea", "bytea", -1, "U", schema.Blob},
	{pgtype.UUIDOID, pgtype.UUIDArrayOID, "uuid", "uuid", 16, "U", schema.UUID},
	{pgtype.DateOID, pgtype.DateArrayOID, "date", "date", 4, "D", schema.Date},
	{pgtype.TimeOID, pgtype.TimeArrayOID, "time", "time without time zone", 8, "D", schema.Time},
	{pgtype.TimestampOID, pgtype.TimestampArrayOID, "timestamp", "timestamp without time zone", 8, "D", schema.Timestamp},
	{pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, "timestamptz", "timestamp with time zone", 8, "D", schema.TimestampTZ},
	{pgtype.IntervalOID, pgtype.IntervalArrayOID, "interval", "interval", 16, "T", schema.Interval},
	{pgtype.VarcharOID, pgtype.VarcharArrayOID, "varchar", "character varying", -1, "S", schema.Varchar},
	{pgtype.BPCharOID, pgtype.BPCharArrayOID, "bpchar", "character", -1, "S", schema.Varchar},
	{pgtype.NameOID, pgtype.NameArrayOID, "name", "name", 64, "S", schema.Varchar},
	{pgtype.QCharOID, pgtype.QCharArrayOID, "char", `"char"`, 1, "Z", schema.Varchar},
	{pgtype.OIDOID, pgtype.OIDArrayOID, "oid", "oid", 4, "N", schema.UInteger},
	{pgtype.JSONBOID, pgtype.JSONBArrayOID, "jsonb", "jsonb", -1, "U", schema.JSON},
}

// Wire is the type of a column or a parameter: a Type, or an array of it.
type Wire struct {
	*Type
	IsArray bool
}

var byKind, byOID = func() (byKind [schema.KindCount]*Type, byOID map[OID]Wire) {
	byOID, byName := map[OID]Wire{}, map[string]*Type{}
	for i := range Types {
		t := &Types[i]
		byOID[t.OID], byOID[t.Array], byName[t.Name] = Wire{t, false}, Wire{t, true}, t
	}
	for kind := range schema.KindCount {
		// The zero Kind is that of a parameter whose type is open.
		byKind[kind] = byName[cmp.Or(kind.Traits().Postgres, "text")]
	}
	return byKind, byOID
}()

// WireOf returns the type that holds every value of t. A list of lists need not be rectangular,
// as an array must, so it is JSON like the other nested types.
func WireOf(t *schema.Type) Wire {
	if t.Kind == schema.List && !t.Fields[0].Type.Kind.IsNested() {
		return Wire{byKind[t.Fields[0].Type.Kind], true}
	}
	return Wire{byKind[t.Kind], false}
}

// Find returns the type with this OID.
func Find(oid OID) (Wire, bool) {
	wire, found := byOID[oid]
	return wire, found
}

// ID returns the type's OID.
func (w Wire) ID() OID {
	if w.IsArray {
		return w.Array
	}
	return w.OID
}

// Length is the size of the type's values, or -1.
func (w Wire) Length() int16 {
	if w.IsArray {
		return -1
	}
	return w.Size
}

// Native returns tarn's type for w. NUMERIC has no one precision, so its is only an example.
func (w Wire) Native() schema.Type {
	native := schema.Type{Kind: w.Kind}
	if w.Kind == schema.Decimal {
		native.Precision, native.Scale = 18, 3
	}
	if w.IsArray {
		return schema.ListOf(native)
	}
	return native
}

// Modifier packs a DECIMAL's precision and scale as PostgreSQL does. It is -1 for other types.
func Modifier(t *schema.Type) int32 {
	if t.Kind != schema.Decimal {
		return -1
	}
	return (int32(t.Precision)<<16 | int32(t.Scale)) + 4
}
