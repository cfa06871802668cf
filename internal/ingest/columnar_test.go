package ingest

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	codecs "github.com/apache/arrow-go/v18/parquet/compress"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/base/fault"
)

// batchOf makes a batch of BIGINT columns from JSON rows.
func batchOf(t testing.TB, rows string, names ...string) arrow.RecordBatch {
	var fields []arrow.Field
	for _, name := range names {
		fields = append(fields, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	return typedBatch(t, rows, fields...)
}

func typedBatch(t testing.TB, rows string, fields ...arrow.Field) arrow.RecordBatch {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

type batchWriter interface {
	Write(arrow.RecordBatch) error
	Close() error
}

func writeBatch(t testing.TB, w batchWriter, batch arrow.RecordBatch, out *bytes.Buffer) []byte {
	t.Helper()
	if err := w.Write(batch); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func arrowStream(t testing.TB, batch arrow.RecordBatch, options ...ipc.Option) []byte {
	var out bytes.Buffer
	return writeBatch(t, ipc.NewWriter(&out, append(options, ipc.WithSchema(batch.Schema()))...), batch, &out)
}

func arrowFileOf(t testing.TB, batch arrow.RecordBatch, options ...ipc.Option) []byte {
	var out bytes.Buffer
	return writeBatch(t, must(ipc.NewFileWriter(&out, append(options, ipc.WithSchema(batch.Schema()))...)), batch, &out)
}

func parquetOf(t testing.TB, batch arrow.RecordBatch, options ...parquet.WriterProperty) []byte {
	var out bytes.Buffer
	w := must(pqarrow.NewFileWriter(batch.Schema(), &out, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps()))
	return writeBatch(t, w, batch, &out)
}

var (
	arrowText  = arrow.BinaryTypes.String
	arrowInt32 = arrow.PrimitiveTypes.Int32
)

// arrowSamples has a value of each Arrow type in arrow-go's JSON, its column type, and the value there.
var arrowSamples = []struct {
	source            arrow.DataType
	value, kind, want string
	notInParquet      bool
}{
	{arrow.FixedWidthTypes.Boolean, `true`, "BOOLEAN", `true`, false},
	{arrow.PrimitiveTypes.Int8, `-128`, "TINYINT", `-128`, false},
	{arrow.PrimitiveTypes.Uint64, `"18446744073709551615"`, "UBIGINT", `18446744073709551615`, false},
	{arrow.FixedWidthTypes.Float16, `1.5`, "FLOAT", `1.5`, false},
	{arrow.PrimitiveTypes.Float64, `0.1`, "DOUBLE", `0.1`, false},
	{&arrow.Decimal128Type{Precision: 5, Scale: 2}, `"-1.25"`, "DECIMAL(5,2)", `-1.25`, false},
	{&arrow.Decimal128Type{Precision: 15, Scale: 2}, `"-1.25"`, "DECIMAL(15,2)", `-1.25`, false},
	{&arrow.Decimal128Type{Precision: 30, Scale: 2}, `"-100000000000000000000.25"`, "DECIMAL(30,2)", `-100000000000000000000.25`, false},
	{&arrow.Decimal256Type{Precision: 50, Scale: 1}, `"2.5"`, "JSON", `2.5`, false},
	{arrow.BinaryTypes.LargeString, `"é"`, "VARCHAR", `"é"`, false},
	{arrow.BinaryTypes.Binary, `"/w=="`, "BLOB", `"/w=="`, false},
	{arrow.FixedWidthTypes.Date32, `"1969-12-31"`, "DATE", `"1969-12-31"`, false},
	{arrow.FixedWidthTypes.Time32ms, `"01:02:03.5"`, "TIME", `"01:02:03.5"`, false},
	{&arrow.TimestampType{Unit: arrow.Nanosecond}, `"2026-01-02T03:04:05.123456789"`, "TIMESTAMP", `"2026-01-02T03:04:05.123456"`, false},
	{&arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "UTC"}, `"9999-12-31T00:00:00Z"`, "TIMESTAMPTZ", `"9999-12-31T00:00:00Z"`, false},
	{extensions.NewUUIDType(), `"00000000-0000-0000-0000-0000000000ff"`, "UUID", `"00000000-0000-0000-0000-0000000000ff"`, false},
	{must(extensions.NewJSONType(arrowText)), `"{\"a\": 1}"`, "JSON", `{"a":1}`, false},
	{&arrow.DictionaryType{IndexType: arrowInt32, ValueType: arrowText}, `"x"`, "VARCHAR", `"x"`, false},
	{arrow.Null, `null`, "VARCHAR", `null`, false},
	{arrow.ListOf(arrow.Null), `[null]`, "VARCHAR[]", `[null]`, false},
	{arrow.ListOf(arrow.ListOf(arrowInt32)), `[[1,null],[],null]`, "INTEGER[][]", `[[1,null],[],null]`, false},
	{arrow.StructOf(arrow.Field{Name: "a", Type: arrow.ListOf(arrowText), Nullable: true}), `{"a":["x"]}`, `STRUCT("a" VARCHAR[])`, `{"a":["x"]}`, false},
	{arrow.MapOf(arrowText, arrowInt32), `[{"key":"k","value":1}]`, "MAP(VARCHAR, INTEGER)", `{"k":1}`, false},
	{arrow.BinaryTypes.StringView, `"longer than twelve bytes"`, "VARCHAR", `"longer than twelve bytes"`, true},
	{arrow.FixedSizeListOf(2, arrowInt32), `[1,2]`, "INTEGER[]", `[1,2]`, true},
	{arrow.RunEndEncodedOf(arrowInt32, arrowText), `"x"`, "VARCHAR", `"x"`, true},
	{arrow.FixedWidthTypes.Duration_s, `90`, "INTERVAL", `"00:01:30"`, true},
}

// sampleFiles saves a value, NULL and the value again in each columnar form.
func sampleFiles(t testing.TB, index int) map[string][]byte {
	sample := arrowSamples[index]
	one := `{"x":` + sample.value + `}`
	batch := typedBatch(t, "["+one+`,{"x":null},`+one+"]", arrow.Field{Name: "x", Type: sample.source, Nullable: true})
	files := map[string][]byte{"stream": arrowStream(t, batch), "zstd stream": arrowStream(t, batch, ipc.WithZstd()), "LZ4 file": arrowFileOf(t, batch, ipc.WithLZ4())}
	if !sample.notInParquet {
		files["Parquet"] = parquetOf(t, batch, parquet.WithCompression(codecs.Codecs.Snappy))
		files["plain Parquet"] = parquetOf(t, batch, parquet.WithDictionaryDefault(false), parquet.WithStoreDecimalAsInteger(true),
			parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithMaxRowGroupLength(2))
	}
	return files
}

func TestColumnarTypes(t *testing.T) {
	var scenarios []scenario
	for i, sample := range arrowSamples {
		for name, body := range sampleFiles(t, i) {
			scenarios = append(scenarios, scenario{sample.source.Name() + " " + name, "", "", string(body), "x " + sample.kind + ": " + sample.want + " null " + sample.want})
		}
	}
	runScenarios(t, scenarios)
}

func TestColumnarCasts(t *testing.T) {
	cast := func(source arrow.DataType, value, kind, want string) scenario {
		batch := typedBatch(t, `[{"x":`+value+`}]`, arrow.Field{Name: "x", Type: source})
		return scenario{value + " as " + kind, "x " + kind, "", string(arrowStream(t, batch)), want}
	}
	double, extra := arrow.PrimitiveTypes.Float64, string(parquetOf(t, batchOf(t, `[{"ID":1},{"ID":300},{"ID":3}]`, "extra", "ID")))
	runScenarios(t, []scenario{
		cast(arrowInt32, `5`, "MONEY", `5.00`),
		cast(double, `2`, "BIGINT", `2`),
		cast(double, `0.1`, "MONEY", `0.10`),
		cast(arrowText, `"2026-01-02"`, "DATE", `"2026-01-02"`),
		cast(arrowText, `"[1]"`, "LIST", `[1]`),
		cast(arrow.ListOf(arrowInt32), `[1]`, "JSON", `[1]`),
		cast(arrow.FixedWidthTypes.Date32, `"2026-01-02"`, "TIMESTAMP", `"2026-01-02T00:00:00"`),
		{"unknown and bad rows left out", "id TINYINT", "ignore skip", extra, `1 3`},

		cast(arrowInt32, `300`, "TINYINT", `!row 1…"x"…300…range`),
		cast(double, `1.5`, "BIGINT", `!1.5…fraction`),
		cast(arrowInt32, `5`, "DATE", `!no unit`),
		cast(&arrow.Decimal128Type{Precision: 5, Scale: 3}, `"1.255"`, "MONEY", `!1.255`),
		cast(arrow.BinaryTypes.Binary, `"/w=="`, "VARCHAR", `!UTF-8`),
		{"unknown column", "id TINYINT", "", extra, `!"extra"`},
	})
}

// leafFile writes one required column that pqarrow's writer cannot.
func leafFile(logical pqschema.LogicalType, physical parquet.Type, value []byte) string {
	leaf := must(pqschema.NewPrimitiveNodeLogical("x", parquet.Repetitions.Required, logical, physical, len(value), -1))
	var out bytes.Buffer
	w := pqfile.NewParquetWriter(&out, must(pqschema.NewGroupNode("root", parquet.Repetitions.Required, pqschema.FieldList{leaf}, -1)))
	switch column := must(must(w.AppendRowGroupChecked()).NextColumn()).(type) {
	case *pqfile.Int96ColumnChunkWriter:
		must(column.WriteBatch([]parquet.Int96{parquet.Int96(value)}, nil, nil))
	case *pqfile.ByteArrayColumnChunkWriter:
		must(column.WriteBatch([]parquet.ByteArray{value}, nil, nil))
	case *pqfile.FixedLenByteArrayColumnChunkWriter:
		must(column.WriteBatch([]parquet.FixedLenByteArray{value}, nil, nil))
	}
	must(0, w.Close())
	return out.String()
}

func TestParquetOnlyTypes(t *testing.T) {
	int96 := func(nanos uint64, julianDay uint32) string {
		value := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, nanos), julianDay)
		return leafFile(pqschema.NoLogicalType{}, parquet.Types.Int96, value)
	}
	runScenarios(t, []scenario{
		{"INT96", "", "", int96(1_500_000_999, 2_440_587), `x TIMESTAMP: "1969-12-31T00:00:01.5"`},
		{"INT96 past 2262", "", "", int96(0, 5_373_484), `x TIMESTAMP: "9999-12-31T00:00:00"`},
		{"INT96 that Spark let overflow", "", "", int96(1<<64-32_509_551_616_000, 1<<32-105_862_232), `x TIMESTAMP: "290000-12-30T23:00:00"`},
		{"INT96 far below the range", "x TIMESTAMP", "", int96(0, 3<<30), `!range`},
		{"INT96 out of range", "x TIMESTAMP", "", int96(0, 1<<30), `!range`},
		{"enum", "", "", leafFile(pqschema.EnumLogicalType{}, parquet.Types.ByteArray, []byte("red")), `x VARCHAR: "red"`},
		{"decimal of any length", "", "", leafFile(pqschema.NewDecimalLogicalType(20, 2), parquet.Types.ByteArray, []byte{0xff, 0x00}), `x DECIMAL(20,2): -2.56`},
		{"interval", "", "", leafFile(pqschema.IntervalLogicalType{}, parquet.Types.FixedLenByteArray, []byte{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0}), `x INTERVAL: "1 month 2 days 00:00:00.003"`},
	})
}

func TestParquetFooterIsBounded(t *testing.T) {
	const schemaList, oneChild, manyChildren = "\x29\xfc", "\x55\x02\x00", "\x55\xfe\xff\xff\xff\x07\x00"
	for footer, want := range map[string]string{
		schemaList + "\xc8\x01" + strings.Repeat(oneChild, 200) + "\x00": "too deep",
		schemaList + "\x01" + manyChildren + "\x00":                      "too wide",
		"\x49\xfc\xff\xff\xff\x07\x36\x02\x00":                           "past the end",
		strings.Repeat("\x1c", 1000):                                     "nested too deep",
	} {
		body := "PAR1" + string(binary.LittleEndian.AppendUint32([]byte(footer), uint32(len(footer)))) + "PAR1"
		_, err := Read(strings.NewReader(body), newTable(people), Options{}, discard)
		wantFault(t, err, fault.Invalid, want)
	}
}

func allocatedBy(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestViewArraysNeedTheirBufferCounts(t *testing.T) {
	text := func(kind arrow.DataType) []byte {
		return arrowStream(t, typedBatch(t, `[{"a":"x","b":"y"}]`, arrow.Field{Name: "a", Type: arrow.BinaryTypes.StringView}, arrow.Field{Name: "b", Type: kind}))
	}
	schemaEnd := func(stream []byte) int { return 8 + int(binary.LittleEndian.Uint32(stream[4:])) }
	two, one := text(arrow.BinaryTypes.StringView), text(arrowText)
	spliced := slices.Concat(two[:schemaEnd(two)], one[schemaEnd(one):])
	_, err := Read(bytes.NewReader(spliced), newTable("a VARCHAR, b VARCHAR"), Options{}, discard)
	wantFault(t, err, fault.Invalid, "view arrays")
}

func TestDamagedFiles(t *testing.T) {
	const seed, damagesPerFile, mostBytes = 1, 25, 600 << 20
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range arrowSamples {
		files := sampleFiles(t, i)
		for _, name := range []string{"stream", "LZ4 file", "Parquet", "plain Parquet"} {
			for range min(damagesPerFile, len(files[name])) {
				body := bytes.Clone(files[name])
				body[random.IntN(len(body))] = []byte{0, 0x7f, 0xff, byte(random.Uint32())}[random.IntN(4)]
				var err error
				size := allocatedBy(func() { _, err = Read(bytes.NewReader(body), newTable("x JSON"), Options{MaxBytes: 1 << 20}, discard) })
				if wantSendersFault(t, err); size > mostBytes {
					t.Errorf("%s %q took %d bytes", name, body, size)
				}
			}
		}
	}
}
