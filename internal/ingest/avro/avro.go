// Package avro turns Avro's values into those of package connect.
package avro

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/parse"
)

// Schema is the one that values were written with.
type Schema struct {
	codec *avro.Schema
	shape *connect.Schema
}

// asWritten keeps the library from converting logical types, which a custom type without functions does.
var asWritten = func() (options []avro.SchemaOpt) {
	for _, name := range []string{
		"decimal", "big-decimal", "uuid", "duration", "date", "time-millis", "time-micros", "timestamp-millis", "timestamp-micros",
		"timestamp-nanos", "local-timestamp-millis", "local-timestamp-micros", "local-timestamp-nanos",
	} {
		options = append(options, avro.CustomType{LogicalType: name})
	}
	return options
}()

// Parse reads a schema, which comes last, after those that it refers to.
func Parse(texts ...string) (_ *Schema, err error) {
	var cache avro.SchemaCache
	var s Schema
	shapes := shapes{}
	for _, text := range texts {
		if s.codec, err = cache.Parse(text, asWritten...); err != nil {
			return nil, fault.Bad(fault.StateBadData, "the schema is not valid Avro: %v", err)
		}
		s.shape = shapes.of(s.codec.Root(), "")
	}
	return &s, nil
}

// Decode reads one value, which must be all of data. Its text is appended to dst.
func (s *Schema) Decode(dst, data []byte) (connect.Value, error) {
	var value any
	rest, err := s.codec.Decode(data, &value, avro.TaggedUnions(), avro.AliasInput())
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes are left over", len(rest))
	}
	if err != nil {
		return connect.Value{}, fault.Bad(fault.StateBadData, "the Avro does not fit its schema: %v", err)
	}
	if dst = appendValue(dst, s.shape, value); len(dst) > parse.MaxRowText {
		return connect.Value{}, parse.ErrRowTooLarge
	}
	return connect.Value{Text: dst, Schema: s.shape}, nil
}

func appendValue(dst []byte, s *connect.Schema, value any) []byte {
	// Names and symbols make a little Avro much JSON.
	if len(dst) > parse.MaxRowText {
		return dst
	}
	if tagged, isObject := value.(map[string]any); isObject && s.Parameters[nullable] != "" {
		for _, inner := range tagged {
			value = inner
		}
	}
	switch value := value.(type) {
	case nil:
		return append(dst, "null"...)
	case bool:
		return strconv.AppendBool(dst, value)
	case int32:
		return strconv.AppendInt(dst, int64(value), 10)
	case int64:
		return strconv.AppendInt(dst, value, 10)
	case float32:
		return appendFloat(dst, float64(value), 32)
	case float64:
		return appendFloat(dst, value, 64)
	case []byte:
		return appendBytes(dst, s, value)
	case []any:
		dst = append(dst, '[')
		for i, element := range value {
			dst = appendValue(appendComma(dst, i), s.Items, element)
		}
		return append(dst, ']')
	case map[string]any:
		return appendObject(dst, s, value)
	case string:
		return format.AppendString(dst, value)
	}
	return format.AppendString(dst, fmt.Sprint(value))
}

func appendComma(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}

func appendFloat(dst []byte, value float64, bits int) []byte {
	switch {
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	}
	return strconv.AppendFloat(dst, value, 'g', -1, bits)
}

func appendBytes(dst []byte, s *connect.Schema, value []byte) []byte {
	switch {
	case s.Name == "uuid" && len(value) == len(uuid.UUID{}):
		return format.AppendString(dst, uuid.UUID(value).String())
	case s.Name == "duration":
		return format.AppendString(dst, avro.DurationFromBytes(value).String())
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}

// appendObject is for a record, a map or a union.
func appendObject(dst []byte, s *connect.Schema, object map[string]any) []byte {
	dst = append(dst, '{')
	count := 0
	add := func(name string, member *connect.Schema) {
		dst = appendValue(append(format.AppendString(appendComma(dst, count), name), ':'), member, object[name])
		count++
	}
	if s.Values != nil {
		for _, name := range slices.Sorted(maps.Keys(object)) {
			add(name, s.Values)
		}
	}
	for _, field := range s.Fields {
		if _, isGiven := object[field.Field]; isGiven {
			add(field.Field, field)
		}
	}
	return append(dst, '}')
}
