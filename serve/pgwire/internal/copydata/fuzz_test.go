package copydata_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/serve/pgwire/internal/copydata"
)

const binaryHead = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// forms are COPY's options, each with the way that PostgreSQL writes a value under them.
var forms = []struct {
	options               map[string]string
	head, separator, tail string
	write                 func(value string) string
}{
	{nil, "", "\t", "\n", strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`).Replace},
	{map[string]string{"delimiter": "|", "null": "\\0", "header": "on"}, "a|b\r\n", "|", "\r\n\\.\r\n",
		strings.NewReplacer(`\`, `\\`, "|", `\|`, "\n", `\n`, "\r", `\r`).Replace},
	{map[string]string{"format": "csv"}, "", ",", "\r\n",
		func(value string) string { return `"` + strings.ReplaceAll(value, `"`, `""`) + `"` }},
	{map[string]string{"format": "csv", "quote": "'", "escape": `\`, "delimiter": ";"}, "", ";", "",
		func(value string) string { return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(value) + "'" }},
	{map[string]string{"format": "binary"}, binaryHead + "\x00\x02", "", "\xff\xff",
		func(value string) string {
			return string(binary.BigEndian.AppendUint32(nil, uint32(len(value)))) + value
		}},
}

var secondTypes = []schema.Type{
	{Kind: schema.Varchar}, {Kind: schema.JSON}, {Kind: schema.TimestampTZ}, {Kind: schema.Decimal},
	schema.ListOf(schema.Type{Kind: schema.Blob}), schema.ListOf(schema.Type{Kind: schema.JSON}),
}

// read copies into a text column a and a column b, and gives the rows as lines of JSON.
func read(t *testing.T, options map[string]string, second schema.Type, data io.Reader) (lines string, err error) {
	reader := copydata.Reader{Zone: time.FixedZone("", 3600), Columns: []schema.Field{
		{Name: "a", Type: secondTypes[0]}, {Name: "b", Type: second},
	}}
	if err := reader.Configure(options); err != nil {
		t.Fatal(err)
	}
	var out []byte
	object := format.NewObject(reader.Columns)
	err = reader.Read(data, func(fields []byte) error {
		line := object.Append(nil, fields)
		if out = append(append(out, line...), '\n'); len(row.Split(nil, fields)) != 2 || !json.Valid(line) {
			t.Fatalf("the row %q is not whole, and gives %q", fields, line)
		}
		return nil
	})
	if kind, _ := fault.Classify(err); err != nil && kind == fault.Internal {
		t.Fatalf("%v does not blame the data", err)
	} else if err != nil {
		return "", err
	}
	return string(out), nil
}

// Any data reads the same however it is cut into messages, and any text survives being a value.
func FuzzCopy(f *testing.F) {
	for index, form := range forms {
		for second, value := range []string{"\\N\r\n\"", `{"a": 1}`, "2026-01-02 03:04:05", "1e3", `{"\\x00",NULL}`, `{"[1]"}`} {
			f.Add(uint8(index), uint8(second), []byte(form.head+form.write("a")+form.separator+form.write(value)))
		}
	}
	f.Fuzz(func(t *testing.T, index, second uint8, data []byte) {
		form, typ := forms[int(index)%len(forms)], secondTypes[int(second)%len(secondTypes)]
		whole, err := read(t, form.options, typ, bytes.NewReader(data))
		cut, other := read(t, form.options, typ, iotest.OneByteReader(bytes.NewReader(data)))
		if cut != whole || (err == nil) != (other == nil) {
			t.Fatalf("whole: %q, %v; cut: %q, %v", whole, err, cut, other)
		}
		value := form.write(string(data))
		line, err := read(t, form.options, secondTypes[0], strings.NewReader(form.head+value+form.separator+value+form.tail))
		var got map[string]any
		want := map[string]any{"a": string(data), "b": string(data)}
		if !utf8.Valid(data) {
			if err == nil {
				t.Fatalf("%q was taken for UTF-8", data)
			}
		} else if json.Unmarshal([]byte(line), &got) != nil || !maps.Equal(got, want) {
			t.Fatalf("%q came back as %s, %v", data, line, err)
		}
	})
}

func TestBinaryArrayOfAnotherTypeIsRefused(t *testing.T) {
	const boolOID, byteaOID, int4OID = 16, 17, 23
	for _, c := range []struct {
		oid     uint32
		element string
		column  schema.Kind
	}{
		{boolOID, "\x01", schema.Timestamp},
		{byteaOID, "abc", schema.Double},
		{int4OID, "\x00\x00\x04\xd2", schema.Blob},
	} {
		var array []byte
		for _, word := range []uint32{1, 0, c.oid, 1, 1, uint32(len(c.element))} {
			array = binary.BigEndian.AppendUint32(array, word)
		}
		form := forms[len(forms)-1]
		data := form.head + form.write("a") + form.write(string(array)+c.element) + form.tail
		lines, err := read(t, form.options, schema.ListOf(schema.Type{Kind: c.column}), strings.NewReader(data))
		if err == nil || !strings.HasPrefix(err.Error(), `line 1: column "b": `) {
			t.Errorf("elements of OID %d gave %q and %v", c.oid, lines, err)
		}
	}
}
