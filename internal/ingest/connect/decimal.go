package connect

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"strconv"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
)

// maxDigits bounds a decimal's scale and its bytes, since printing takes more than linear time.
const maxDigits = 16 << 10

// decimal reads a number, a string of digits or of base64, or a struct with its own scale.
func (p *speller) decimal(dst []byte, s *Schema, to *schema.Type) ([]byte, error) {
	switch p.Peek() {
	case '{':
		return p.variableDecimal(dst)
	case '"':
	default:
		return p.copy(dst)
	}
	text, err := p.Text()
	if err != nil {
		return nil, err
	}
	p.field, err = base64.StdEncoding.AppendDecode(p.field[:0], text)
	isBase64, scale := err == nil && len(p.field) > 0, int(to.Scale)
	switch {
	case s == nil && (p.decimals == load.DecimalsAsText || p.decimals == 0 && !isBase64 || isNotFinite(text)):
		return format.AppendString(dst, text), nil
	case !isBase64:
		return nil, fault.Bad(fault.StateBadText, "%q is no decimal in base64", fault.Excerpt(text))
	case s != nil:
		if scale, err = strconv.Atoi(s.Parameters[Scale]); err != nil {
			return nil, fault.Bad(fault.StateBadData, "the schema of the decimal has no scale")
		}
	case p.decimals == 0:
		return nil, fault.Bad(fault.StateBadText, "%q may be a decimal in base64, and the event has no schema to say so; "+
			"give decimals=base64 if the column has the scale of the original, or else decimals=text", fault.Excerpt(text))
	case to.Kind != schema.Decimal && !to.Kind.IsInteger():
		return nil, fault.Bad(fault.StateBadText, "%q has no scale; make the column a DECIMAL with that of the original", fault.Excerpt(text))
	}
	return appendDecimal(dst, p.field, scale)
}

// isNotFinite knows Java's words, which Debezium writes for a float whatever its form of decimals.
func isNotFinite(text []byte) bool {
	return string(text) == "NaN" || string(bytes.TrimPrefix(text, []byte("-"))) == "Infinity"
}

func (p *speller) variableDecimal(dst []byte) ([]byte, error) {
	text, err := p.raw()
	var parts struct {
		Scale *int
		Value []byte
	}
	if err != nil || json.Unmarshal(text, &parts) != nil || parts.Scale == nil || len(parts.Value) == 0 {
		return nil, fault.Bad(fault.StateBadText, "%#q is no decimal with a scale and a value", fault.Excerpt(text))
	}
	return appendDecimal(dst, parts.Value, *parts.Scale)
}

// appendDecimal takes a big-endian integer in two's complement.
func appendDecimal(dst, unscaled []byte, scale int) ([]byte, error) {
	if len(unscaled) > maxDigits || scale > maxDigits || scale < -maxDigits {
		return nil, fault.Bad(fault.StateOutOfRange, "the decimal has more than %d digits", maxDigits)
	}
	number := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		number.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))), number)
		dst = append(dst, '-')
	}
	start := len(dst)
	if dst = number.Append(dst, 10); scale > 0 {
		return row.InsertPoint(dst, start, scale), nil
	} else if number.Sign() == 0 {
		return dst, nil
	}
	return append(dst, bytes.Repeat([]byte{'0'}, -scale)...), nil
}
