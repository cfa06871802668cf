package values

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// fieldOf stores what Decode gave. It fails for a spelling that only DuckDB reads.
func fieldOf(t *testing.T, typ *schema.Type, value any) (field []byte, err error) {
	switch value := value.(type) {
	case nil:
		return row.AppendNull(nil), nil
	case Bytes:
		return row.AppendBytes(nil, string(value)), nil
	case json.Number:
		if !json.Valid([]byte(value)) {
			t.Fatalf("%s is not a number of JSON", value)
		}
	case []any:
		fields := []byte{}
		for _, element := range value {
			if field, err = fieldOf(t, &typ.Fields[0].Type, element); err != nil {
				return nil, err
			}
			fields = append(fields, field...)
		}
		return row.AppendBytes(nil, fields), nil
	}
	return row.ParseText(nil, typ, fmt.Append(nil, value))
}

// Whatever is read, in text or in binary, is written in both forms as bytes that read the same.
func FuzzDecode(f *testing.F) {
	for kind, seeds := range map[schema.Kind][]string{
		schema.Boolean: {"yes"}, schema.SmallInt: {" -32768"}, schema.BigInt: {"+07"}, schema.Float: {"0.1", "-inf"},
		schema.Double: {"1e-320"}, schema.Decimal: {"-.0120e3", "NaN"}, schema.Varchar: {`a\"b`}, schema.JSON: {"[1]"},
		schema.Blob: {`\x00ff`, `a\000`}, schema.UUID: {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}, schema.Time: {"24:00:00"},
		schema.Date: {"0044-03-15 BC"}, schema.Timestamp: {"-infinity"}, schema.TimestampTZ: {"2026-01-02 03:04:05.6+05:30"},
		schema.Interval: {"-1 days +00:00:01"},
	} {
		index := uint8(slices.IndexFunc(Types, func(t Type) bool { return t.Kind == kind }))
		for _, seed := range seeds {
			f.Add(index, false, false, []byte(seed))
			f.Add(index, true, false, fmt.Appendf(nil, "{%q, NULL}", seed))
		}
		f.Add(index, false, true, make([]byte, max(Types[index].Size, 1)))
	}
	f.Add(uint8(4), false, true, []byte{0, 2, 0, 0, 0x40, 0, 0, 2, 0, 1, 0x09, 0xc4})
	f.Add(uint8(1), true, true, []byte{0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 21, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 0, 7})
	f.Fuzz(func(t *testing.T, index uint8, isArray, binary bool, data []byte) {
		wire := Wire{&Types[int(index)%len(Types)], isArray}
		value, err := Decode(wire, binary, data)
		if kind, _ := fault.Classify(err); err != nil && kind != fault.Invalid {
			t.Fatalf("%v does not blame the value", err)
		} else if err != nil {
			return
		}
		typ := wire.Native()
		field, err := fieldOf(t, &typ, value)
		if err != nil || value == nil {
			return
		}
		for _, binary := range []bool{false, true} {
			column := Column{WireOf(&typ), binary}
			sent, err := newWriter(nil, nil, time.UTC).appendValue([]byte{}, &typ, column, row.At(field, 0))
			if err != nil {
				// The earliest times are out of the binary form's range.
				continue
			}
			if value, err = Decode(column.Wire, binary, sent); err != nil {
				t.Fatalf("%s %q was sent as %q, which is refused: %v", typ, data, sent, err)
			}
			if again, err := fieldOf(t, &typ, value); err != nil || !bytes.Equal(again, field) {
				t.Fatalf("%s %q was sent as %q, which reads as %v, %v", typ, data, sent, value, err)
			}
		}
	})
}
