package format

import (
	"io"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/column"
	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

const (
	// arrowBatchBytes ends a record batch, which is held in memory until it is whole.
	arrowBatchBytes = 4 << 20
	// arrowSlotBytes is the most that a value takes in a batch besides its own bytes, even if NULL.
	arrowSlotBytes = 16
)

// arrowWriter writes Arrow's IPC stream.
type arrowWriter struct {
	batch     column.Batch
	described *arrow.Schema
	stream    *ipc.Writer
	check     rangeCheck
	// rowSlots counts the values of a row, and batchBytes estimates the batch from above.
	rowSlots, batchBytes int
}

func openArrow(w io.Writer, columns []schema.Field) (Writer, error) {
	return newArrowWriter(w, columns), nil
}

// ArrowSchema is that of an answer with these columns.
func ArrowSchema(columns []schema.Field) *arrow.Schema {
	return arrow.NewSchema(column.ArrowFields(renamed(columns)), nil)
}

func newArrowWriter(w io.Writer, columns []schema.Field) *arrowWriter {
	described, columns := ArrowSchema(columns), renamed(columns)
	stream := ipc.NewWriter(w, ipc.WithSchema(described))
	writer := &arrowWriter{batch: column.NewBatch(columns), described: described, stream: stream}
	writer.rowSlots = countSlots(columns)
	writer.check = rangeCheck{format: "Arrow", columns: columns, nanoIntervals: true}
	return writer
}

func countSlots(fields []schema.Field) int {
	count := len(fields)
	for _, field := range fields {
		count += countSlots(field.Type.Fields)
	}
	return count
}

func (w *arrowWriter) Write(fields []byte) error {
	if err := w.check.checkRow(fields); err != nil {
		return err
	}
	w.batch.AddRow(fields)
	if w.isFlat() {
		w.batchBytes = w.weigh(w.batch)
	} else {
		w.batchBytes += len(fields) + arrowSlotBytes*w.rowSlots
	}
	if w.batchBytes < arrowBatchBytes {
		return nil
	}
	return w.flush()
}

func (w *arrowWriter) isFlat() bool { return w.rowSlots == len(w.batch) }

func (w *arrowWriter) weigh(flat column.Batch) int {
	return flat.Size() + arrowSlotBytes*w.rowSlots*flat.Len()
}

// WriteBatch leaves to Write the rows among which a record batch may end, so that the bytes are the same either way.
func (w *arrowWriter) WriteBatch(rows column.Batch) (taken bool, err error) {
	if !w.isFlat() || w.batchBytes+w.weigh(rows) >= arrowBatchBytes || !w.check.passes(rows) {
		return false, nil
	}
	w.batch.AddBatch(rows)
	w.batchBytes = w.weigh(w.batch)
	return true, nil
}

func (w *arrowWriter) flush() error {
	defer w.batch.Reset()
	w.batchBytes = 0
	return w.stream.Write(w.batch.Arrow(w.described))
}

func (w *arrowWriter) Close() error {
	if w.batchBytes > 0 {
		if err := w.flush(); err != nil {
			return err
		}
	}
	return w.stream.Close()
}

func openParquet(w io.Writer, columns []schema.Field) (Writer, error) {
	columns = renamed(columns)
	layout, err := shred.NewLayout(columns, shred.Mapping{})
	if err != nil {
		return nil, err
	}
	return &parquetWriter{shred.NewWriter(w, layout), rangeCheck{format: "Parquet", columns: columns}}, nil
}

type parquetWriter struct {
	Writer
	check rangeCheck
}

func (w *parquetWriter) Write(fields []byte) error {
	if err := w.check.checkRow(fields); err != nil {
		return err
	}
	return w.Writer.Write(fields)
}

// renamed returns columns under their unique names.
func renamed(columns []schema.Field) []schema.Field {
	unique := make([]schema.Field, len(columns))
	for i, name := range UniqueNames(columns) {
		unique[i] = schema.Field{Name: name, Type: withNamedTuples(columns[i].Type)}
	}
	return unique
}

// withNamedTuples calls the fields of a tuple v1, v2 and so on, as Arrow and Parquet have only structs.
func withNamedTuples(t schema.Type) schema.Type {
	fields := make([]schema.Field, len(t.Fields))
	for i, field := range t.Fields {
		if fields[i] = (schema.Field{Name: field.Name, Type: withNamedTuples(field.Type)}); field.Name == "" {
			fields[i].Name = "v" + strconv.Itoa(i+1)
		}
	}
	t.Fields = fields
	return t
}
