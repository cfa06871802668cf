package schema

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go"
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

// Family groups the kinds that are parsed, printed and compared alike. Package row switches on it,
// since a call through a function in the table would move its callers' buffers to the heap.
type Family uint8

// The families. Those up to TimestampFamily are StoredAsInteger.
const (
	BooleanFamily Family = iota + 1
	SignedFamily
	UnsignedFamily
	DecimalFamily
	DateFamily
	TimeFamily
	TimestampFamily
	FloatFamily
	TextFamily
	JSONFamily
	BlobFamily
	UUIDFamily
	IntervalFamily
	NestedFamily
)

// Traits is a row of the table of types. A kind with parameters has no Delta, Arrow or Parquet type.
type Traits struct {
	// Name is the one in SQL and in stored definitions.
	Name   string
	Family Family
	// Width is the bytes of a value in a column.Vector, or 0 if that varies. A BOOLEAN takes a bit there.
	Width int
	// DuckDB is the type's number in DuckDB's C API.
	DuckDB int
	// Postgres and Delta name a type there that holds every value. The lake's files have Delta's.
	Postgres, Delta string
	// Arrow and Parquet are the types in an answer. Arrow's also says a timestamp's unit and zone.
	Arrow   arrow.DataType
	Parquet parquet.Node
}

// HugeDigits makes the widest decimal that all readers of Arrow and Parquet know. Neither has a
// 128-bit integer, so HUGEINT and UHUGEINT go as that.
const HugeDigits = 38

// asText marks a kind that Delta has no room for, so that the lake holds its text.
const asText = ""

var (
	arrowHuge   = &arrow.Decimal128Type{Precision: HugeDigits}
	parquetHuge = parquet.Decimal(0, HugeDigits, parquet.FixedLenByteArrayType(16))
)

// kinds is the table of types. A new kind of an existing family needs its constant and a row here.
var kinds = [...]Traits{
	Boolean: {"BOOLEAN", BooleanFamily, 1, 1, "bool", "boolean",
		&arrow.BooleanType{}, parquet.Leaf(parquet.BooleanType)},
	TinyInt:   {"TINYINT", SignedFamily, 1, 2, "int2", "byte", &arrow.Int8Type{}, parquet.Int(8)},
	SmallInt:  {"SMALLINT", SignedFamily, 2, 3, "int2", "short", &arrow.Int16Type{}, parquet.Int(16)},
	Integer:   {"INTEGER", SignedFamily, 4, 4, "int4", "integer", &arrow.Int32Type{}, parquet.Int(32)},
	BigInt:    {"BIGINT", SignedFamily, 8, 5, "int8", "long", &arrow.Int64Type{}, parquet.Int(64)},
	HugeInt:   {"HUGEINT", SignedFamily, 16, 16, "numeric", asText, arrowHuge, parquetHuge},
	UTinyInt:  {"UTINYINT", UnsignedFamily, 1, 6, "int2", "short", &arrow.Uint8Type{}, parquet.Uint(8)},
	USmallInt: {"USMALLINT", UnsignedFamily, 2, 7, "int4", "integer", &arrow.Uint16Type{}, parquet.Uint(16)},
	UInteger:  {"UINTEGER", UnsignedFamily, 4, 8, "int8", "long", &arrow.Uint32Type{}, parquet.Uint(32)},
	UBigInt:   {"UBIGINT", UnsignedFamily, 8, 9, "numeric", "decimal(20,0)", &arrow.Uint64Type{}, parquet.Uint(64)},
	UHugeInt:  {"UHUGEINT", UnsignedFamily, 16, 32, "numeric", asText, arrowHuge, parquetHuge},
	Decimal:   {Name: "DECIMAL", Family: DecimalFamily, Width: 16, DuckDB: 19, Postgres: "numeric"},

	Date: {"DATE", DateFamily, 4, 13, "date", "date", &arrow.Date32Type{}, parquet.Date()},
	Time: {"TIME", TimeFamily, 8, 14, "time", "long",
		arrow.FixedWidthTypes.Time64us, parquet.TimeAdjusted(parquet.Microsecond, false)},
	Timestamp: {"TIMESTAMP", TimestampFamily, 8, 12, "timestamp", "timestamp_ntz",
		&arrow.TimestampType{Unit: arrow.Microsecond}, parquet.TimestampAdjusted(parquet.Microsecond, false)},
	TimestampTZ: {"TIMESTAMPTZ", TimestampFamily, 8, 31, "timestamptz", "timestamp",
		&arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}, parquet.Timestamp(parquet.Microsecond)},
	TimestampNS: {"TIMESTAMP_NS", TimestampFamily, 8, 22, "timestamp", asText,
		&arrow.TimestampType{Unit: arrow.Nanosecond}, parquet.TimestampAdjusted(parquet.Nanosecond, false)},

	Float:   {"FLOAT", FloatFamily, 4, 10, "float4", "float", &arrow.Float32Type{}, parquet.Leaf(parquet.FloatType)},
	Double:  {"DOUBLE", FloatFamily, 8, 11, "float8", "double", &arrow.Float64Type{}, parquet.Leaf(parquet.DoubleType)},
	Varchar: {"VARCHAR", TextFamily, 0, 17, "text", "string", &arrow.StringType{}, parquet.String()},
	JSON:    {"JSON", JSONFamily, 0, 17, "json", "string", &arrow.StringType{}, parquet.JSON()},
	Blob:    {"BLOB", BlobFamily, 0, 18, "bytea", "binary", &arrow.BinaryType{}, parquet.Leaf(parquet.ByteArrayType)},
	UUID:    {"UUID", UUIDFamily, 16, 27, "uuid", asText, &arrow.FixedSizeBinaryType{ByteWidth: 16}, parquet.UUID()},
	// Parquet's own interval has no sign and counts milliseconds.
	Interval: {"INTERVAL", IntervalFamily, 16, 15, "interval", asText,
		&arrow.MonthDayNanoIntervalType{}, parquet.String()},

	List:   {Name: "LIST", Family: NestedFamily, DuckDB: 24, Postgres: "json"},
	Struct: {Name: "STRUCT", Family: NestedFamily, DuckDB: 25, Postgres: "json"},
	Map:    {Name: "MAP", Family: NestedFamily, DuckDB: 26, Postgres: "json"},
}

// KindCount is one more than the greatest Kind.
const KindCount = Kind(len(kinds))

// KindsBy indexes the table of types by one of its columns. Of kinds that share a value, the first has it.
func KindsBy[K comparable](column func(*Traits) K) map[K]Kind {
	index := map[K]Kind{}
	for kind := KindCount - 1; kind > 0; kind-- {
		index[column(kind.Traits())] = kind
	}
	var none K
	delete(index, none)
	return index
}

var kindsByName = KindsBy(func(t *Traits) string { return t.Name })

// Traits returns k's row of the table of types.
func (k Kind) Traits() *Traits { return &kinds[k] }

// Family returns k's family.
func (k Kind) Family() Family { return kinds[k].Family }

func (k Kind) String() string { return kinds[k].Name }

// MarshalText gives the kind's stored name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a stored name.
func (k *Kind) UnmarshalText(text []byte) error {
	if *k = kindsByName[string(text)]; *k == 0 {
		return fmt.Errorf("unknown type %q", text)
	}
	return nil
}

// IsInteger reports whether k is one of SQL's signed or unsigned integers.
func (k Kind) IsInteger() bool { return k.Family() == SignedFamily || k.IsUnsigned() }

// IsUnsigned reports whether k is an unsigned integer.
func (k Kind) IsUnsigned() bool { return k.Family() == UnsignedFamily }

// StoredAsInteger reports whether a value of k is a whole number of some unit.
func (k Kind) StoredAsInteger() bool { return k != 0 && k.Family() <= TimestampFamily }

// IsNested reports whether a value of k holds other values.
func (k Kind) IsNested() bool { return k.Family() == NestedFamily }

// CanBeKey reports whether equal values of k always have one key encoding.
func (k Kind) CanBeKey() bool { return !k.IsNested() && k != JSON && k != Interval }

// Bits is the width of an integer or floating-point kind.
func (k Kind) Bits() int { return 8 * kinds[k].Width }
