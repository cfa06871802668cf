package kafka

import (
	"iter"
	"runtime"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

const (
	// pieceBytes of JSON take about a millisecond to parse.
	pieceBytes = 256 << 10
	// maxPieceValues and maxPieceFields bound what is made of a piece, as short text can stand for wide rows.
	maxPieceValues, maxPieceFields = 1 << 16, 1 << 20
	// maxPieces bounds the memory of a source on a machine with many cores.
	maxPieces = 8
)

// A piece is some records of JSON that are parsed on another core. That stops at the first which is not simply a row,
// and leaves the rest to be taken one by one.
type piece struct {
	records []*kgo.Record
	parsed  chan struct{}

	options load.Options
	rows    load.Assembler
	object  json.Object
	// fields has the rows, and ends where that of each record ends. A transaction's marker has none.
	fields []byte
	ends   []int
	count  int
	// columns has the same rows if hasColumns is set. It was made for table.
	columns    column.Batch
	hasColumns bool
	table      *schema.Table
}

// parsesAhead is false for a table with versions, where a delete may have to wait for a commit.
func (c *commit) parsesAhead() bool {
	return c.writer.format == jsonFormat && c.table != nil && !c.isVersioned()
}

// parseAhead gives the pieces of some records in order. Each is valid until the next.
func (w *writer) parseAhead(records []*kgo.Record) iter.Seq[*piece] {
	return func(yield func(*piece) bool) {
		var queue []*piece
		defer func() {
			for _, p := range queue {
				<-p.parsed
				p.records, w.pieces = nil, append(w.pieces, p)
			}
		}()
		for len(records) > 0 || len(queue) > 0 {
			for len(records) > 0 && len(queue) < min(runtime.GOMAXPROCS(0)+2, maxPieces) {
				p := w.freePiece()
				records, queue = p.launch(records, w.open), append(queue, p)
			}
			p := queue[0]
			if <-p.parsed; !yield(p) {
				return
			}
			p.records, queue, w.pieces = nil, queue[1:], append(w.pieces, p)
		}
	}
}

func (w *writer) freePiece() (p *piece) {
	last := len(w.pieces) - 1
	if last < 0 {
		return new(piece)
	}
	p, w.pieces = w.pieces[last], w.pieces[:last]
	return p
}

// launch starts to parse the first of some records, and returns the others.
func (p *piece) launch(records []*kgo.Record, c *commit) (rest []*kgo.Record) {
	count, bytes := 0, 0
	for limit := min(len(records), maxPieceValues/len(c.table.Columns)); count < limit && bytes < pieceBytes; count++ {
		bytes += len(records[count].Value)
	}
	p.records, p.parsed, p.options = records[:count], make(chan struct{}), c.options
	p.fields, p.ends, p.count, p.hasColumns = p.fields[:0], p.ends[:0], 0, false
	// Such defaults come from a sequence or a clock, in the order of the rows.
	p.options.Default = func(int) ([]byte, error) { return nil, load.ErrLeftToReader }
	if count < load.MinColumnRows {
		close(p.parsed)
		return records[count:]
	}
	go func() {
		defer close(p.parsed)
		// What fails here fails again when its record is taken alone.
		defer fault.Recover(new(error))
		p.parse(c.table)
	}()
	return records[count:]
}

func (p *piece) parse(table *schema.Table) {
	if p.rows.Reset(table, &p.options, p.keep) != nil {
		return
	}
	for _, r := range p.records {
		if !r.Attrs.IsControl() && (p.object.Read(&p.rows, r.Value) != nil || p.rows.Finish() != nil) {
			return
		}
		p.ends = append(p.ends, len(p.fields))
	}
	isNested := func(c schema.Column) bool { return c.Type.Kind.IsNested() }
	if table.Keyed() || slices.ContainsFunc(table.Columns, isNested) {
		return
	}
	if p.table != table {
		p.table, p.columns = table, column.NewBatch(table.Fields())
	}
	p.columns.Fill(p.fields, p.count)
	p.hasColumns = true
}

func (p *piece) keep(r load.Row) error {
	if r.Deleted || len(p.fields)+len(r.Fields) > maxPieceFields {
		return load.ErrLeftToReader
	}
	p.fields = append(p.fields, r.Fields...)
	p.count++
	return nil
}

// putPiece returns how many of its records it has written. It stops before one whose row the table refuses.
func (c *commit) putPiece(p *piece) (int, error) {
	if p.count == 0 {
		return 0, nil
	}
	if err := c.needBatch(); err != nil {
		return 0, err
	}
	if p.hasColumns {
		if taken, err := c.batch.PutColumns(p.columns); err != nil {
			return 0, parse.Fatal(err)
		} else if taken {
			return len(p.ends), nil
		}
	}
	start := 0
	for i, end := range p.ends {
		if end == start {
			continue
		}
		if err := c.batch.Put(p.fields[start:end], nil); isBad(err) {
			return i, nil
		} else if err != nil {
			return 0, err
		}
		start = end
	}
	return len(p.ends), nil
}
