package patch

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"math/bits"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// value is one datum. Its kind says which member holds it.
type value struct {
	null bool
	// whole holds what is stored as an integer, unless that needs large.
	whole int64
	large *big.Int
	float float64
	bytes []byte
}

var null = value{null: true}

func boolean(truth bool) value {
	if truth {
		return value{whole: 1}
	}
	return value{}
}

func (v value) isTrue() bool { return !v.null && v.whole != 0 }

func isFloat(kind schema.Kind) bool { return kind == schema.Float || kind == schema.Double }

func isExact(kind schema.Kind) bool { return kind.IsInteger() || kind == schema.Decimal }

func decode(kind schema.Kind, data []byte) value {
	switch {
	case data == nil:
		return null
	case !kind.StoredAsInteger() && isFloat(kind):
		return value{float: row.Float(data)}
	case !kind.StoredAsInteger():
		return value{bytes: data}
	case row.FitsInt64(data):
		return value{whole: row.Int(data)}
	}
	return value{large: row.Big(data)}
}

// appendField gives equal values equal bytes, but for the two zeros.
func appendField(dst []byte, kind schema.Kind, v value) []byte {
	if v.float != v.float {
		v.float = math.NaN()
	}
	switch {
	case v.null:
		return row.AppendNull(dst)
	case v.large != nil:
		return row.AppendBig(dst, v.large)
	case kind.StoredAsInteger():
		return row.AppendInt(dst, v.whole)
	case kind == schema.Double:
		return row.AppendDouble(dst, v.float)
	case kind == schema.Float:
		return row.AppendFloat(dst, float32(v.float))
	}
	return row.AppendBytes(dst, v.bytes)
}

// isNegativeZero marks the one value that equals another and is written differently.
func (v value) isNegativeZero() bool { return v.float == 0 && math.Signbit(v.float) }

// compare orders two values that are not NULL as SQL does: NaN is greatest and equals itself.
func compare(kind schema.Kind, a, b value) int {
	switch {
	case a.large != nil || b.large != nil:
		return a.big().Cmp(b.big())
	case kind.StoredAsInteger():
		return cmp.Compare(a.whole, b.whole)
	case isFloat(kind):
		return cmp.Compare(-b.float, -a.float)
	}
	return bytes.Compare(a.bytes, b.bytes)
}

// big returns a number that must not be changed.
func (v value) big() *big.Int {
	if v.large != nil {
		return v.large
	}
	return big.NewInt(v.whole)
}

func fromBig(number *big.Int) value {
	if number.IsInt64() {
		return value{whole: number.Int64()}
	}
	return value{large: number}
}

func add(a, b value) value {
	if sum := a.whole + b.whole; a.large == nil && b.large == nil && (sum > a.whole) == (b.whole > 0) {
		return value{whole: sum}
	}
	return fromBig(new(big.Int).Add(a.big(), b.big()))
}

func negate(a value) value {
	if a.large == nil && a.whole != math.MinInt64 {
		return value{whole: -a.whole}
	}
	return fromBig(new(big.Int).Neg(a.big()))
}

func subtract(a, b value) value { return add(a, negate(b)) }

func multiply(a, b value) value {
	if a.large == nil && b.large == nil && bits.Len64(uint64(a.whole^a.whole>>63))+bits.Len64(uint64(b.whole^b.whole>>63)) < 63 {
		return value{whole: a.whole * b.whole}
	}
	return fromBig(new(big.Int).Mul(a.big(), b.big()))
}

func (v value) sign() int {
	if v.large != nil {
		return v.large.Sign()
	}
	return cmp.Compare(v.whole, 0)
}

// divide truncates, as SQL does.
func divide(a, b value) (quotient, remainder value) {
	if a.large == nil && b.large == nil && b.whole != -1 {
		return value{whole: a.whole / b.whole}, value{whole: a.whole % b.whole}
	}
	q, r := new(big.Int).QuoRem(a.big(), b.big(), new(big.Int))
	return fromBig(q), fromBig(r)
}

var powersOfTen = func() (powers [39]value) {
	powers[0] = value{whole: 1}
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], value{whole: 10})
	}
	return powers
}()

// rescale moves a decimal point, and rounds a half away from zero.
func rescale(v value, from, to uint8) value {
	if to >= from {
		return multiply(v, powersOfTen[to-from])
	}
	half := multiply(powersOfTen[from-to-1], value{whole: 5 * int64(v.sign())})
	quotient, _ := divide(add(v, half), powersOfTen[from-to])
	return quotient
}

// limits returns the least and the greatest value of an integer or decimal type.
func limits(t schema.Type) (least, greatest value) {
	one := value{whole: 1}
	if t.Kind == schema.Decimal {
		greatest = subtract(powersOfTen[t.Precision], one)
		return negate(greatest), greatest
	}
	if t.Kind.IsUnsigned() {
		return value{}, subtract(fromBig(new(big.Int).Lsh(big.NewInt(1), uint(t.Kind.Bits()))), one)
	}
	half := fromBig(new(big.Int).Lsh(big.NewInt(1), uint(t.Kind.Bits()-1)))
	return negate(half), subtract(half, one)
}

// fitsCheck returns a test of whether a number is a value of t.
func fitsCheck(t schema.Type) func(value) bool {
	least, greatest := limits(t)
	low, high := int64(math.MinInt64), int64(math.MaxInt64)
	if least.large == nil {
		low = least.whole
	}
	if greatest.large == nil {
		high = greatest.whole
	}
	return func(v value) bool {
		if v.large == nil {
			return low <= v.whole && v.whole <= high
		}
		return v.large.Cmp(least.big()) >= 0 && v.large.Cmp(greatest.big()) <= 0
	}
}
