package row

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tarn/internal/base/schema"
)

func TestPlainValuesReadAsInTheFullParser(t *testing.T) {
	texts := strings.Fields(`0 -0 -0.0 - . 1. .5 1.2.3 --1 +1 007 127 128 -128 -129 255 256 32768 65536 2147483648 4294967296
		9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775808 18446744073709551616 99999999999999999999
		0.1 0.30000000000000004 999999999999999999 0.000000000000000001 1e3 2024-02-29 2026-02-29 1900-03-01 2000-03-01 0000-01-01
		2026-01-02T24:00:00 2026-01-02T23:59:60 2026-01-02T03:04:05. 2026-01-02T03:04:05.1234567 2026-01-02T03:04:05+00:00`)
	texts = append(texts, "", strings.Repeat("9", 400))
	random := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		number := fmt.Sprint(random.Int64() >> random.IntN(64) * int64(1-2*random.IntN(2)))
		point, moment := random.IntN(len(number)), time.UnixMicro(random.Int64N(315e15)-62e15).UTC()
		for _, text := range []string{
			number, number[:point] + "." + number[point:],
			moment.Format(time.DateOnly), moment.Format(time.DateTime), moment.Format(time.RFC3339Nano),
		} {
			const signs = "0123456789-:. TZ/x"
			changed := []byte(text)
			changed[random.IntN(len(text))] = signs[random.IntN(len(signs))]
			texts = append(texts, text, string(changed))
		}
	}
	types := []schema.Type{{Kind: schema.Decimal, Precision: 4, Scale: 2}, {Kind: schema.Decimal, Precision: 38, Scale: 9}}
	for kind := schema.TinyInt; kind <= schema.Double; kind++ {
		if kind != schema.Decimal && kind != schema.Time && kind != schema.TimestampNS {
			types = append(types, schema.Type{Kind: kind})
		}
	}
	for _, typ := range types {
		taken := 0
		for _, text := range texts {
			if got, ok := ParsePlain(nil, &typ, []byte(text)); ok {
				taken++
				if want, err := parseText(nil, &typ, text); err != nil || !bytes.Equal(got, want) {
					t.Errorf("%q as %s: got %x, want %x (error %v)", text, typ, got, want, err)
				}
			}
		}
		if taken < 100 {
			t.Errorf("only %d values of %s are plain", taken, typ)
		}
	}
}
