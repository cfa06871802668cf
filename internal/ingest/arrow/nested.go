package arrow

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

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
