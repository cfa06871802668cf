package shred

import (
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Rows are read in batches of at most this many, and of about this many bytes on disk.
const readRows, readBytes = 128, 256 << 10

// Reader is the inverse of Writer, for a Mapping that keeps every integer's sign. It finds columns and
// the fields of structs by name, and the parts of lists and maps whatever their writer called them.
// It checks each page that has a checksum, and may panic on other damage.
type Reader struct {
	// Rows counts the file's rows, if it has any of the Layout's leaves.
	Rows int64
	// Incomplete is set if it lacks some of them, which are then NULL.
	Incomplete bool

	columns []*node
	// leaves holds the file's index of each leaf that is read, and unread its unread values of one row.
	leaves []int
	unread [][]parquet.Value
	// rows is the open row group, which groups follow, and batch the rows that were last read from it.
	groups []parquet.RowGroup
	rows   parquet.Rows
	batch  []parquet.Row
	row    parquet.Row
	// These are positions in the file.
	batchStart, batchEnd, groupEnd int64
}

// NewReader opens a file of this size. End with Close.
func NewReader(stored io.ReaderAt, size int64, layout *Layout) (*Reader, error) {
	file, err := parquet.OpenFile(stored, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	batchRows := max(1, min(readRows, readBytes*file.NumRows()/size))
	r := &Reader{groups: file.RowGroups(), batch: make([]parquet.Row, batchRows)}
	if layout.first > 0 {
		r.leaves = []int{0}
	}
	for _, wanted := range layout.columns {
		r.columns = append(r.columns, r.bind(wanted, file.Root().Column(wanted.label)))
	}
	if len(r.leaves) > 0 {
		r.Rows = file.NumRows()
	}
	r.Incomplete, r.unread = len(r.leaves) < layout.leaves, make([][]parquet.Value, len(r.leaves))
	return r, nil
}

// bind returns wanted with the leaves and levels that it has in the file, where stored may be nil.
func (r *Reader) bind(wanted *node, stored *parquet.Column) *node {
	n := &node{typ: wanted.typ, form: wanted.form, firstLeaf: len(r.leaves)}
	switch {
	case stored == nil:
	case n.typ.Kind == schema.Struct:
		n.defined = stored.MaxDefinitionLevel()
		for _, child := range wanted.children {
			n.children = append(n.children, r.bind(child, stored.Column(child.label)))
		}
	case n.typ.Kind.IsNested():
		// Older writers leave out the group around the repeated part, or the one in it.
		if !stored.Repeated() && len(stored.Columns()) > 0 {
			stored = stored.Columns()[0]
		}
		// Polars writes a map as a list of structs.
		entry := stored
		if n.typ.Kind == schema.Map && len(stored.Columns()) == 1 {
			entry = stored.Columns()[0]
		}
		parts := append(slices.Clip(entry.Columns()), entry, nil)
		n.defined, n.repeated = stored.MaxDefinitionLevel()-1, stored.MaxRepetitionLevel()
		for i := 0; i < len(wanted.children) && stored.Repeated(); i++ {
			n.children = append(n.children, r.bind(wanted.children[i], parts[i]))
		}
	case stored.Leaf():
		n.defined, r.leaves = stored.MaxDefinitionLevel(), append(r.leaves, stored.Index())
	}
	n.endLeaf = len(r.leaves)
	return n
}

// MoveTo goes on to the row at a position in the file, and returns its ID if the Mapping has one.
func (r *Reader) MoveTo(position int64) (id int64, err error) {
	for position >= r.batchEnd {
		if err := r.readBatch(position); err != nil {
			return 0, err
		}
	}
	r.row = r.batch[position-r.batchStart]
	return r.row[0].Int64(), nil
}

// AppendRow appends the fields of that row.
func (r *Reader) AppendRow(dst []byte) ([]byte, error) {
	values := r.row
	for leaf := range r.unread {
		count := 1
		for count < len(values) && values[count].RepetitionLevel() > 0 {
			count++
		}
		r.unread[leaf], values = values[:count], values[count:]
	}
	return r.appendFields(dst, r.columns)
}

// projection is some of the columns of a row group.
type projection struct {
	parquet.RowGroup
	chunks []parquet.ColumnChunk
}

func (p projection) ColumnChunks() []parquet.ColumnChunk { return p.chunks }

// readBatch reads on in the row group that holds position, skipping the groups before it.
func (r *Reader) readBatch(position int64) error {
	for ; position >= r.groupEnd; r.groups = r.groups[1:] {
		if err := r.Close(); err != nil {
			return err
		}
		if len(r.groups) == 0 {
			return io.ErrUnexpectedEOF
		}
		group := projection{RowGroup: r.groups[0]}
		for _, index := range r.leaves {
			group.chunks = append(group.chunks, r.groups[0].ColumnChunks()[index])
		}
		r.batchEnd, r.groupEnd = r.groupEnd, r.groupEnd+group.NumRows()
		if position < r.groupEnd {
			r.rows = parquet.NewRowGroupRowReader(group)
		}
	}
	n, err := r.rows.ReadRows(r.batch[:min(int64(len(r.batch)), r.groupEnd-r.batchEnd)])
	r.batchStart, r.batchEnd = r.batchEnd, r.batchEnd+int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Close releases the open row group.
func (r *Reader) Close() (err error) {
	if r.rows != nil {
		err, r.rows = r.rows.Close(), nil
	}
	return err
}

func (r *Reader) appendFields(dst []byte, nodes []*node) (_ []byte, err error) {
	for _, n := range nodes {
		if dst, err = r.appendField(dst, n); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (r *Reader) appendField(dst []byte, n *node) (_ []byte, err error) {
	if n.firstLeaf == n.endLeaf {
		return row.AppendNull(dst), nil
	}
	first := r.unread[n.firstLeaf][0]
	switch definition := first.DefinitionLevel(); {
	case definition < n.defined:
		r.skip(n)
		return row.AppendNull(dst), nil
	case n.children == nil:
		r.skip(n)
		return n.appendField(dst, first)
	case definition == n.defined && n.typ.Kind != schema.Struct:
		r.skip(n)
		return row.AppendBytes(dst, ""), nil
	}
	dst, start := row.Begin(dst)
	for more := true; more; {
		if dst, err = r.appendFields(dst, n.children); err != nil {
			return nil, err
		}
		next := r.unread[n.firstLeaf]
		more = n.typ.Kind != schema.Struct && len(next) > 0 && next[0].RepetitionLevel() == n.repeated
	}
	return row.End(dst, start), nil
}

func (r *Reader) skip(n *node) {
	for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
		r.unread[leaf] = r.unread[leaf][1:]
	}
}
