package avro_test

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"tarn/internal/ingest/avro"
)

func decode(t *testing.T, schema string, data []byte) (string, error) {
	t.Helper()
	parsed, err := avro.Parse(schema)
	if err != nil {
		t.Fatal(err)
	}
	value, err := parsed.Decode(nil, data)
	return string(value.Text), err
}

const chain = `{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"]}]}`

func TestEncodings(t *testing.T) {
	for _, c := range [][3]string{
		{`"long"`, "\x81\x01", `-65`},
		{`"boolean"`, "\x01", `true`},
		{`"float"`, "\x00\x00\xc0\x7f", `NaN`},
		{`"string"`, "\x04a\n", `"a\n"`},
		{`["int","null"]`, "\x00\x02", `1`},
		{`["int","null"]`, "\x02", `null`},
		{`["null","int",{"type":"enum","name":"a.E","symbols":["X","Y"]}]`, "\x04\x02", `{"a.E":"Y"}`},
		// A block with a negative count has its size too.
		{`{"type":"array","items":"int"}`, "\x02\x02\x03\x04\x04\x06\x00", `[1,2,3]`},
		{`{"type":"map","values":"null"}`, "\x04\x02a\x02b\x00", `{"a":null,"b":null}`},
		{chain, "\x02\x00", `{"next":{"next":null}}`},
	} {
		if got, err := decode(t, c[0], []byte(c[1])); err != nil || got != c[2] {
			t.Errorf("%s: %q gave %s, %v and not %s", c[0], c[1], got, err, c[2])
		}
		for _, damaged := range []string{c[1][:len(c[1])-1], c[1] + "\x00"} {
			if got, err := decode(t, c[0], []byte(damaged)); err == nil {
				t.Errorf("%s: %q gave %s", c[0], damaged, got)
			}
		}
	}
}

func TestMalformedValues(t *testing.T) {
	for _, c := range [][2]string{
		{`"int"`, "\x80\x80\x80\x80\x10"},
		{`"long"`, strings.Repeat("\xff", 10) + "\x01"},
		{`"boolean"`, "\x02"},
		{`"bytes"`, "\x01"},
		{`["int","null"]`, "\x04"},
		{`{"type":"enum","name":"E","symbols":["X"]}`, "\x01"},
		{`{"type":"array","items":"int"}`, strings.Repeat("\xff", 9) + "\x01\x00\x00"},
		{chain, strings.Repeat("\x02", 1<<20) + "\x00"},
	} {
		if got, err := decode(t, c[0], []byte(c[1])); err == nil {
			t.Errorf("%s: %.20q gave %.20s", c[0], c[1], got)
		}
	}
}

func TestASmallValueTakesBoundedMemory(t *testing.T) {
	const arrays = 16_000
	data := append(binary.AppendVarint(nil, arrays), bytes.Repeat(append(binary.AppendVarint(nil, 4000), 0), arrays)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := decode(t, `{"type":"array","items":{"type":"array","items":"null"}}`, append(data, 0))
	runtime.ReadMemStats(&after)
	if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || taken > 400 {
		t.Errorf("%d bytes took %d MiB, and gave the error %v", len(data), taken, err)
	}
}
