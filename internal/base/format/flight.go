package format

import (
	"bytes"
	"io"

	"tarn/internal/base/column"
	"tarn/internal/base/schema"
)

// Flight is Arrow's stream in record batches under the 4 MB that gRPC's clients take, unless one row is
// larger. Where a batch ends depends on the path, so the same rows need not make the same bytes.
var Flight = &Format{Name: "flight", Open: func(w io.Writer, columns []schema.Field) (Writer, error) {
	writer := &flightWriter{out: w}
	writer.arrowWriter = newArrowWriter(&writer.encoded, columns)
	return writer, nil
}}

const (
	// flightBatchBytes ends a batch, and is small enough for the processor's cache.
	flightBatchBytes = 512 << 10
	// A row above flightRowBytes starts a batch. Its values may grow to arrowSlotBytes times their size.
	flightRowBytes = 2 << 20 / arrowSlotBytes
	// flightOfferBytes is the most that is taken as columns.
	flightOfferBytes = 2 << 20
)

// flightWriter writes each batch in one piece, which a file takes several times faster than its parts.
type flightWriter struct {
	*arrowWriter
	out io.Writer
	// encoded takes the next batch while out may still be busy with the last.
	encoded, last bytes.Buffer
}

// behindWriter can write on another core, as the builder of a reply does.
type behindWriter interface {
	WriteBehind(data []byte) error
	Wait() error
}

func (w *flightWriter) flush() error {
	if err := w.arrowWriter.flush(); err != nil {
		return err
	}
	w.encoded, w.last = w.last, w.encoded
	defer w.encoded.Reset()
	if out, can := w.out.(behindWriter); can {
		return out.WriteBehind(w.last.Bytes())
	}
	_, err := w.out.Write(w.last.Bytes())
	return err
}

func (w *flightWriter) Close() error {
	err := w.arrowWriter.Close()
	if out, can := w.out.(behindWriter); can && err == nil {
		err = out.Wait()
	}
	if err == nil {
		_, err = w.out.Write(w.encoded.Bytes())
	}
	return err
}

func (w *flightWriter) Write(fields []byte) error {
	if err := w.check.checkRow(fields); err != nil {
		return err
	}
	if len(fields) > flightRowBytes && w.batchBytes > 0 {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.batch.AddRow(fields)
	return w.flushIfFull()
}

func (w *flightWriter) WriteBatch(rows column.Batch) (taken bool, err error) {
	if !w.isFlat() || bufferBytes(rows) > flightOfferBytes || !w.check.passes(rows) {
		return false, nil
	}
	w.batch.AddBatch(rows)
	return true, w.flushIfFull()
}

func (w *flightWriter) flushIfFull() error {
	if w.batchBytes = bufferBytes(w.batch); w.batchBytes < flightBatchBytes {
		return nil
	}
	return w.flush()
}

// bufferBytes is the size of a batch in Arrow's stream, without padding.
func bufferBytes(batch column.Batch) (size int) {
	for i := range batch {
		v := &batch[i]
		size += len(v.Validity) + len(v.Data) + 4*len(v.Offsets) + bufferBytes(v.Children)
	}
	return size
}
