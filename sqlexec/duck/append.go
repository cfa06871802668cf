package duck

import (
	"encoding/binary"
	"errors"

	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// chunkBytes ends a chunk of large rows early.
const chunkBytes = 4 << 20

// Appender hands rows to DuckDB in the connection's transaction.
type Appender struct {
	handle      c.Appender
	chunk       c.DataChunk
	columns     []*writer
	rows, bytes int
	capacity    int
}

// AppendTo starts appending to a table, whose columns have types that tarn stores.
func (conn *Conn) AppendTo(schemaName, table string) (*Appender, error) {
	a := &Appender{}
	return a.start(c.AppenderCreate(conn.handle, schemaName, table, &a.handle))
}

// AppendIDs starts a statement that reads BIGINT rows from the table appended_data. It may run
// several times, each with a part of them.
func (conn *Conn) AppendIDs(statement string) (*Appender, error) {
	logical := c.CreateLogicalType(c.TypeBigInt)
	defer c.DestroyLogicalType(&logical)
	a := &Appender{}
	return a.start(c.AppenderCreateQuery(conn.handle, statement, []c.LogicalType{logical}, "", nil, &a.handle))
}

func (a *Appender) start(state c.State) (*Appender, error) {
	if err := a.check(state); err != nil {
		c.AppenderDestroy(&a.handle)
		return nil, err
	}
	types := make([]c.LogicalType, c.AppenderColumnCount(a.handle))
	for i := range types {
		types[i] = c.AppenderColumnType(a.handle, c.IdxT(i))
	}
	a.chunk, a.capacity = c.CreateDataChunk(types), int(c.VectorSize())
	for _, logical := range types {
		a.columns = append(a.columns, newWriter(newReader(logical)))
	}
	a.openChunk()
	return a, nil
}

func (a *Appender) check(state c.State) error {
	if state == c.StateError {
		return newError(c.AppenderError(a.handle))
	}
	return nil
}

func (a *Appender) openChunk() {
	a.rows, a.bytes = 0, 0
	for i, column := range a.columns {
		column.open(c.DataChunkGetVector(a.chunk, c.IdxT(i)), true)
	}
}

// Append adds a row that consists of fields and then an ID.
func (a *Appender) Append(id schema.RowID, fields []byte) error {
	a.bytes += len(fields)
	last := len(a.columns) - 1
	for _, column := range a.columns[:last] {
		var value []byte
		value, fields = row.Next(fields)
		if !column.set(a.rows, value) {
			return errors.New("DuckDB has no room for a list")
		}
	}
	*at[int64](a.columns[last].data, a.rows) = int64(id)
	if a.rows++; a.rows < a.capacity && a.bytes < chunkBytes {
		return nil
	}
	return a.passChunk()
}

func (a *Appender) passChunk() error {
	c.DataChunkSetSize(a.chunk, c.IdxT(a.rows))
	err := a.check(c.AppendDataChunk(a.handle, a.chunk))
	if err == nil && a.bytes >= chunkBytes {
		// The appender itself counts rows, not bytes.
		err = a.check(c.AppenderFlush(a.handle))
	}
	c.DataChunkReset(a.chunk)
	a.openChunk()
	return err
}

// Finish passes on the remaining rows.
func (a *Appender) Finish() error {
	if a.rows > 0 {
		if err := a.passChunk(); err != nil {
			return err
		}
	}
	return a.check(c.AppenderFlush(a.handle))
}

// Close drops the rows that Finish has not passed on.
func (a *Appender) Close() {
	c.AppenderClear(a.handle)
	c.AppenderDestroy(&a.handle)
	c.DestroyDataChunk(&a.chunk)
}

type writer struct {
	vector
	children []*writer
	// used and reserved count the elements of a list or map.
	used, reserved int
}

func newWriter(shape *reader) *writer {
	w := &writer{vector: shape.vector}
	for _, child := range shape.children {
		w.children = append(w.children, newWriter(child))
	}
	return w
}

// open finds the vector's memory, which moves when a list above it grows.
func (w *writer) open(handle c.Vector, empty bool) {
	c.VectorEnsureValidityWritable(handle)
	if w.attach(handle); empty {
		w.used, w.reserved = 0, 0
	}
	for i, child := range w.children {
		child.open(w.child(i), empty)
	}
}

func (w *writer) set(index int, value []byte) bool {
	if value == nil {
		w.setNull(index)
		return true
	}
	switch w.form {
	case c.TypeBigInt, c.TypeUBigInt, c.TypeTime, c.TypeTimestamp, c.TypeTimestampTZ:
		*at[int64](w.data, index) = row.Int(value)
	case c.TypeInteger, c.TypeUInteger, c.TypeDate:
		*at[int32](w.data, index) = int32(row.Int(value))
	case c.TypeSmallInt, c.TypeUSmallInt:
		*at[int16](w.data, index) = int16(row.Int(value))
	case c.TypeTinyInt, c.TypeUTinyInt, c.TypeBoolean:
		*at[int8](w.data, index) = int8(row.Int(value))
	case c.TypeHugeInt, c.TypeUHugeInt:
		target := at[hugeInt](w.data, index)
		target.high, target.low = row.Int128(value)
	case c.TypeDouble:
		*at[float64](w.data, index) = row.Float(value)
	case c.TypeFloat:
		*at[float32](w.data, index) = float32(row.Float(value))
	case c.TypeVarchar, c.TypeBlob:
		if len(value) > inlineBytes {
			c.UnsafeVectorAssignStringElementLen(w.handle, c.IdxT(index), value)
			break
		}
		entry := stringEntry{length: uint32(len(value))}
		copy(entry.inline[:], value)
		*at[stringEntry](w.data, index) = entry
	case c.TypeUUID:
		*at[hugeInt](w.data, index) = hugeInt{binary.BigEndian.Uint64(value[8:]), int64(binary.BigEndian.Uint64(value) ^ 1<<63)}
	case c.TypeInterval:
		target := at[interval](w.data, index)
		target.months, target.days, target.micros = row.Interval(value)
	case c.TypeStruct:
		return w.setChildren(index, 1, value)
	default:
		return w.setList(index, value)
	}
	return true
}

// setNull reaches a struct's fields too, as DuckDB requires.
func (w *writer) setNull(index int) {
	*at[uint64](w.validity, index/64) &^= 1 << (index % 64)
	if w.form == c.TypeStruct {
		for _, child := range w.children {
			child.setNull(index)
		}
	}
}

func (w *writer) setList(index int, fields []byte) bool {
	count := 0
	for rest := fields; len(rest) > 0; count++ {
		_, rest = row.Next(rest)
	}
	count /= len(w.children)
	first := w.used
	if w.used += count; w.used > w.reserved {
		w.reserved = max(2*w.used, 2048)
		if c.ListVectorReserve(w.handle, c.IdxT(w.reserved)) == c.StateError {
			return false
		}
		w.open(w.handle, false)
	}
	*at[listEntry](w.data, index) = listEntry{uint64(first), uint64(count)}
	return w.setChildren(first, count, fields) && c.ListVectorSetSize(w.handle, c.IdxT(w.used)) != c.StateError
}

func (w *writer) setChildren(first, count int, fields []byte) bool {
	for i := range count {
		for _, child := range w.children {
			var value []byte
			if value, fields = row.Next(fields); !child.set(first+i, value) {
				return false
			}
		}
	}
	return true
}
