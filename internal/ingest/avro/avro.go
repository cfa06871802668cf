// Package avro turns Avro's values into those of package connect.
package avro

import (
	"github.com/twmb/avro"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/connect"
)

// Schema is the one that values were written with.
type Schema struct {
	layout *layout
	shape  *connect.Schema
}

// Parse reads a schema, which comes last, after those that it refers to.
func Parse(texts ...string) (*Schema, error) {
	var cache avro.SchemaCache
	var s Schema
	shapes, layouts := shapes{}, layouts{}
	for _, text := range texts {
		parsed, err := cache.Parse(text)
		if err != nil {
			return nil, fault.Bad(fault.StateBadData, "the schema is not valid Avro: %v", err)
		}
		root := parsed.Root()
		s.shape, s.layout = shapes.of(root, ""), layouts.of(root, "")
	}
	return &s, nil
}

// Decode reads one value, which must be all of data. Its text is appended to dst.
func (s *Schema) Decode(dst, data []byte) (connect.Value, error) {
	d := decoder{data: data, text: dst}
	if d.value(s.layout, 0); len(d.data) > 0 {
		d.fail("%d bytes are left over", len(d.data))
	}
	if !d.isSound() {
		return connect.Value{}, d.err
	}
	return connect.Value{Text: d.text, Schema: s.shape}, nil
}
