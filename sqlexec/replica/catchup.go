package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/relay"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/instance"
)

// tableCopy is what is known of one table's rows in the replica.
type tableCopy struct {
	table *schema.Table
	rows  atomic.Uint64
	// wanted is set once a statement has read the table.
	wanted atomic.Bool
	// lock guards the rest. A waiter can leave it.
	lock chan struct{}
	// held has the IDs of the rows. They were the table's at commit, which is 0 if that is unknown.
	held    *roaring64.Bitmap
	commit  schema.Commit
	version *version.Version
	// sortedThrough is the highest ID when the rows were last sorted for cluster_by.
	sortedThrough uint64
	// scan takes the place of the rows for a table that is read in place.
	scan *fileScan
}

func newTableCopy(table *schema.Table, wanted bool) *tableCopy {
	copied := &tableCopy{table: table, lock: make(chan struct{}, 1)}
	copied.wanted.Store(wanted)
	return copied
}

func unlock(copies []*tableCopy) {
	for _, copied := range copies {
		<-copied.lock
	}
}

// lockAt returns the tables' copies, locked and at one commit from needed on that has wanted's definitions.
func (r *Replica) lockAt(ctx context.Context, current *copySet, wanted *schema.Catalog, needed schema.Commit, tables ...schema.TableID) ([]*tableCopy, Reading, error) {
	var copies []*tableCopy
	for _, id := range tables {
		select {
		case current.byID[id].lock <- struct{}{}:
			copies = append(copies, current.byID[id])
		case <-ctx.Done():
			unlock(copies)
			return nil, Reading{}, context.Cause(ctx)
		}
	}
	for {
		head := r.config.Store.Head()
		if !head.Catalog.Includes(wanted) {
			unlock(copies)
			return nil, Reading{}, instance.ErrRetry
		}
		if reading, ok := commonReading(copies, head, max(needed, wanted.Version)); ok {
			return copies, reading, nil
		}
		if err := r.catchUpOrUnlock(ctx, current, wanted, copies); err != nil {
			return nil, Reading{}, err
		}
	}
}

// commonReading lets the queries that waited for one catch-up share it.
func commonReading(copies []*tableCopy, head *store.Snapshot, needed schema.Commit) (Reading, bool) {
	reading := Reading{Commit: head.Commit}
	for _, copied := range copies {
		if copied.version == nil {
			return Reading{}, false
		}
		if by, _ := copied.version.Ended(); by != 0 {
			reading.Commit = min(reading.Commit, by-1)
		}
		needed, reading.Versions = max(needed, copied.version.Commit), append(reading.Versions, copied.version)
	}
	return reading, reading.Commit >= needed
}

// catchUpOrUnlock goes on when its caller gives up, or else a large table might never be loaded.
func (r *Replica) catchUpOrUnlock(ctx context.Context, current *copySet, wanted *schema.Catalog, copies []*tableCopy) error {
	outcome := make(chan error)
	current.Go(func() {
		snapshot := r.config.Store.Acquire()
		var err error
		for _, copied := range copies {
			if err == nil && snapshot.Catalog.Includes(wanted) {
				err = r.catchUp(current, copied, snapshot)
			}
		}
		snapshot.Release()
		if err != nil && current.Outdated() {
			err = instance.ErrRetry
		}
		select {
		case outcome <- err:
		case <-ctx.Done():
			unlock(copies)
		}
	})
	select {
	case err := <-outcome:
		if err != nil {
			unlock(copies)
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *Replica) catchUp(current *copySet, copied *tableCopy, snapshot *store.Snapshot) error {
	ctx, table := r.life, snapshot.Table(copied.table.ID)
	if copied.version == table.Version {
		return nil
	}
	if readsInPlace(table.Table) {
		copied.held = table.Attached().Live()
		copied.scan, copied.version = newFileScan(table.Table, table.Attached(), copied.held), table.Version
		return nil
	}
	s, err := current.Begin("", instance.ReadWrite)
	if err != nil {
		return err
	}
	defer s.Release()
	if copied.held == nil {
		if copied.sortedThrough, err = sortedThrough(ctx, s, copied.table); err != nil {
			return err
		}
		if copied.held, err = rowIDs(ctx, s, copied.table); err != nil {
			return err
		}
	}
	diff, err := snapshot.Diff(table, copied.commit, copied.held)
	if err != nil {
		return err
	}
	if err := removeRows(ctx, s, copied, diff.Removed); err != nil {
		return err
	}
	if err := r.addRows(ctx, s, table, diff); err != nil {
		return err
	}
	if err := s.Commit(ctx); err != nil {
		// The rows may or may not have changed.
		copied.held, copied.commit, copied.version = nil, 0, nil
		return err
	}
	r.removed.Add(diff.Removed.GetCardinality())
	copied.held.AndNot(diff.Removed)
	copied.held.Or(diff.Added)
	copied.rows.Store(copied.held.GetCardinality())
	copied.commit, copied.version = snapshot.Commit, table.Version
	return r.keepSorted(current, copied)
}

func rowIDs(ctx context.Context, s *instance.Session, table *schema.Table) (*roaring64.Bitmap, error) {
	ids := roaring64.New()
	err := s.Each(ctx, "SELECT "+rowID+" FROM "+Copy(table), nil, func(fields []byte) error {
		ids.Add(uint64(row.Int(row.At(fields, 0))))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

func removeRows(ctx context.Context, s *instance.Session, copied *tableCopy, ids *roaring64.Bitmap) error {
	remove := "DELETE FROM " + Copy(copied.table)
	if ids.IsEmpty() {
		return nil
	}
	if ids.GetCardinality() == copied.held.GetCardinality() {
		return s.Run(ctx, remove, nil)
	}
	appender, err := s.AppendIDs(fmt.Sprintf("%s WHERE %s IN (FROM appended_data)", remove, rowID))
	if err != nil {
		return err
	}
	defer appender.Close()
	for each := ids.Iterator(); each.HasNext(); {
		if err := appender.Append(schema.RowID(each.Next()), nil); err != nil {
			return err
		}
	}
	return appender.Finish()
}

func (r *Replica) addRows(ctx context.Context, s *instance.Session, table *store.Table, diff *store.Diff) error {
	if diff.Added.IsEmpty() {
		return nil
	}
	if attached := table.Attached(); attached != nil {
		return r.scanInPieces(ctx, table.Table, attached, diff.Added, func(query string) error {
			return instance.WithoutExcerpt(s.Run(ctx, "INSERT INTO "+Copy(table.Table)+" "+query, nil))
		})
	}
	appender, err := s.AppendTo(hiddenSchema(table.Table), table.Name)
	if err != nil {
		return err
	}
	defer appender.Close()
	rows := relay.New(func(id schema.RowID, fields []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return appender.Append(id, fields)
	})
	if err := cmp.Or(diff.Each(rows.Add), rows.Flush()); err != nil {
		return err
	}
	return appender.Finish()
}

// lazyBytes is the Parquet that a first miss can copy in a few seconds. A smaller keyed table may be
// for lookups only, so it has no copy until SQL reads it.
const lazyBytes = 64 << 20

// Follow catches up with writes that no query has asked about. That keeps the work that a miss finds
// waiting small, and the replica's size level. It is called by one goroutine.
func (r *Replica) Follow() error {
	head := r.config.Store.Head()
	if head.Commit <= r.followed {
		return nil
	}
	return r.with(r.life, head.Catalog, func(current *copySet) (failures error) {
		for _, table := range head.Tables {
			changed, wanted := table.Version.Commit > r.followed, current.byID[table.ID].wanted.Load()
			if changed && (wanted || !table.Keyed() || table.Bytes() > lazyBytes) {
				copies, _, err := r.lockAt(r.life, current, head.Catalog, head.Commit, table.ID)
				unlock(copies)
				failures = errors.Join(failures, current.Translate(err))
			}
		}
		if failures = errors.Join(failures, current.Translate(r.reclaim(current))); failures == nil {
			r.followed = head.Commit
		}
		return failures
	})
}

// minReclaimedRows is about a row group, the unit in which DuckDB gives room back.
const minReclaimedRows = 100_000

// reclaim checkpoints once as many rows have been removed as there are, so that the rewriting costs
// each change a constant, and the file stays within about twice its live rows.
func (r *Replica) reclaim(current *copySet) error {
	var held uint64
	for _, copied := range current.byID {
		held += copied.rows.Load()
	}
	removed := r.removed.Load()
	if removed < max(held, minReclaimedRows) {
		return nil
	}
	s, err := current.Connect()
	if err != nil {
		return err
	}
	defer s.Release()
	var busy *duck.Error
	switch err := s.Run(r.life, "CHECKPOINT", nil); {
	case errors.As(err, &busy) && strings.HasPrefix(busy.Class, "Transaction"):
		return nil // A trial write is open, so this waits for the next round.
	case err != nil:
		return err
	}
	r.removed.Add(-removed)
	return nil
}
