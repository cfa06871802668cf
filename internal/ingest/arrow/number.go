package arrow

import (
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

const outOfRange = "it is out of range"

// numberConverter returns nil unless values holds numbers or booleans.
func numberConverter(values arrow.Array, natural, t *schema.Type) converter {
	switch values := values.(type) {
	case *array.Boolean:
		return cast(func(dst []byte, index int) ([]byte, error) {
			return row.AppendBool(dst, values.Value(index)), nil
		}, natural, t)
	case *array.Int8:
		return integerConverter(values.Values(), natural, t)
	case *array.Int16:
		return integerConverter(values.Values(), natural, t)
	case *array.Int32:
		return integerConverter(values.Values(), natural, t)
	case *array.Int64:
		return integerConverter(values.Values(), natural, t)
	case *array.Uint8:
		return integerConverter(values.Values(), natural, t)
	case *array.Uint16:
		return integerConverter(values.Values(), natural, t)
	case *array.Uint32:
		return integerConverter(values.Values(), natural, t)
	case *array.Uint64:
		return integerConverter(values.Values(), natural, t)
	case *array.Float16:
		return floatConverter(func(index int) float64 { return halfFloat(values.Value(index).Uint16()) }, natural, t)
	case *array.Float32:
		return floatConverter(func(index int) float64 { return float64(values.Value(index)) }, natural, t)
	case *array.Float64:
		return floatConverter(values.Value, natural, t)
	}
	return decimalConverter(values, natural, t)
}

func integerConverter[T arrow.IntType | arrow.UintType](values []T, natural, t *schema.Type) converter {
	exact := func(dst []byte, index int) ([]byte, error) {
		value := values[index]
		if value > 0 && int64(value) < 0 {
			return row.AppendUint128(dst, 0, uint64(value)), nil
		}
		return row.AppendInt(dst, int64(value)), nil
	}
	switch {
	case t.Kind == schema.Double:
		return func(dst []byte, index int) ([]byte, error) {
			return row.AppendDouble(dst, float64(values[index])), nil
		}
	case !t.Kind.IsInteger() || t.Kind == natural.Kind:
		return cast(exact, natural, t)
	}
	return func(dst []byte, index int) ([]byte, error) {
		extended, err := exact(dst, index)
		if value, _ := row.Next(extended[len(dst):]); !row.FitsInteger(t.Kind, value) {
			return nil, parse.Misfit(string(row.AppendText(nil, natural, value)), t, outOfRange)
		}
		return extended, err
	}
}

// halfFloat stands in for arrow-go's conversion, which gets subnormal numbers wrong.
func halfFloat(bits uint16) float64 {
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	var size float64
	switch {
	case exponent == 0:
		size = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		size = math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		size = math.Inf(1)
	default:
		return math.NaN()
	}
	return math.Copysign(size, float64(int16(bits)))
}

func floatConverter(at func(int) float64, natural, t *schema.Type) converter {
	switch t.Kind {
	case schema.Double:
		return func(dst []byte, index int) ([]byte, error) { return row.AppendDouble(dst, at(index)), nil }
	case schema.Float:
		return func(dst []byte, index int) ([]byte, error) {
			value := at(index)
			if math.IsInf(float64(float32(value)), 0) && !math.IsInf(value, 0) {
				return nil, parse.Misfit(strconv.FormatFloat(value, 'g', -1, 64), t, outOfRange)
			}
			return row.AppendFloat(dst, float32(value)), nil
		}
	}
	byShortestText := cast(floatConverter(at, natural, natural), natural, t)
	if !parse.IsNumber(t.Kind) {
		return byShortestText
	}
	var text []byte
	return func(dst []byte, index int) ([]byte, error) {
		value := at(index)
		if value != math.Trunc(value) || math.Abs(value) >= 0x1p128 {
			return byShortestText(dst, index)
		}
		// The shortest text of a large whole number is not exact: it ends in zeros.
		if math.Abs(value) < 0x1p63 {
			text = strconv.AppendInt(text[:0], int64(value), 10)
		} else {
			text = strconv.AppendFloat(text[:0], value, 'f', 0, 64)
		}
		return row.ParseText(dst, t, text)
	}
}

func decimalConverter(values arrow.Array, natural, t *schema.Type) converter {
	var at func(int) decimal128.Num
	switch values := values.(type) {
	case *array.Decimal32:
		at = func(index int) decimal128.Num { return decimal128.FromI64(int64(values.Value(index))) }
	case *array.Decimal64:
		at = func(index int) decimal128.Num { return decimal128.FromI64(int64(values.Value(index))) }
	case *array.Decimal128:
		at = values.Value
	case *array.Decimal256:
		return digitsConverter(func(dst []byte, index int) []byte {
			return values.Value(index).BigInt().Append(dst, 10)
		}, values, t)
	default:
		return nil
	}
	var field []byte
	unscaled := &schema.Type{Kind: schema.HugeInt}
	byDigits := digitsConverter(func(dst []byte, index int) []byte {
		field = row.AppendInt128(field[:0], at(index).HighBits(), at(index).LowBits())
		return row.AppendText(dst, unscaled, row.At(field, 0))
	}, values, t)
	if natural.Kind != schema.Decimal || t.Kind != schema.Decimal || natural.Scale != t.Scale {
		return byDigits
	}
	limit := decimal128.GetScaleMultiplier(int(t.Precision))
	return func(dst []byte, index int) ([]byte, error) {
		if value := at(index); value.Less(limit) && value.Greater(limit.Negate()) {
			return row.AppendInt128(dst, value.HighBits(), value.LowBits()), nil
		}
		return byDigits(dst, index)
	}
}

// digitsConverter converts decimals of any width and scale, given the digits of their unscaled values.
func digitsConverter(appendDigits func(dst []byte, index int) []byte, values arrow.Array, t *schema.Type) converter {
	scale := int(values.DataType().(arrow.DecimalType).GetScale())
	var text []byte
	return func(dst []byte, index int) ([]byte, error) {
		text = applyScale(appendDigits(text[:0], index), scale)
		switch {
		case parse.TakesNumber(t.Kind), t.Kind == schema.JSON:
			return row.ParseText(dst, t, text)
		case parse.NeedsUnit(t.Kind):
			return nil, parse.Misfit(string(text), t, parse.AmbiguousUnit)
		}
		return nil, parse.Misfit(string(text), t, "it is a decimal number")
	}
}

func applyScale(digits []byte, scale int) []byte {
	const widestDecimal = 76
	switch {
	case scale == 0:
		return digits
	case scale < 0 || scale > widestDecimal:
		return strconv.AppendInt(append(digits, 'e'), int64(-scale), 10)
	}
	return row.InsertPoint(digits, 0, scale)
}
