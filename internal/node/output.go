package node

import (
	"sync/atomic"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/resultcache"
)

// selection is the columns that a lookup returns.
type selection struct {
	object *format.Object
	// columns and positions are nil if the selection is the whole row.
	columns   []schema.Field
	positions []int
}

func newSelection(table *schema.Table, columns []schema.Field, positions []int) *selection {
	whole := len(positions) == len(table.Columns)
	for i, position := range positions {
		whole = whole && i == position
	}
	if whole {
		positions = nil
	}
	return &selection{format.NewObject(columns), columns, positions}
}

// spillBytes is the size from which an answer by key leaves its caller's buffer for a Body, whose
// memory is counted.
const spillBytes = 96 << 10

// output gathers the rows that are found by key. It is pooled, and JSON needs no other memory.
type output struct {
	keys    *keyReader
	bytes   []byte
	spilled *resultcache.Builder

	selection selection
	// writer is nil for JSON.
	writer   format.Writer
	rows     int
	selected []byte
	// batched counts the bytes given to a writer that gathers its rows in batches, and is -1 for any other.
	batched int
	hasTurn bool
}

func (o *output) start(keys *keyReader, buffer []byte) {
	o.keys, o.bytes, o.spilled = keys, buffer, nil
}

// open starts a list of rows.
func (o *output) open(table *schema.Table, selected selection, form *format.Format) (err error) {
	if o.selection, o.rows, o.writer = selected, 0, nil; form == format.JSON {
		o.bytes = append(o.bytes, '[')
		return nil
	}
	if selected.columns == nil {
		selected.columns = table.Fields()
	}
	if o.batched = -1; form.Name == "arrow" || form == format.Flight || form.Name == "parquet" {
		o.batched = 0
	}
	o.writer, err = form.Open(o, selected.columns)
	return err
}

// add takes a whole row of the table. In JSON, nil is null.
func (o *output) add(fields []byte) error {
	if o.selection.positions != nil && fields != nil {
		o.selected = o.selected[:0]
		for _, position := range o.selection.positions {
			o.selected = row.AppendValue(o.selected, row.At(fields, position))
		}
		fields = o.selected
	}
	if o.writer != nil {
		o.awaitTurn(len(fields))
		return o.writer.Write(fields)
	}
	if o.rows++; o.rows > 1 {
		o.bytes = append(o.bytes, ',')
	}
	if fields == nil {
		o.bytes = append(o.bytes, "null"...)
	} else {
		o.bytes = o.selection.object.Append(o.bytes, fields)
	}
	return o.spill(spillBytes)
}

// awaitTurn lets only a few answers at a time gather batches of megabytes. They wait for no client.
func (o *output) awaitTurn(bytes int) {
	if o.batched < 0 || o.hasTurn {
		return
	}
	if o.batched += bytes; o.batched >= spillBytes {
		o.keys.batching <- struct{}{}
		o.hasTurn = true
	}
}

func (o *output) endTurn() {
	if o.hasTurn {
		<-o.keys.batching
		o.hasTurn = false
	}
}

// close ends a list of rows.
func (o *output) close() error {
	if o.writer != nil {
		return o.writer.Close()
	}
	o.bytes = append(o.bytes, ']')
	return nil
}

func (o *output) Write(data []byte) (int, error) {
	o.bytes = append(o.bytes, data...)
	return len(data), o.spill(spillBytes)
}

func (o *output) spill(from int) error {
	if len(o.bytes) < from {
		return nil
	}
	if o.spilled == nil {
		o.spilled = o.keys.bodies.NewHeldBuilder()
	}
	_, err := o.spilled.Write(o.bytes)
	o.bytes = o.bytes[:0]
	return err
}

// finish returns the answer, or drops it if there was an error.
func (o *output) finish(commit schema.Commit, err error) (Reply, error) {
	reply := Reply{Bytes: o.bytes, Commit: commit, Outcome: Lookup}
	if o.spilled != nil {
		if err == nil {
			err = o.spill(0)
		}
		if err == nil {
			reply.Bytes, reply.Body = nil, o.spilled.Finish()
		}
		o.spilled.Discard()
	}
	o.bytes, o.spilled, o.writer = nil, nil, nil
	return reply, err
}

// encoders holds the JSON encoder of each table of one catalog, in its order.
type encoders struct {
	catalog *schema.Catalog
	objects []atomic.Pointer[format.Object]
}

// encodersFor gives a request that is behind a schema change encoders of its own.
func (k *keyReader) encodersFor(catalog *schema.Catalog) *encoders {
	for {
		current := k.encoders.Load()
		if current != nil && current.catalog == catalog {
			return current
		}
		fresh := &encoders{catalog: catalog, objects: make([]atomic.Pointer[format.Object], len(catalog.Tables))}
		if current != nil && current.catalog.Version > catalog.Version || k.encoders.CompareAndSwap(current, fresh) {
			return fresh
		}
	}
}

func (c *encoders) object(table *schema.Table) *format.Object {
	position, _ := c.catalog.Position(table.ID)
	object := c.objects[position].Load()
	if object == nil {
		object = format.NewObject(table.Fields())
		c.objects[position].Store(object)
	}
	return object
}
