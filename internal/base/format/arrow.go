package format

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/column"
	"tarn/internal/base/schema"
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
	// rowSlots counts the values of a row, and batchBytes estimates the batch from above.
	rowSlots, batchBytes int
}

func openArrow(w io.Writer, columns []schema.Field) (Writer, error) {
	columns = renamed(columns)
	described := arrow.NewSchema(column.ArrowFields(columns), nil)
	stream := ipc.NewWriter(w, ipc.WithSchema(described))
	writer := &arrowWriter{batch: column.NewBatch(columns), described: described, stream: stream}
	writer.rowSlots = countSlots(columns)
	return &rangeCheck{Writer: writer, format: "Arrow", columns: columns, nanoIntervals: true}, nil
}

func countSlots(fields []schema.Field) int {
	count := len(fields)
	for _, field := range fields {
		count += countSlots(field.Type.Fields)
	}
	return count
}

func (w *arrowWriter) Write(fields []byte) error {
	w.batchBytes += len(fields) + arrowSlotBytes*w.rowSlots
	w.batch.AddRow(fields)
	if w.batchBytes < arrowBatchBytes {
		return nil
	}
	return w.writeBatch()
}

func (w *arrowWriter) writeBatch() error {
	defer w.batch.Reset()
	w.batchBytes = 0
	return w.stream.Write(w.batch.Arrow(w.described))
}

func (w *arrowWriter) Close() error {
	if w.batchBytes > 0 {
		if err := w.writeBatch(); err != nil {
			return err
		}
	}
	return w.stream.Close()
}
