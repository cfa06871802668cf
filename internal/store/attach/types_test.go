package attach_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	pt "tarn/internal/testkit/parquettest"
	stored "tarn/lake"
)

var (
	plain, list, asMap = pqschema.ConvertedTypes.None, pqschema.ConvertedTypes.List, pqschema.ConvertedTypes.Map
	physical           = parquet.Types
)

func fileOf(column pqschema.Node, leaves ...pt.Values) pt.File {
	return pt.File{Column: column, Leaves: leaves}
}

func integers(values ...int64) pt.File {
	return fileOf(pt.Int("x", pt.Required), pt.Values{Of: values})
}

func levels(values []int64, defined, repeated []int16) pt.Values {
	return pt.Values{Of: values, Defined: defined, Repeated: repeated}
}

func decimal(precision, scale int32, unscaled byte) string {
	return fileOf(pt.Leaf(pqschema.NewDecimalLogicalType(precision, scale), physical.FixedLenByteArray, 32),
		pt.Values{Of: []parquet.FixedLenByteArray{append(make([]byte, 31), unscaled)}}).String()
}

var int96Leaf = pt.Leaf(pqschema.NoLogicalType{}, physical.Int96, -1)

// sparkInstants writes INT96 as Spark does, whose sum overflows.
func sparkInstants(instants ...int64) (values []parquet.Int96) {
	const perDay, epochDay = 86_400_000_000, 2_440_588
	for _, micros := range instants {
		julian, order := micros+epochDay*perDay, binary.LittleEndian
		values = append(values, parquet.Int96(order.AppendUint32(order.AppendUint64(nil, uint64(julian%perDay*1000)), uint32(julian/perDay))))
	}
	return values
}

// miscounted has three rows, and another number of them in its footer, before the list of row groups.
func miscounted(count byte) string {
	return integers(1, 2, 3).Edited("\x16\x06\x19\x1c", "\x16"+string(rune(2*count))+"\x19\x1c")
}

var point = fileOf(pt.Leaf(pqschema.GeometryLogicalType{}, physical.ByteArray, -1),
	pt.Values{Of: []parquet.ByteArray{append([]byte{1, 1, 0, 0, 0}, make([]byte, 16)...)}})

func timestamp(inUTC bool) pt.File {
	logical := pqschema.NewTimestampLogicalType(inUTC, pqschema.TimeUnitMillis)
	return fileOf(pt.Leaf(logical, physical.Int64, -1), pt.Values{Of: []int64{1000}})
}

// oldTimestamp has only the converted type.
var oldTimestamp = timestamp(true).Edited("\x4c\x8c\x11\x1c\x1c\x00\x00\x00\x00", "")

func TestLoadAndAttachReadAlike(t *testing.T) {
	l := startLake(t)
	oneTwo := levels([]int64{1, 2}, []int16{1, 1}, []int16{0, 1})
	entries := func(key parquet.Repetition) pqschema.Node {
		return pt.Group("key_value", pt.Repeated, plain, pt.Int("key", key), pt.Int("value", pt.Required))
	}
	nestedDurations := fileOf(pt.Group("x", pt.Required, plain, pt.Int("n", pt.Required),
		pt.Group("m", pt.Required, asMap, entries(pt.Required))), pt.Values{Of: []int64{7}}, oneTwo, oneTwo)
	nestedDurations.Arrow = arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64},
		arrow.Field{Name: "m", Type: arrow.MapOf(arrow.PrimitiveTypes.Int64, arrow.FixedWidthTypes.Duration_s)})
	pairs := levels([]int64{1, 2, 3}, []int16{2, 2, 2}, []int16{0, 2, 1})
	for name, c := range map[string]struct{ file, kind, rows string }{
		"counts_none": {miscounted(0), "BIGINT", `[1,2,3]`},
		"counts_few":  {miscounted(1), "BIGINT", `[1,2,3]`},
		"counts_many": {miscounted(9), "BIGINT", `[1,2,3]`},
		"seconds":     {pt.Durations(arrow.Second, 90, -1).String(), "INTERVAL", `["00:01:30","-00:00:01"]`},
		"nanoseconds": {pt.Durations(arrow.Nanosecond, 1999, -1999).String(), "INTERVAL", `["00:00:00.000001","-00:00:00.000001"]`},
		"nested_durations": {nestedDurations.String(), "STRUCT(n BIGINT, m MAP(BIGINT, INTERVAL))",
			`[{"n":7,"m":{"1":"00:00:01","2":"00:00:02"}}]`},
		"two_level_lists": {fileOf(pt.Group("x", pt.Required, list,
			pt.Group("array", pt.Repeated, list, pt.Int("array", pt.Repeated))), pairs).String(), "BIGINT[][]", `[[[1,2],[3]]]`},
		"two_level_lists_thrice": {fileOf(pt.Group("x", pt.Required, list, pt.Group("array", pt.Repeated, list,
			pt.Group("array", pt.Repeated, list, pt.Int("array", pt.Repeated)))),
			levels([]int64{1, 2, 3}, []int16{3, 3, 3, 1}, []int16{0, 3, 2, 1})).String(), "BIGINT[][][]", `[[[[1,2],[3]],[]]]`},
		"two_level_maps": {fileOf(pt.Group("x", pt.Required, list, pt.Group("array", pt.Repeated, asMap, entries(pt.Required))),
			pairs, pairs).String(), "MAP(BIGINT, BIGINT)[]", `[[{"1":1,"2":2},{"3":3}]]`},
		"optional_keys": {fileOf(pt.Group("x", pt.Required, asMap, entries(pt.Optional)),
			levels([]int64{1, 2}, []int16{2, 2}, []int16{0, 1}), oneTwo).String(), "MAP(BIGINT, BIGINT)", `[{"1":1,"2":2}]`},
		// FLOAT16 is member 15 of the logical types, and becomes member 60.
		"unknown_type": {fileOf(pt.Leaf(pqschema.Float16LogicalType{}, physical.FixedLenByteArray, 2),
			pt.Values{Of: []parquet.FixedLenByteArray{[]byte("hi")}}).Edited("\xfc\x00\x00", "\x0c\x78\x00\x00"), "BLOB", `["aGk="]`},
		"old_timestamp": {oldTimestamp, "TIMESTAMP WITH TIME ZONE", `["1970-01-01T00:00:01Z"]`},
		"spark_timestamps": {fileOf(int96Leaf, pt.Values{Of: sparkInstants(1, 9_089_380_393_200_000_000, 1<<63-1)}).String(),
			"TIMESTAMP", `["1970-01-01T00:00:00.000001","290000-12-30T23:00:00","infinity"]`},
		"nested_spark_timestamps": {fileOf(pt.Group("x", pt.Required, list, pt.Group("list", pt.Repeated, plain,
			pt.Group("element", pt.Required, plain, int96Leaf))),
			pt.Values{Of: sparkInstants(1, 1<<63-1), Defined: []int16{1, 1, 0}, Repeated: []int16{0, 1, 0}}).String(),
			"STRUCT(x TIMESTAMP)[]", `[[{"x":"1970-01-01T00:00:00.000001"},{"x":"infinity"}],[]]`},
	} {
		l.put(name+".parquet", c.file)
		l.Attach("attached_"+name, l.path(name+".parquet"))
		l.Must("POST", "/append/loaded_"+name+"?create=true", c.file)
		for _, table := range []string{"attached_" + name, "loaded_" + name} {
			got := l.SQL("SELECT any_value(typeof(x)) AS kind, list(x) AS all_rows FROM " + table).Body
			if want := fmt.Sprintf(`[{"kind":%q,"all_rows":%s}]`, c.kind, c.rows); got != want {
				t.Errorf("%s\n got: %s\nwant: %s", table, got, want)
			}
		}
	}
}

func TestMiscountedFilesKeepTheirRowsApart(t *testing.T) {
	l := startLake(t)
	l.put("t/a.parquet", miscounted(1))
	l.put("t/b.parquet", integers(3, 4).String())
	l.Attach("t", l.path("t"), "x")
	l.expect("/lookup/t?prefix=true", `[{"x":1},{"x":2},{"x":3},{"x":4}]`)
	l.expect("SELECT count(*) AS n, sum(x) AS total FROM t", `[{"n":4,"total":10}]`)
}

func TestTypesOfSeveralFiles(t *testing.T) {
	l := startLake(t)
	seconds, millis := pt.Durations(arrow.Second, 90).String(), pt.Durations(arrow.Millisecond, 1500).String()
	float := fileOf(pt.Leaf(pqschema.NoLogicalType{}, physical.Float, -1), pt.Values{Of: []float32{0.5}}).String()
	encrypted := integers(1)
	encrypted.Options = append(encrypted.Options, parquet.WithEncryptionProperties(parquet.NewFileEncryptionProperties("0123456789abcdef")))
	keysOnly := fileOf(pt.Group("x", pt.Required, asMap, pt.Group("key_value", pt.Repeated, plain, pt.Int("key", pt.Required))),
		levels([]int64{1}, []int16{1}, []int16{0}))
	utcTime := fileOf(pt.Leaf(pqschema.NewTimeLogicalType(true, pqschema.TimeUnitMicros), physical.Int64, -1),
		pt.Values{Of: []int64{1e6}}).String()
	wkb := fileOf(pt.Leaf(pqschema.NoLogicalType{}, physical.ByteArray, -1), point.Leaves...).String()
	for name, files := range map[string][2]string{
		"points": {point.String(), point.String()}, "wkb": {point.String(), wkb}, "times": {utcTime, utcTime},
		"zones": {timestamp(false).String(), oldTimestamp}, "local": {timestamp(false).String(), timestamp(false).String()},
		"units": {seconds, millis}, "one_unit": {seconds, seconds}, "bare": {seconds, integers(1).String()},
		"float": {float, integers(1<<24 + 1).String()}, "scales": {decimal(38, 0, 1), decimal(38, 20, 1)},
		"wide": {decimal(38, 2, 1), decimal(39, 2, 1)}, "encrypted": {seconds, encrypted.String()}, "keys_only": {seconds, keysOnly.String()},
	} {
		l.put(name+"/a", files[0])
		l.put(name+"/b", files[1])
	}
	for name, want := range map[string]string{
		"units": `[{"x":"00:00:01.5"},{"x":"00:01:30"}]`, "float": `[{"x":0.5},{"x":16777217}]`,
		"points": `[{"x":"POINT (0 0)"},{"x":"POINT (0 0)"}]`, "times": `[{"x":"00:00:01+00"},{"x":"00:00:01+00"}]`,
		"wkb":   `[{"x":"AQEAAAAAAAAAAAAAAAAAAAAAAAAA"},{"x":"AQEAAAAAAAAAAAAAAAAAAAAAAAAA"}]`,
		"zones": `[{"x":"1970-01-01T00:00:01Z"},{"x":"1970-01-01T00:00:01Z"}]`,
		"local": `[{"x":"1970-01-01T00:00:01"},{"x":"1970-01-01T00:00:01"}]`,
	} {
		l.Attach("t_"+name, l.path(name))
		l.expect("FROM t_"+name+" ORDER BY x", want)
	}
	l.Attach("keyed", l.path("one_unit"), "x")
	l.expect("/lookup/keyed/90", `[{"x":90}]`)
	l.refused(l.tryAttach(l.path("units"), `,"key":["x"]`), 400, "write one unit")
	for name, words := range map[string]string{
		"bare": "bare/b has it as BIGINT, which has no unit", "scales": "scales/b has it as DECIMAL(38,20)",
		"wide": "wide/b has a decimal of over 38 digits", "encrypted": "encrypted/b: the Parquet file is encrypted",
		"keys_only": "keys_only/b has a map of keys without values",
	} {
		l.refused(l.tryAttach(l.path(name), ""), 400, words)
	}
}

// attachAsRelease1 stores a directory of one file in the form that release 1 gave it.
func (l *lake) attachAsRelease1(name, content, kind string, rows int) {
	const form = `{"origins":[{"name":"x"}],
		"shapes":[{"digest":"3f0d1c4b7a9e5d2c8b6a4f1e0d9c7b5a","columns":[{"name":"x","type":{"kind":%q}}]}],
		"files":[{"path":%q,"shape":"3f0d1c4b7a9e5d2c8b6a4f1e0d9c7b5a","rows":%d}]}`
	path, ctx := l.path(name+"/a.parquet"), l.t.Context()
	l.put(name+"/a.parquet", content)
	var attached stored.Attachment
	check(l.t, json.Unmarshal(fmt.Appendf(nil, form, kind, path, rows), &attached))
	info, err := os.Stat(path)
	check(l.t, err)
	attached.Files[0].Stamp = stored.StampOf(info)
	table, err := schema.NewAttached(name, attached.Shapes[0].Columns, nil, &schema.External{Path: l.path(name)})
	check(l.t, err)
	tx, err := l.Store.Begin(ctx)
	check(l.t, err)
	defer tx.Close()
	check(l.t, tx.Define(table))
	_, err = tx.Attach(ctx, table, &attached)
	check(l.t, err)
	check(l.t, tx.Take(ctx, store.Catalog))
	_, err = tx.Commit(ctx)
	check(l.t, err)
}

func TestAttachmentsOfRelease1(t *testing.T) {
	l := startLake(t)
	l.attachAsRelease1("uncounted", miscounted(0), "BIGINT", 0)
	l.attachAsRelease1("laps", pt.Durations(arrow.Second, 90).String(), "BIGINT", 1)
	l.attachAsRelease1("old", oldTimestamp, "TIMESTAMP", 1)
	l.attachAsRelease1("wide", decimal(50, 2, 125), "DOUBLE", 1)
	for table, want := range map[string]string{
		"uncounted": `[{"x":1},{"x":2},{"x":3}]`, "laps": `[{"x":90}]`, "old": `[{"x":"1970-01-01T00:00:01"}]`,
		"wide": `[{"x":1.25}]`,
	} {
		if commit := l.refresh(table).Commit; l.refresh(table).Commit != commit {
			t.Errorf("%s is inspected at every refresh", table)
		}
		l.expect("FROM "+table, want)
	}
	if wide, laps := l.refresh("wide").Rounded, l.refresh("laps").Rounded; !slices.Equal(wide, []string{"x"}) || laps != nil {
		t.Errorf("rounded are %q of wide and %q of laps", wide, laps)
	}
	l.put("laps/b.parquet", pt.Durations(arrow.Millisecond, 1500).String())
	l.refresh("laps")
	l.expect("FROM laps ORDER BY x", `[{"x":"00:00:01.5"},{"x":"00:01:30"}]`)
	l.remove("laps/b.parquet")
	l.refresh("laps")
	l.Restart()
	l.expect("FROM laps", `[{"x":"00:01:30"}]`)
}
