package arrow

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/column"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
)

const (
	// A piece of a batch has at most maxPieceBytes, so none of its rows can be too large. The slots of those
	// columns that are not views take at most maxOwnBytes, NULLs included.
	maxPieceBytes, maxOwnBytes = schema.MaxRowBytes / 2, 1 << 20
)

// columnReader makes a table's columns of record batches. An array that has its column's type is checked and
// not copied.
type columnReader struct {
	table *schema.Table
	// sources has, by position, the file's column or nil.
	sources []*batchColumn
	// piece is made of views and of the vectors in own.
	piece, own column.Batch
	pieceRows  int
	field      []byte
}

func newColumnReader(table *schema.Table, columns []batchColumn) *columnReader {
	r := &columnReader{table: table, own: column.NewBatch(table.Fields())}
	r.sources, r.piece = make([]*batchColumn, len(r.own)), make(column.Batch, len(r.own))
	for i := range columns {
		r.sources[columns[i].position] = &columns[i]
	}
	return r
}

// read returns the rows of the current batch from one up to to. The piece is nil if one of them is bad or large.
func (r *columnReader) read(from, end int) (piece column.Batch, to int) {
	if from == 0 {
		r.pieceRows = max(load.MinColumnRows, maxOwnBytes/r.ownRowBytes())
	}
	for {
		to = min(end, from+r.pieceRows)
		switch bytes, err := r.fill(from, to); {
		case err != nil:
			return nil, to
		case bytes <= maxPieceBytes:
			return r.piece, to
		case to-from <= load.MinColumnRows:
			return nil, to
		}
		r.pieceRows = max(load.MinColumnRows, (to-from)/2)
	}
}

func (r *columnReader) mayView(position int) bool {
	source := r.sources[position]
	return source != nil && liesAs(source.field, source.values, r.own[position].Type)
}

func (r *columnReader) ownRowBytes() int {
	const offsetBytes = 4
	bytes := 1
	for position := range r.own {
		if !r.mayView(position) {
			bytes += cmp.Or(r.own[position].Type.Kind.Traits().Width, offsetBytes)
		}
	}
	return bytes
}

// fileBytes is no more than the file's own values in the piece would take as rows.
func (r *columnReader) fileBytes() int {
	bytes := 0
	for position, source := range r.sources {
		if source == nil {
			continue
		}
		if bytes += r.piece.Len(); r.piece[position].Offsets != nil {
			bytes += r.piece[position : position+1].Size()
		}
	}
	return max(bytes, r.piece.Len())
}

// fill stops once it is past maxPieceBytes.
func (r *columnReader) fill(from, to int) (bytes int, err error) {
	defer catchMalformed(&err)
	r.own.Reset()
	for position, source := range r.sources {
		v := &r.own[position]
		if r.mayView(position) {
			if r.piece[position] = v.View(source.values.Data(), from, to); isSound(&r.piece[position]) {
				bytes += r.piece[position : position+1].Size()
				continue
			}
		}
		for index := from; index < to && bytes <= maxPieceBytes; index++ {
			field := r.table.Columns[position].DefaultField
			if source != nil {
				if r.field, err = source.convert(r.field[:0], index); err != nil {
					return 0, err
				}
				field = r.field
			}
			var value []byte
			if field != nil {
				value = row.At(field, 0)
			}
			v.Add(value)
			bytes += len(value)
		}
		r.piece[position] = *v
	}
	return bytes, nil
}

// liesAs reports whether an array's values need no conversion to be of a type.
func liesAs(field arrow.Field, values arrow.Array, t *schema.Type) bool {
	switch values := values.(type) {
	case *array.Timestamp:
		return t.Kind.Family() == schema.TimestampFamily && timeUnit(values) == arrow.Microsecond
	case *array.Int8, *array.Int16, *array.Int32, *array.Int64, *array.Uint8, *array.Uint16, *array.Uint32,
		*array.Uint64, *array.Float32, *array.Float64, *array.Date32, *array.String, *array.Binary:
		return extensionName(field) == "" && typeOf(field, false).Kind == t.Kind
	}
	return false
}

// isSound checks what a converter would. It may refuse a vector for what lies under a NULL.
func isSound(v *column.Vector) bool {
	switch v.Type.Kind.Family() {
	case schema.DateFamily:
		return !slices.Contains(arrow.GetData[int32](v.Data), -row.InfiniteDate-1)
	case schema.TimestampFamily:
		return slices.Min(arrow.GetData[int64](v.Data)) >= row.EarliestTimestamp
	case schema.BlobFamily:
		return hasSoundOffsets(v)
	case schema.TextFamily:
		return hasSoundOffsets(v) && isText(v)
	}
	return true
}

func hasSoundOffsets(v *column.Vector) bool {
	return slices.IsSorted(v.Offsets) && v.Offsets[0] >= 0 && int(v.Offsets[v.Len]) <= len(v.Data)
}

// isText checks all values at once, and then that none starts inside a character.
func isText(v *column.Vector) bool {
	end := v.Offsets[v.Len]
	return utf8.Valid(v.Data[v.Offsets[0]:end]) && !slices.ContainsFunc(v.Offsets, func(offset int32) bool {
		return offset < end && !utf8.RuneStart(v.Data[offset])
	})
}
