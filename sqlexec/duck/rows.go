package duck

import (
	"cmp"
	"context"
	"slices"

	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// Rows is a result that streams.
type Rows struct {
	Columns []schema.Field
	// Casts is nil if every column can be read. Otherwise it holds, for each column that cannot,
	// the type to cast it to in another statement.
	Casts []string

	conn      *Conn
	ctx       context.Context
	stop      func()
	statement c.PreparedStatement
	result    c.Result
	vectors   []*vector
	fields    []byte
}

// start prepares before it runs, because preparing refuses a text with several statements.
func (r *Rows) start(conn *Conn, statement string, params map[string]any) error {
	if err := conn.prepare(statement, &r.statement); err != nil {
		return err
	}
	if err := bind(r.statement, statement, params); err != nil {
		return err
	}
	// DuckDB may bind the statement again, and each call would count twice.
	conn.resetMeter()
	if c.ExecutePreparedStreaming(r.statement, &r.result) == c.StateError {
		return newError(c.ResultError(&r.result))
	}
	count := c.ColumnCount(&r.result)
	for i := range count {
		column := newVector(c.ColumnLogicalType(&r.result, i))
		if column.cast != "" {
			if r.Casts == nil {
				r.Casts = make([]string, count)
			}
			r.Casts[i] = column.cast
		}
		r.vectors = append(r.vectors, column)
		r.Columns = append(r.Columns, schema.Field{Name: conn.db.spelling.Column(c.ColumnName(&r.result, i)), Type: column.typ})
	}
	return nil
}

// prepare fails if a guard has refused a constant.
func (conn *Conn) prepare(statement string, into *c.PreparedStatement) error {
	conn.preparing.Store(true)
	state := c.Prepare(conn.handle, shielded(conn.db.spelling.Statement(statement)), into)
	conn.preparing.Store(false)
	if err := conn.refusal(); err != nil {
		return err
	} else if state == c.StateError {
		return newError(c.PrepareError(*into))
	}
	return nil
}

func (r *Rows) failure(err error) error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return err
}

// Each visits the rows. The fields are valid during the visit.
func (r *Rows) Each(visit func(fields []byte) error) error {
	return r.eachChunk(func(size int) error { return r.visitChunk(size, visit) })
}

func (r *Rows) visitChunk(size int, visit func(fields []byte) error) (err error) {
	for index := 0; index < size && err == nil; index++ {
		r.fields = r.fields[:0]
		for _, column := range r.vectors {
			r.fields = column.appendField(r.fields, index)
		}
		err = visit(r.fields)
	}
	return err
}

// EachBatch visits the rows some thousands at a time. The batch is valid during the visit.
func (r *Rows) EachBatch(visit func(column.Batch) error) error {
	batch := column.NewBatch(r.Columns)
	return r.eachChunk(func(size int) error { return visit(r.copyChunk(batch, size)) })
}

// maxOfferedBytes keeps large values from being copied thousands at a time.
const maxOfferedBytes = 2 << 20

// Offer is Each, but first offers as a batch the rows that are neither nested nor large.
func (r *Rows) Offer(offer func(column.Batch) (taken bool, err error), visit func(fields []byte) error) error {
	if slices.ContainsFunc(r.vectors, func(v *vector) bool { return v.children != nil || v.labels != nil }) {
		return r.Each(visit)
	}
	batch := column.NewBatch(r.Columns)
	return r.eachChunk(func(size int) error {
		bytes := 0
		for _, v := range r.vectors {
			bytes += v.flatBytes(size)
		}
		if size > 0 && bytes <= maxOfferedBytes {
			if taken, err := offer(r.copyChunk(batch, size)); taken || err != nil {
				return err
			}
		}
		return r.visitChunk(size, visit)
	})
}

func (r *Rows) copyChunk(batch column.Batch, size int) column.Batch {
	batch.Reset()
	for i, from := range r.vectors {
		from.copyTo(batch[i:i+1], size)
	}
	return batch
}

// eachChunk opens the vectors on each chunk in turn.
func (r *Rows) eachChunk(visit func(size int) error) error {
	if r.Casts != nil {
		return fault.Unsupported("a column has a type that cannot be returned here; cast it to VARCHAR")
	}
	for {
		chunk := c.FetchChunk(r.result)
		if chunk.Ptr == nil {
			// A stream that fails looks like one that has ended.
			if message := c.ResultError(&r.result); message != "" {
				return r.failure(newError(message))
			}
			return r.conn.refusal()
		}
		for i, column := range r.vectors {
			column.open(c.DataChunkGetVector(chunk, c.IdxT(i)))
		}
		err := r.failure(r.conn.refusal())
		if err == nil {
			err = visit(int(c.DataChunkGetSize(chunk)))
		}
		if c.DestroyDataChunk(&chunk); err != nil {
			return err
		}
	}
}

// Close ends the statement.
func (r *Rows) Close() {
	r.stop()
	c.DestroyResult(&r.result)
	c.DestroyPrepare(&r.statement)
	r.conn.resetMeter()
}

// Describe binds one statement without running it. params has, by name, the parameters whose type
// DuckDB could work out. columns is nil if the result's types depend on the others.
func (conn *Conn) Describe(ctx context.Context, statement string) (params map[string]schema.Type, columns []schema.Field, err error) {
	defer conn.watch(ctx)()
	defer conn.resetMeter()
	var prepared c.PreparedStatement
	defer c.DestroyPrepare(&prepared)
	if err := conn.prepare(statement, &prepared); err != nil {
		return nil, nil, cmp.Or(context.Cause(ctx), err)
	}
	params = map[string]schema.Type{}
	for i := range c.NParams(prepared) {
		if form := c.ParamType(prepared, i+1); form != c.TypeInvalid && form != c.TypeAny && form != c.TypeSQLNull {
			params[c.ParameterName(prepared, i+1)] = newVector(c.ParamLogicalType(prepared, i+1)).typ
		}
	}
	for i := range c.PreparedStatementColumnCount(prepared) {
		if c.PreparedStatementColumnType(prepared, i) == c.TypeInvalid {
			return params, nil, nil
		}
		column := newVector(c.PreparedStatementColumnLogicalType(prepared, i))
		if column.cast == "JSON" {
			column.typ = schema.Type{Kind: schema.JSON}
		}
		name := conn.db.spelling.Column(c.PreparedStatementColumnName(prepared, i))
		columns = append(columns, schema.Field{Name: name, Type: column.typ})
	}
	return params, columns, nil
}
