package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/lake"
	"tarn/sqlexec/instance"
)

// Check brings a table's copy up to date and compares every row that it has with the store's. A copy that
// differs is rebuilt (X4). A table that is gone or attached passes.
func (r *Replica) Check(ctx context.Context, table schema.TableID) error {
	err := r.with(ctx, r.config.Store.Head().Catalog, func(current *copySet) error {
		if copied := current.byID[table]; copied == nil || copied.table.External != nil {
			return nil
		}
		return r.compare(ctx, current, table)
	})
	if errors.Is(err, instance.ErrReopened) {
		return fmt.Errorf("the executor's copy cannot be read, and is being rebuilt: %w", err)
	}
	return err
}

func (r *Replica) compare(ctx context.Context, current *copySet, id schema.TableID) error {
	l, err := r.lockFilled(ctx, current, &Request{Catalog: current.Catalog, Tables: []schema.TableID{id}}, 0)
	if err != nil {
		return err
	}
	snapshot, err := r.config.Store.AcquireFor(ctx, []schema.TableID{id})
	if err != nil {
		l.release()
		return err
	}
	defer snapshot.Release()
	s, held, err := r.beginAt(current, l.copies[0], snapshot)
	if l.release(); s == nil {
		return err
	}
	defer s.Release()
	table := snapshot.Table(id)
	rows, err := snapshot.Rows(table)
	if err != nil {
		return err
	}
	rows.Added.And(held)
	var stored, copied store.Digest
	addTo := func(digest *store.Digest) lake.Visitor {
		return func(id schema.RowID, fields []byte) error {
			digest.Add(id, fields)
			return ctx.Err()
		}
	}
	if err := rows.Each(addTo(&stored)); err != nil {
		return err
	}
	if err := eachWithID(ctx, s, Copy(table.Table), addTo(&copied)); err != nil || stored == copied {
		return err
	}
	current.Condemn()
	return fmt.Errorf("table %q: the executor's copy (%d rows) differs from the store (%d rows), and is being rebuilt", table.Name, copied.Rows, stored.Rows)
}

// beginAt starts a transaction that sees a locked copy as of the snapshot, and returns the IDs that it should have.
// A bulky copy cannot be scanned, so it is emptied instead, and there is no transaction.
func (r *Replica) beginAt(current *copySet, copied *tableCopy,
	snapshot *store.Snapshot) (*instance.Session, *roaring64.Bitmap, error) {
	if snapshot.Catalog != current.Catalog {
		return nil, nil, instance.ErrRetry
	}
	if copied.isBulky {
		copied.wasWritten, copied.version = false, nil
	}
	if err := r.catchUp(current, copied, snapshot, false); errors.As(err, new(unfilled)) {
		return nil, nil, instance.ErrRetry
	} else if err != nil || copied.isBulky {
		return nil, nil, err
	}
	s, err := current.Begin("", instance.ReadOnly)
	return s, copied.held.ids.Clone(), err
}
