package scan

import (
	"fmt"
	"math"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// batchRows keeps the vectors of a batch in the processor's first cache.
const batchRows = 1024

// vector is a compiled term.
type vector struct {
	// values returns the term's value in some rows of the runner's chunk, of which there is at least one.
	// They are valid until its next call, and must not be changed.
	values func(rows slice.Rows) []int64
	typ    schema.Type
	// dictionary is nil for numbers. grows is set if a run may add to it.
	dictionary *slice.Dictionary
	grows      bool
	// field is set if the values are stored.
	field *slice.Field
	// runs is set if equal values come together. It then has where each run ends in the last values.
	runs []int
	// keep, if it is set, is a quicker way to the rows in which a condition holds.
	keep filter
}

// filter returns some of the rows. It may use dst, which may be where the rows are.
type filter func(dst, rows slice.Rows) slice.Rows

// null is what stands for NULL.
func (v *vector) null() int64 {
	if v.dictionary != nil {
		return 0
	}
	return slice.Null
}

// size is one more than the greatest value that a run can meet, if there are no negative ones and that is known.
// Otherwise it is 0.
func (v *vector) size() int64 {
	if v.dictionary == nil || v.grows {
		return 0
	}
	entries := v.dictionary.Entries()
	return int64(entries.Len())
}

// decoder returns a function that gives the value for which a number or a code stands.
func (v *vector) decoder() func(int64) expr.Value {
	kind := v.typ.Kind
	if v.dictionary == nil {
		return func(n int64) expr.Value { return fromNumber(kind, n) }
	}
	var entries slice.Entries
	return func(code int64) expr.Value {
		if code >= int64(entries.Len()) {
			entries = v.dictionary.Entries()
		}
		return expr.Decode(kind, entries.Value(code))
	}
}

func fromNumber(kind schema.Kind, n int64) expr.Value {
	switch {
	case n == slice.Null:
		return expr.Null
	case expr.IsFloat(kind):
		return expr.Value{Float: slice.Float(n)}
	}
	return expr.Value{Whole: n}
}

// failed stands for a value that could not be worked out, or cannot be held. It is the least number that is
// neither slice.Null nor the start of time.
const failed = slice.Null + 2

func toNumber(kind schema.Kind, v expr.Value) int64 {
	switch {
	case v.Null:
		return slice.Null
	case expr.IsFloat(kind):
		return slice.OfFloat(v.Float)
	case v.Large != nil || v.Whole == slice.Null:
		return failed
	}
	return v.Whole
}

// bytesOf returns a value as a dictionary has it.
func bytesOf(buffer *[]byte, kind schema.Kind, v expr.Value) []byte {
	*buffer = expr.AppendField((*buffer)[:0], kind, v)
	return row.At(*buffer, 0)
}

// encoder is the inverse of a decoder, but may give failed. dictionary is nil for numbers.
func encoder(kind schema.Kind, dictionary *slice.Dictionary) func(expr.Value) int64 {
	if dictionary == nil {
		return func(v expr.Value) int64 { return toNumber(kind, v) }
	}
	var buffer []byte
	return func(v expr.Value) int64 {
		code := dictionary.Add(bytesOf(&buffer, kind, v))
		if code == 0 && !v.Null {
			return failed
		}
		return code
	}
}

// boundsOf returns the least and the greatest number of an integer or decimal type.
func boundsOf(t schema.Type) (low, high int64) {
	switch bits := t.Kind.Bits(); {
	case t.Kind == schema.Decimal && t.Precision <= maxDigits:
		high = int64(math.Pow10(int(t.Precision))) - 1
		return -high, high
	case bits >= 64 && t.Kind.IsUnsigned():
		return 0, math.MaxInt64
	case bits >= 64:
		return slice.Null + 1, math.MaxInt64
	case t.Kind.IsUnsigned():
		return 0, 1<<bits - 1
	default:
		return -1 << (bits - 1), 1<<(bits-1) - 1
	}
}

// maxDigits is how many digits a number is sure to hold.
const maxDigits = 18

func truth(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

// signature is the same for terms that are the same. A nil term has one too.
func signature(t *expr.Term) string {
	if t == nil {
		return ""
	}
	named := t.Rewrite(func(part *expr.Term) *expr.Term {
		if part.Op == expr.OpVariable {
			return &expr.Term{Op: expr.OpColumn, Source: -1, Position: part.Position}
		}
		return nil
	})
	return named.SQL(func(column *expr.Term) string { return fmt.Sprintf("#%d.%d", column.Source, column.Position) })
}
