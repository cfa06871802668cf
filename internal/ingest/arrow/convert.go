package arrow

import (
	"fmt"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// converter appends the field for one element of an Arrow array. It panics if the array's offsets
// are out of range.
type converter func(dst []byte, index int) ([]byte, error)

// newConverter chooses once how the elements of an array become fields of type t. If the types
// do not go together, it refuses each element that is not NULL.
func newConverter(field arrow.Field, values arrow.Array, t *schema.Type) converter {
	convert := valueConverter(field, values, t)
	if values.NullN() == 0 {
		return convert
	}
	return func(dst []byte, index int) ([]byte, error) {
		if values.IsNull(index) {
			return row.AppendNull(dst), nil
		}
		return convert(dst, index)
	}
}

func valueConverter(field arrow.Field, values arrow.Array, t *schema.Type) converter {
	natural := typeOf(field, false)
	switch values := values.(type) {
	case *array.Null:
		return appendNull
	case array.ExtensionArray:
		return newConverter(field, values.Storage(), t)
	case *array.Dictionary:
		return indirectConverter(field, values.Dictionary(), values.GetValueIndex, t)
	case *array.RunEndEncoded:
		return indirectConverter(field, values.Values(), values.GetPhysicalIndex, t)
	case *array.Int64:
		if unit, isDuration := durationUnits[extensionName(field)]; isDuration && t.Kind == schema.Interval {
			return durationConverter(values.Values(), unit, t)
		}
	}
	if natural.Kind.IsNested() {
		if convert := nestedConverter(values, t); convert != nil {
			return convert
		}
		return cast(nestedConverter(values, &natural), &natural, t)
	}
	if bytesAt := bytesReader(values); bytesAt != nil {
		return bytesConverter(bytesAt, &natural, t)
	}
	if convert := numberConverter(values, &natural, t); convert != nil {
		return convert
	}
	if convert := timeConverter(values, &natural, t); convert != nil {
		return convert
	}
	return refuse(fault.Unsupported("the Arrow type %s is not supported", values.DataType()))
}

func appendNull(dst []byte, _ int) ([]byte, error) { return row.AppendNull(dst), nil }

func refuse(err error) converter {
	return func([]byte, int) ([]byte, error) { return nil, err }
}

func indirectConverter(field arrow.Field, values arrow.Array, locate func(int) int, t *schema.Type) converter {
	convert, count := newConverter(field, values, t), values.Len()
	return func(dst []byte, index int) ([]byte, error) {
		at := locate(index)
		if at < 0 || at >= count {
			return nil, errMalformed(fmt.Sprintf("index %d is outside its %d values", at, count))
		}
		return convert(dst, at)
	}
}

// bytesReader returns nil unless values holds strings or binaries. The bytes must not be changed.
func bytesReader(values arrow.Array) func(int) []byte {
	switch values := values.(type) {
	case interface{ Value(int) []byte }:
		return values.Value
	case interface{ Value(int) string }:
		return func(index int) []byte {
			text := values.Value(index)
			return unsafe.Slice(unsafe.StringData(text), len(text))
		}
	}
	return nil
}

// bytesConverter reads a string as a JSON string would be read, and a binary as it is.
func bytesConverter(bytesAt func(int) []byte, natural, t *schema.Type) converter {
	raw := func(dst []byte, index int) ([]byte, error) {
		value := bytesAt(index)
		if len(value) > schema.MaxRowBytes {
			return nil, parse.ErrRowTooLarge
		}
		return row.AppendBytes(dst, value), nil
	}
	switch {
	case natural.Kind == schema.Timestamp:
		return cast(int96Converter(bytesAt, t), natural, t)
	case natural.Kind == schema.Interval:
		return cast(packedIntervalConverter(bytesAt), natural, t)
	case natural.Kind == schema.Blob && t.Kind == schema.UUID:
		return func(dst []byte, index int) ([]byte, error) {
			if value := bytesAt(index); len(value) != UUIDBytes {
				return row.ParseText(dst, t, value)
			}
			return raw(dst, index)
		}
	case natural.Kind == schema.UUID && t.Kind == schema.Blob:
		return raw
	case natural.Kind == schema.UUID, natural.Kind == schema.Blob && t.Kind != schema.Varchar && t.Kind != schema.JSON:
		return cast(raw, natural, t)
	}
	var texts parse.Decoder
	return func(dst []byte, index int) ([]byte, error) {
		text := bytesAt(index)
		if len(text) > parse.MaxRowText {
			return nil, parse.ErrRowTooLarge
		}
		return texts.Parse(dst, t, text)
	}
}

// cast takes the fields of convert from one type to another by way of their text, so that they
// obey the rules of JSON bodies. It is the slow path: common pairs of types have their own.
func cast(convert converter, from, to *schema.Type) converter {
	if from.Equal(*to) || parse.IsTimestamp(from.Kind) && parse.IsTimestamp(to.Kind) {
		return convert
	}
	reason := castRefusal(from, to)
	var text []byte
	return func(dst []byte, index int) ([]byte, error) {
		extended, err := convert(dst, index)
		if err != nil {
			return nil, err
		}
		value, _ := row.Next(extended[len(dst):])
		if to.Kind == schema.JSON {
			text = format.AppendValue(text[:0], from, value)
			return row.AppendBytes(dst, text), nil
		}
		text = format.AppendPlain(text[:0], from, value)
		if reason != "" {
			return nil, parse.Misfit(string(text), to, reason)
		}
		return row.ParseText(dst, to, text)
	}
}

// castRefusal says why no value of one type fits another, or is empty.
func castRefusal(from, to *schema.Type) string {
	switch {
	case to.Kind == schema.Varchar && !from.Kind.IsNested(),
		parse.TakesNumber(from.Kind) && parse.TakesNumber(to.Kind),
		parse.IsMoment(from.Kind) && parse.IsMoment(to.Kind):
		return ""
	case parse.IsNumber(from.Kind) && parse.NeedsUnit(to.Kind):
		return parse.AmbiguousUnit
	}
	return "it is of type " + from.String()
}

// nestedConverter returns nil unless values has the shape of type t.
func nestedConverter(values arrow.Array, t *schema.Type) converter {
	if values, ok := values.(*array.Map); ok && t.Kind == schema.Map {
		return mapConverter(values, t)
	}
	if values, ok := values.(array.ListLike); ok && t.Kind == schema.List {
		element := values.DataType().(arrow.ListLikeType).ElemField()
		return listConverter(values, "element", newConverter(element, values.ListValues(), &t.Fields[0].Type))
	}
	if values, ok := values.(*array.Struct); ok && t.Kind == schema.Struct {
		return structConverter(values, t)
	}
	return nil
}

func listConverter(values array.ListLike, noun string, element converter) converter {
	count := int64(values.ListValues().Len())
	return func(dst []byte, index int) (_ []byte, err error) {
		first, end := values.ValueOffsets(index)
		if first < 0 || first > end || end > count {
			return nil, errMalformed("a list lies outside its values")
		}
		dst, start := row.Begin(dst)
		for at := first; at < end; at++ {
			if dst, err = element(dst, int(at)); err != nil {
				return nil, fmt.Errorf("%s %d: %w", noun, at-first+1, err)
			}
			if len(dst) > schema.MaxRowBytes {
				return nil, parse.ErrRowTooLarge
			}
		}
		return row.End(dst, start), nil
	}
}

func mapConverter(values *array.Map, t *schema.Type) converter {
	source, keyType := values.DataType().(*arrow.MapType), &t.Fields[0].Type
	key := newConverter(source.KeyField(), values.Keys(), keyType)
	item := newConverter(source.ItemField(), values.Items(), &t.Fields[1].Type)
	entries := listConverter(values, "entry", func(dst []byte, index int) ([]byte, error) {
		dst, err := key(dst, index)
		if err != nil {
			return nil, err
		}
		return item(dst, index)
	})
	var checker parse.MapChecker
	return func(dst []byte, index int) ([]byte, error) {
		extended, err := entries(dst, index)
		if err != nil {
			return nil, err
		}
		return extended, checker.Check(keyType, row.At(extended[len(dst):], 0))
	}
}

func structConverter(values *array.Struct, t *schema.Type) converter {
	fields, err := fieldConverters(values, t)
	if err != nil {
		return refuse(err)
	}
	return func(dst []byte, index int) (_ []byte, err error) {
		dst, start := row.Begin(dst)
		for i, convert := range fields {
			if dst, err = convert(dst, index); err != nil {
				return nil, fmt.Errorf("field %q: %w", t.Fields[i].Name, err)
			}
			if len(dst) > schema.MaxRowBytes {
				return nil, parse.ErrRowTooLarge
			}
		}
		return row.End(dst, start), nil
	}
}

// fieldConverters returns a converter for each field of t. A field that values lacks is NULL.
func fieldConverters(values *array.Struct, t *schema.Type) (_ []converter, err error) {
	if parse.IsTuple(t) && values.NumField() != len(t.Fields) {
		return nil, parse.WrongLength(t, values.NumField())
	}
	converters := make([]converter, len(t.Fields))
	for i, field := range values.DataType().(*arrow.StructType).Fields() {
		index := i
		if !parse.IsTuple(t) {
			if index, err = parse.FieldIndex(t, []byte(field.Name)); err != nil {
				return nil, err
			}
		}
		if converters[index] != nil {
			return nil, parse.RepeatedField(field.Name)
		}
		converters[index] = newConverter(field, values.Field(i), &t.Fields[index].Type)
	}
	for i := range converters {
		if converters[i] == nil {
			converters[i] = appendNull
		}
	}
	return converters, nil
}
