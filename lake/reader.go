package lake

import (
	"errors"
	"fmt"
	"io"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

// Rows are read in batches of at most this many, and of about this many bytes on disk.
const (
	batchRows  = 128
	batchBytes = 256 << 10
)

// Visitor receives a row in its table's current layout. The fields are valid during the call.
type Visitor func(id schema.RowID, fields []byte) error

// Scan visits a file's live rows in ID order; only those in wanted, unless that is nil.
func (l *Lake) Scan(table *schema.Table, file *File, wanted *roaring64.Bitmap, visit Visitor) error {
	if wanted == nil {
		return l.scanTogether(table, []*File{file}, visit)
	}
	if !file.live.Intersects(wanted) {
		return nil
	}
	part := &File{content: file.content, live: roaring64.And(file.live, wanted)}
	part.glance = part.liveRows() < file.Rows/8
	return l.scanTogether(table, []*File{part}, visit)
}

// scanTogether visits the live rows of a few files in ID order.
func (l *Lake) scanTogether(table *schema.Table, files []*File, visit Visitor) (err error) {
	var readers []*reader
	for _, file := range files {
		r, openErr := l.newReader(table, file)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, r.close()) }()
		readers = append(readers, r)
	}
	for {
		var least *reader
		for _, r := range readers {
			if r.wanted.HasNext() && (least == nil || r.wanted.PeekNext() < least.wanted.PeekNext()) {
				least = r
			}
		}
		if least == nil {
			return nil
		}
		id := least.wanted.Next()
		fields, err := least.read(id)
		if err != nil {
			return err
		}
		if err := visit(schema.RowID(id), fields); err != nil {
			return err
		}
	}
}

// reader reads the rows of one file by ascending ID.
type reader struct {
	lake   *Lake
	table  *schema.Table
	file   *File
	wanted roaring64.IntPeekable64
	object Object
	groups []parquet.RowGroup
	// groupsStart is the position of the first row of groups[0].
	groupsStart      int64
	rows             parquet.Rows
	batch, unread    []parquet.Row
	assembler        *shred.Assembler
	fields, upgraded []byte
}

func (l *Lake) newReader(table *schema.Table, file *File) (*reader, error) {
	layout, err := newLayout(table.ColumnsAt(file.Layout))
	if err != nil {
		return nil, err
	}
	if !file.glance || !file.verified.Load() {
		if err := l.verify(file.content); err != nil {
			return nil, err
		}
	}
	object, err := l.open(file.Name + ".parquet")
	if err != nil {
		return nil, err
	}
	r := &reader{lake: l, table: table, file: file, wanted: file.live.Iterator(), object: object}
	opened, err := parquet.OpenFile(object, file.Bytes, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, errors.Join(r.failed(err), object.Close())
	}
	r.groups, r.assembler = opened.RowGroups(), shred.NewAssembler(layout)
	r.batch = make([]parquet.Row, max(1, min(batchRows, batchBytes*file.Rows/file.Bytes)))
	return r, nil
}

// failed tells damage from a passing I/O error.
func (r *reader) failed(err error) error {
	if damage := r.lake.verify(r.file.content); errors.Is(damage, durable.ErrDamaged) {
		return damage
	}
	return fmt.Errorf("read %s: %w", r.lake.storage.Locate(r.file.Name+".parquet"), err)
}

func (r *reader) read(id uint64) (_ []byte, err error) {
	for len(r.unread) == 0 || r.unread[0][0].Uint64() < id {
		if len(r.unread) > 0 {
			r.unread = r.unread[1:]
		} else if err := r.readBatch(id); err != nil {
			return nil, r.failed(err)
		}
	}
	if r.unread[0][0].Uint64() != id {
		return nil, r.lake.damaged(r.file.Name+".parquet", fmt.Sprintf("row %d is missing", id))
	}
	if r.fields, err = r.assembler.AppendRow(r.fields[:0], r.unread[0]); err != nil {
		return nil, r.lake.damaged(r.file.Name+".parquet", err.Error())
	}
	if r.file.Layout == r.table.Layout {
		return r.fields, nil
	}
	r.upgraded = row.AppendUpgraded(r.upgraded[:0], r.table, r.file.Layout, r.fields)
	return r.upgraded, nil
}

// readBatch reads on in the row group that holds id, skipping the groups before it (L2).
func (r *reader) readBatch(id uint64) error {
	position := int64(r.file.ids.Rank(id)) - 1
	for len(r.groups) > 0 && position >= r.groupsStart+r.groups[0].NumRows() {
		r.groupsStart += r.groups[0].NumRows()
		r.groups = r.groups[1:]
		if err := r.closeGroup(); err != nil {
			return err
		}
	}
	if len(r.groups) == 0 {
		return io.ErrUnexpectedEOF
	}
	if r.rows == nil {
		r.rows = r.groups[0].Rows()
	}
	n, err := r.rows.ReadRows(r.batch)
	if r.unread = r.batch[:n]; n > 0 && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (r *reader) closeGroup() error {
	if r.rows == nil {
		return nil
	}
	rows := r.rows
	r.rows = nil
	return rows.Close()
}

func (r *reader) close() error { return errors.Join(r.closeGroup(), r.object.Close()) }
