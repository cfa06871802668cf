package row_test

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

func expectReadBack(t *testing.T, typ schema.Type, value []byte) {
	t.Helper()
	text := row.AppendText(nil, &typ, value)
	got := row.At(parse(t, typ, string(text)), 0)
	if !bytes.Equal(got, value) && (string(text) != "NaN" || !math.IsNaN(row.Float(got))) {
		t.Fatalf("%s: %x is written as %q and read as %x", typ, value, text, got)
	}
}

func TestTextIsReadBackEqual(t *testing.T) {
	source := rowtest.New(1)
	for _, typ := range rowtest.Scalars() {
		for range 2000 {
			expectReadBack(t, typ, source.Value(typ))
		}
	}
}

func FuzzParseText(f *testing.F) {
	for _, seed := range []string{"-1.50e1", "2026-01-02 03:04:05.5+01:30", "P1Y2M3DT4H5M6.5S", "1 day -02:00:00", "AQI="} {
		f.Add(seed)
	}
	types := rowtest.Scalars()
	f.Fuzz(func(t *testing.T, text string) {
		for _, typ := range types {
			if field, err := row.ParseText(nil, &typ, []byte(text)); err == nil {
				expectReadBack(t, typ, row.At(field, 0))
			}
		}
	})
}

// spellings gives, for each type, other spellings of a printed form, and under "" what is refused.
var spellings = map[string]map[string][]string{
	"BOOLEAN":      {"true": {"T", "Yes", "1"}, "false": {"FALSE", "n", "0"}, "": {"", "2", "maybe"}},
	"TINYINT":      {"100": {"+100", "100.0", "1e2", "0100", "1000e-1"}, "0": {"-0", ".0", "0e999"}, "": {"128", "-129", "1.5", "", "-", ".", "1e", "1 ", "0x1", "1e2000000000", "1e-2000000000"}},
	"UBIGINT":      {"18446744073709551615": nil, "0": {"-0"}, "": {"18446744073709551616", "-1"}},
	"HUGEINT":      {"-170141183460469231731687303715884105728": nil, "": {"170141183460469231731687303715884105728", "-170141183460469231731687303715884105729"}},
	"UHUGEINT":     {"340282366920938463463374607431768211455": nil, "": {"340282366920938463463374607431768211456", "9e38"}},
	"DECIMAL(9,2)": {"-0.05": {"-.05", "-5e-2", "-0.0500"}, "9999999.99": nil, "0.00": {"0"}, "": {"0.001", "10000000", "NaN"}},
	"FLOAT":        {"0.1": {".1"}, "3.4028235e+38": nil, "": {"1e39"}},
	"DOUBLE":       {"1e-7": {"0.0000001"}, "0.000001": nil, "1e+21": nil, "-0": {"-0.0"}, "NaN": {"nan"}, "-Infinity": {"-inf"}, "": {"1e999", "0x1p2", "1,5", ""}},
	"DATE":         {"2024-02-29": {"2024/2/29", "2024-02-29T00:00:00Z"}, "-0001-12-31": nil, "infinity": {"+Infinity"}, "": {"2023-02-29", "2024-00-10", "2024-01-00", "01/02/2026", "2024-01-02 03:00", "9999999-01-01"}},
	"TIME":         {"03:04:00": {"3:04"}, "24:00:00": nil, "00:00:00.00001": {"00:00:00.000010000"}, "": {"24:00:01", "3:60", "03:04:05.", "00:00:00.0000001"}},
	"TIMESTAMP":    {"1969-12-31T23:59:59.5": {"1970-01-01 01:29:59.500+01:30", "1969-12-31t22:59:59.5 -0100"}, "2026-01-02T00:00:00": {"2026-01-02", "2026-01-01T24:00Z"}, "": {"2026-01-02T03", "2026-01-02T03:04:05 01", "300000-01-01", "-300000-01-01", "1767323045"}},
	"TIMESTAMPTZ":  {"2026-01-02T03:04:05Z": {"2026-01-02 03:04:05 UTC", "2026-01-02 03:04:05"}, "-infinity": nil},
	"UUID":         {"00112233-4455-6677-8899-aabbccddeeff": {"{00112233445566778899AABBCCDDEEFF}"}, "": {"0011", "g0112233445566778899aabbccddeeff"}},
	"BLOB":         {"+/8=": {"-_8", "+/8"}, "": {"a", "!!!!"}},
	"VARCHAR":      {"é": nil, "": {"\xff"}},
	"JSON":         {`{"a": 1}`: nil, "": {"{", ""}},
	"INTERVAL":     {"1 year 2 months 3 days 04:05:06.5": {"P1Y2M3DT4H5M6.5S", "14 mons 3 day 4 hours 306.5 seconds"}, "-1 day -01:30:00": {"-1 days -90 minutes"}, "00:00:00": {"0 days"}, "": {"", "P", "5", "1.5 days", "1 fortnight", "3000000000 days"}},
}

func TestSpellings(t *testing.T) {
	tried := 0
	for _, typ := range rowtest.Scalars() {
		for printed, others := range spellings[typ.String()] {
			if printed == "" {
				expectRefused(t, typ, others)
				continue
			}
			for _, text := range append(others, printed) {
				if got := row.AppendText(nil, &typ, row.At(parse(t, typ, text), 0)); string(got) != printed {
					t.Errorf("%s: %q is read as %s, want %s", typ, text, got, printed)
				}
			}
		}
		tried += min(1, len(spellings[typ.String()]))
	}
	if tried != len(spellings) {
		t.Errorf("tried %d of %d types", tried, len(spellings))
	}
}

func expectRefused(t *testing.T, typ schema.Type, texts []string) {
	t.Helper()
	for _, text := range texts {
		dst, err := row.ParseText([]byte{7}, &typ, []byte(text))
		if kind, _ := fault.Classify(err); kind != fault.Invalid || !strings.Contains(err.Error(), typ.String()) || string(dst) != "\x07" {
			t.Errorf("%s: %q gave %x, %v", typ, text, dst, err)
		}
	}
}

func TestNanosecondsArePrinted(t *testing.T) {
	typ := rowtest.Of(schema.TimestampNS)
	if got := row.AppendText(nil, &typ, row.At(row.AppendInt(nil, -1), 0)); string(got) != "1969-12-31T23:59:59.999999999" {
		t.Errorf("got %s", got)
	}
}
