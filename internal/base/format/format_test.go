package format_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

var (
	bigint  = rowtest.Of(schema.BigInt)
	varchar = rowtest.Of(schema.Varchar)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(name string, columns []schema.Field, rows ...[]byte) ([]byte, error) {
	var out bytes.Buffer
	writer, err := format.ByName(name).Open(&out, columns)
	if err != nil {
		return nil, err
	}
	for _, fields := range rows {
		// A writer must keep no reference to a row.
		borrowed := slices.Clone(fields)
		if err := writer.Write(borrowed); err != nil {
			return nil, err
		}
		clear(borrowed)
	}
	err = writer.Close()
	return out.Bytes(), err
}

func expectText(t *testing.T, name string, columns []schema.Field, rows [][]byte, want string) {
	t.Helper()
	got, err := encode(name, columns, rows...)
	if check(t, err); string(got) != want {
		t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
	}
}

func parse(t *testing.T, typ schema.Type, text string) []byte {
	t.Helper()
	field, err := row.ParseText(nil, &typ, []byte(text))
	check(t, err)
	return field
}

func ordinaryRows(columns []schema.Field, count int) [][]byte {
	source := rowtest.New(1)
	source.Ordinary = true
	return source.Rows(columns, count)
}

func TestTextFormats(t *testing.T) {
	columns := []schema.Field{{Name: "id", Type: bigint}, {Name: "a,b", Type: varchar}, {Name: "id", Type: schema.ListOf(bigint)}}
	rows := [][]byte{
		row.AppendBytes(row.AppendBytes(row.AppendInt(nil, -100), "日本 \"x\"\n\x1b\u202e"), []byte{2, 1, 0}),
		row.AppendNull(row.AppendBytes(row.AppendNull(nil), "")),
	}
	const first, second = `{"id":-100,"a,b":"日本 \"x\"\n\u001b` + "\u202e" + `","id_1":[1,null]}`, `{"id":null,"a,b":"","id_1":null}`
	const typedHead = `{"columns":[{"name":"id","type":"BIGINT"},{"name":"a,b","type":"VARCHAR"},{"name":"id_1","type":"BIGINT[]"}],"rows":[`
	for name, want := range map[string]struct{ empty, full string }{
		"json":   {"[]", "[" + first + "," + second + "]"},
		"ndjson": {"", first + "\n" + second + "\n"},
		"csv":    {"id,\"a,b\",id_1\n", "id,\"a,b\",id_1\n-100,\"日本 \"\"x\"\"\n\x1b\u202e\",\"[1,null]\"\n,\"\",\n"},
		"typed":  {typedHead + "]}", typedHead + `[-100,"日本 \"x\"\n\u001b` + "\u202e" + `",[1,null]],[null,"",null]]}`},
		"table": {"id  a,b  id_1\n--  ---  ----\n(0 rows)\n", `  id  a,b                   id_1
----  --------------------  --------
-100  日本 "x"\n\x1b\u202e  [1,null]
NULL                        NULL
(2 rows)
`},
	} {
		expectText(t, name, columns, nil, want.empty)
		expectText(t, name, columns, rows, want.full)
	}
}

func TestRepeatedNameTakesNoOtherColumnsName(t *testing.T) {
	var columns []schema.Field
	for _, name := range []string{"a", "a", "a_1", "a", "a_1"} {
		columns = append(columns, schema.Field{Name: name, Type: bigint})
	}
	expectText(t, "csv", columns, nil, "a,a_2,a_1,a_3,a_1_1\n")
}

func TestValuesInJSON(t *testing.T) {
	document, double := rowtest.Of(schema.JSON), rowtest.Of(schema.Double)
	tuple := schema.Type{Kind: schema.Struct, Fields: []schema.Field{{Type: bigint}, {Type: varchar}}}
	for _, c := range []struct {
		typ         schema.Type
		field       []byte
		json, typed string
	}{
		{bigint, row.AppendInt(nil, 1<<53-1), "9007199254740991", ""},
		{bigint, row.AppendInt(nil, -1<<53), "-9007199254740992", `"-9007199254740992"`},
		{rowtest.Decimal(38, 20), parse(t, rowtest.Decimal(38, 20), "0.1"), "0.10000000000000000000", ""},
		{rowtest.Decimal(18, 17), row.AppendInt(nil, 1e17+1), "1.00000000000000001", `"1.00000000000000001"`},
		{double, row.AppendDouble(nil, 1e20), "100000000000000000000", ""},
		{double, parse(t, double, "-inf"), `"-Infinity"`, ""},
		{tuple, row.AppendBytes(nil, row.AppendNull(row.AppendInt(nil, 1<<60))), "[1152921504606846976,null]", `["1152921504606846976",null]`},
		{schema.MapOf(bigint, rowtest.Struct(varchar)), row.AppendBytes(nil, []byte{2, 7, 2, 0}), `{"7":{"f0":null}}`, ""},
		{document, row.AppendBytes(nil, "[NaN]"), `"[NaN]"`, ""},
		{document, row.AppendBytes(nil, `["\"9007199254740993", 9007199254740993, 1e999, 1e-999, 2.5E30, true]`),
			`["\"9007199254740993",9007199254740993,1e999,1e-999,2.5E30,true]`, `["\"9007199254740993","9007199254740993","1e999","1e-999",2.5E30,true]`},
	} {
		if got := format.AppendValue(nil, &c.typ, row.At(c.field, 0)); string(got) != c.json {
			t.Errorf("got %s, want %s", got, c.json)
		}
		if c.typed == "" {
			c.typed = c.json
		}
		if got, err := encode("typed", rowtest.Fields(c.typ), c.field); err != nil || !strings.HasSuffix(string(got), `"rows":[[`+c.typed+"]]}") {
			t.Errorf("got %s, %v; want %s", got, err, c.typed)
		}
	}
}

func TestTableNeverCutsAValue(t *testing.T) {
	short, long := row.AppendInt(row.AppendBytes(nil, "a"), 1), strings.Repeat("x", 200)
	rows := append(slices.Repeat([][]byte{short}, 1500), row.AppendInt(row.AppendBytes(nil, long), 12345))
	expectText(t, "table", rowtest.Fields(varchar, bigint), rows, "f0  f1\n--  --\n"+strings.Repeat("a    1\n", 1500)+long+"  12345\n(1501 rows)\n")
}

func TestSameRowsMakeTheSameBytes(t *testing.T) {
	columns := rowtest.Fields(append(rowtest.Types(), rowtest.Of(schema.TimestampNS))...)
	rows := ordinaryRows(columns, 100)
	for _, name := range format.Names() {
		first, err := encode(name, columns, rows...)
		check(t, err)
		if second, err := encode(name, columns, rows...); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%s differs between runs: %v", name, err)
		}
	}
}

type closedPipe struct{}

var errClosed = errors.New("closed")

func (closedPipe) Write([]byte) (int, error) { return 0, errClosed }

func TestEveryFormatStreams(t *testing.T) {
	source, noise := rowtest.New(1), make([]byte, 64<<10)
	for i := range noise {
		noise[i] = byte(source.Uint32())
	}
	for _, name := range format.Names() {
		writer, err := format.ByName(name).Open(closedPipe{}, rowtest.Fields(rowtest.Of(schema.Blob)))
		for held := 0; err == nil && held < 20<<20; held += len(noise) {
			err = writer.Write(row.AppendBytes(nil, noise))
		}
		if !errors.Is(err, errClosed) {
			t.Errorf("%s: got %v from 20 MiB of rows into a closed pipe", name, err)
		}
	}
}

func TestByAccept(t *testing.T) {
	for header, want := range map[string]string{
		"":                                  "",
		"*/*":                               "",
		"text/html,application/xml;q=0.9":   "",
		"TEXT/CSV; charset=utf-8":           "csv",
		"application/json, text/plain, */*": "json",
		"application/json;q=0.5, application/x-ndjson;q=0.6": "ndjson",
		"application/vnd.apache.parquet, */*;q=0.1":          "parquet",
		"text/csv;q=0.1, */*":                                "",
		"text/csv;q=0":                                       "",
		"text/csv;q=high, ;, text/plain":                     "table",
	} {
		if got := format.ByAccept(header); got != format.ByName(want) {
			t.Errorf("%q gives %+v, want %q", header, got, want)
		}
	}
}
