package arrow

import (
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// Values reads a stream that is for no table. It gives open the columns, with the types that hold their
// values, and then visit the fields of each row, which are valid during the call. Without a visit it stops at the schema.
func Values(input io.Reader, open func([]schema.Field) error, visit func(fields []byte) error) error {
	return readStream(input, &valueReader{open: open, visit: visit})
}

type valueReader struct {
	open    func([]schema.Field) error
	visit   func(fields []byte) error
	columns []schema.Field
}

func (r *valueReader) Open(source *arrow.Schema) (bool, error) {
	for _, field := range source.Fields() {
		t := typeOf(field, false)
		if !t.IsWhole() {
			return false, fault.Unsupported("column %q: the Arrow type %s is not supported", fault.Excerpt(field.Name), field.Type)
		}
		r.columns = append(r.columns, schema.Field{Name: field.Name, Type: t})
	}
	err := r.open(r.columns)
	return err == nil && r.visit != nil, err
}

func (r *valueReader) Read(batch arrow.RecordBatch) error {
	converters, err := r.bind(batch)
	var fields []byte
	for index := 0; err == nil && len(converters) > 0 && index < int(batch.NumRows()); index++ {
		if fields, err = r.convertRow(fields[:0], converters, index); err == nil {
			err = r.visit(fields)
		}
	}
	return err
}

func (r *valueReader) bind(batch arrow.RecordBatch) (converters []converter, err error) {
	defer catchMalformed(&err)
	for i, values := range batch.Columns() {
		if err := validate(values); err != nil {
			return nil, errMalformed(err)
		}
		converters = append(converters, newConverter(batch.Schema().Field(i), values, &r.columns[i].Type))
	}
	return converters, nil
}

func (r *valueReader) convertRow(fields []byte, converters []converter, index int) (_ []byte, err error) {
	defer catchMalformed(&err)
	for i, convert := range converters {
		if fields, err = convert(fields, index); err != nil {
			return nil, fmt.Errorf("column %q: %w", fault.Excerpt(r.columns[i].Name), err)
		}
	}
	return fields, nil
}
