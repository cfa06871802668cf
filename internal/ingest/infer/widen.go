package infer

import (
	"slices"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// storable replaces the structs that a table cannot have with JSON.
func storable(t schema.Type) schema.Type {
	var names []string
	for i, field := range t.Fields {
		t.Fields[i].Type = storable(field.Type)
		names = append(names, field.Name)
	}
	if t.Kind == schema.Struct && (len(names) == 0 || !slices.Equal(names, load.ColumnNames(names))) {
		return schema.Type{Kind: schema.JSON}
	}
	return t
}

// widen returns a type that takes the values of two others. A type without a kind has no values.
func widen(a, b schema.Type) (_ schema.Type, ok bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a.Kind == 0, a.Equal(b):
		return b, true
	case a.Kind.IsNested() && a.Kind == b.Kind:
		return widenNested(a, b)
	case parse.IsNumber(a.Kind) && parse.IsNumber(b.Kind):
		return widenNumbers(a, b), true
	case parse.IsMoment(a.Kind) && parse.IsMoment(b.Kind):
		return b, true
	}
	return schema.Type{Kind: schema.Varchar}, hasPlainText(a.Kind) && hasPlainText(b.Kind)
}

func hasPlainText(kind schema.Kind) bool {
	return !kind.IsNested() && kind != schema.JSON && kind != schema.Blob
}

func widenNested(a, b schema.Type) (_ schema.Type, ok bool) {
	a.Fields = slices.Clone(a.Fields)
	for _, field := range b.Fields {
		index, err := parse.FieldIndex(&a, []byte(field.Name))
		if err != nil {
			a.Fields = append(a.Fields, field)
		} else if a.Fields[index].Type, ok = widen(a.Fields[index].Type, field.Type); !ok {
			return a, false
		}
	}
	return a, true
}

func widenNumbers(a, b schema.Type) schema.Type {
	whole, scale := max(wholeDigits(a), wholeDigits(b)), int(max(a.Scale, b.Scale))
	switch {
	case parse.IsFloat(a.Kind) || parse.IsFloat(b.Kind):
		return schema.Type{Kind: schema.Double}
	case a.Kind.IsInteger() && b.Kind.IsInteger():
		// Of two kinds, the unsigned one comes later.
		if a.Kind.IsUnsigned() == b.Kind.IsUnsigned() {
			return b
		}
		for kind := a.Kind; kind <= schema.HugeInt; kind++ {
			if kind.Bits() > b.Kind.Bits() {
				return schema.Type{Kind: kind}
			}
		}
	case whole+scale <= parse.MaxPrecision:
		return schema.Type{Kind: schema.Decimal, Precision: uint8(whole + scale), Scale: uint8(scale)}
	}
	return schema.Type{Kind: schema.Varchar}
}

// wholeDigits is the most digits that an exact type has before its point.
func wholeDigits(t schema.Type) int {
	if t.Kind.IsInteger() {
		const digitsPerThousandBits = 301
		return t.Kind.Bits()*digitsPerThousandBits/1000 + 1
	}
	return int(t.Precision - t.Scale)
}
