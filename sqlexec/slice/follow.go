package slice

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/store"
)

// follower keeps layouts at one commit of their table, and moves them on.
type follower struct {
	// version is nil until there are rows to keep current. ids has those of all the table's rows at commit.
	version *version.Version
	commit  schema.Commit
	ids     *roaring64.Bitmap
	layouts []*Layout

	builder builder
	block   block
}

// errMuch means that there are more changes than the caller wants to wait for.
var errMuch = errors.New("many rows have changed")

const (
	// blockRows is how many changed rows are encoded at once.
	blockRows = 2048
	// maxPending bounds the rows that wait for a request to put them into chunks. They take several times the room.
	maxPending = 256
)

// maxChanges is the number of changed rows from which a new load is quicker than catching up row by row.
// It also bounds what catching up adds to the slices, which only a load holds to the budget.
func (f *follower) maxChanges() uint64 {
	if f.ids == nil {
		return 0
	}
	return max(1<<20, f.ids.GetCardinality()/4)
}

// advance brings the layouts to a snapshot that is no older than they are, unless more than limit rows have
// changed. After any other error they are of no use.
func (f *follower) advance(ctx context.Context, t *Table, snapshot *store.Snapshot, limit uint64) (err error) {
	defer fault.Recover(&err)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	table := snapshot.Table(t.Definition.ID)
	if table == nil || table.Revision != t.Definition.Revision {
		return ErrDropped
	}
	if f.version == nil || f.version == table.Version {
		f.commit = snapshot.Commit
		return nil
	}
	diff, err := snapshot.Diff(table, f.commit, f.ids)
	if err != nil {
		return err
	}
	if diff.Added.GetCardinality()+diff.Removed.GetCardinality() > limit {
		return errMuch
	}
	f.remove(diff.Removed)
	if err := f.add(ctx, t, table, diff); err != nil {
		return err
	}
	f.ids.AndNot(diff.Removed)
	f.ids.Or(diff.Added)
	f.version, f.commit = table.Version, snapshot.Commit
	return nil
}

func (f *follower) remove(removed *roaring64.Bitmap) {
	const atOnce = 1 << 20
	ids := make([]int64, 0, min(removed.GetCardinality(), atOnce))
	for each := removed.Iterator(); each.HasNext(); {
		if ids = append(ids, int64(each.Next())); len(ids) < atOnce && each.HasNext() {
			continue
		}
		for _, l := range f.layouts {
			if l.slices != nil {
				l.remove(&f.builder, ids)
			}
		}
		ids = ids[:0]
	}
}

func (f *follower) add(ctx context.Context, t *Table, table *store.Table, diff *store.Diff) (err error) {
	if diff.Added.IsEmpty() {
		return nil
	}
	var wanted Fields
	for _, l := range f.layouts {
		wanted |= l.fields
	}
	selected := newSelection(t.fieldsIn(wanted), nil)
	var columns []schema.Field
	for _, position := range selected.positions {
		columns = append(columns, schema.Field{Type: table.Columns[position].Type})
	}
	batch := column.NewBatch(append(columns, schema.Field{Type: schema.Type{Kind: schema.BigInt}}))
	flush := func() error {
		if err := f.block.encode(batch, selected); err != nil {
			return err
		}
		t.noteFarTimes(&f.block, selected.fields)
		for _, l := range f.layouts {
			if l.slices != nil {
				l.add(&f.block, min(maxPending, f.builder.chunkRows), func(s *slice) { s.flush(&f.builder, l.Order) })
			}
		}
		batch.Reset()
		return nil
	}
	var values [][]byte
	var chosen []byte
	visit := func(id schema.RowID, all []byte) error {
		values, chosen = row.Split(values[:0], all), chosen[:0]
		for _, position := range selected.positions {
			chosen = row.AppendValue(chosen, values[position])
		}
		chosen = row.AppendInt(chosen, int64(id))
		if batch.AddRow(chosen); batch.Len() == blockRows {
			return cmp.Or(flush(), ctx.Err())
		}
		return ctx.Err()
	}
	if attached := table.Attached(); attached != nil {
		err = t.set.config.Replica.ReadAttached(ctx, table.Table, attached, diff.Added, visit)
	} else {
		err = diff.Each(visit)
	}
	if err == nil && batch.Len() > 0 {
		return flush()
	}
	return err
}
