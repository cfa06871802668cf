package format

import (
	"io"
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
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

func openParquet(w io.Writer, columns []schema.Field) (Writer, error) {
	columns = renamed(columns)
	layout, err := shred.NewLayout(columns, shred.Mapping{})
	if err != nil {
		return nil, err
	}
	return &rangeCheck{Writer: shred.NewWriter(w, layout), format: "Parquet", columns: columns}, nil
}

var hugeLimit = new(big.Int).Exp(big.NewInt(10), big.NewInt(schema.HugeDigits), nil)

// rangeCheck refuses the values that readers of Arrow or Parquet would take for other values.
type rangeCheck struct {
	Writer
	format  string
	columns []schema.Field
	// nanoIntervals is set where the time of an interval is counted in nanoseconds.
	nanoIntervals bool
}

func (c *rangeCheck) Write(fields []byte) error {
	rest := fields
	for i := range c.columns {
		var value []byte
		value, rest = row.Next(rest)
		if t, unfit := c.firstUnfit(&c.columns[i].Type, value); t != nil {
			return fault.Bad(fault.StateOutOfRange, "column %q: %s cannot hold the %s value %s; cast the column to VARCHAR, or ask for another format",
				c.columns[i].Name, c.format, *t, row.AppendText(nil, t, unfit))
		}
	}
	return c.Writer.Write(fields)
}

func (c *rangeCheck) firstUnfit(t *schema.Type, value []byte) (*schema.Type, []byte) {
	if !t.Kind.IsNested() {
		if value == nil || c.fits(t.Kind, value) {
			return nil, nil
		}
		return t, value
	}
	for i := 0; len(value) > 0; i++ {
		var part []byte
		part, value = row.Next(value)
		if t, unfit := c.firstUnfit(&t.Fields[i%len(t.Fields)].Type, part); t != nil {
			return t, unfit
		}
	}
	return nil, nil
}

func (c *rangeCheck) fits(kind schema.Kind, value []byte) bool {
	switch kind.Family() {
	case schema.SignedFamily, schema.UnsignedFamily:
		return len(value) < 16 || row.Big(value).CmpAbs(hugeLimit) < 0
	case schema.DateFamily:
		return within(row.Int(value), row.InfiniteDate-1)
	case schema.TimestampFamily:
		return within(row.Int(value), row.InfiniteTimestamp-1)
	case schema.TimeFamily:
		return row.Int(value) < row.MicrosPerDay
	case schema.IntervalFamily:
		_, _, micros := row.Interval(value)
		return !c.nanoIntervals || within(micros, math.MaxInt64/column.NanosPerMicro)
	}
	return true
}

func within(value, limit int64) bool { return value >= -limit && value <= limit }

// renamed returns columns under their unique names.
func renamed(columns []schema.Field) []schema.Field {
	unique := make([]schema.Field, len(columns))
	for i, name := range uniqueNames(columns) {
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
