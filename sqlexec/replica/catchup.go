package replica

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/lake"
	"tarn/sqlexec/instance"
)

// locked is some tables' copies, locked and at one commit.
type locked struct {
	copies  []*tableCopy
	reading Reading
	// snapshot pins the files of their overlays.
	snapshot *store.Snapshot
}

func (l *locked) release() {
	unlock(l.copies)
	l.snapshot.Release()
}

// lockAt brings the request's tables to one commit from needed on that has its definitions.
func (r *Replica) lockAt(ctx context.Context, current *copySet, request *Request, needed schema.Commit) (*locked, error) {
	// A wait for a materialized view comes before the locks, which the readers of other tables need too.
	first, err := r.config.Store.AcquireFor(ctx, request.Tables)
	if err != nil {
		return nil, err
	}
	l := &locked{snapshot: first}
	for _, id := range request.Tables {
		if err := current.byID[id].lock.acquire(ctx); err != nil {
			l.release()
			return nil, err
		}
		l.copies = append(l.copies, current.byID[id])
	}
	if err := r.renew(ctx, l, request); err != nil {
		l.release()
		return nil, err
	}
	for {
		head := r.config.Store.Head()
		if !head.Catalog.Includes(request.Catalog) || !l.snapshot.Catalog.Includes(request.Catalog) {
			l.release()
			return nil, instance.ErrRetry
		}
		if l.isAt(head, request, max(needed, request.Catalog.Version)) {
			return l, nil
		}
		if err := r.catchUpOrRelease(ctx, current, request, l); err != nil {
			return nil, err
		}
	}
}

// renew takes the newest snapshot. If a view is behind in that, it keeps the last, unless a copy has gone past it.
func (r *Replica) renew(ctx context.Context, l *locked, request *Request) (err error) {
	next := r.config.Store.Acquire()
	if !next.CanRead(request.Tables...) {
		next.Release()
		isPast := func(copied *tableCopy) bool {
			return copied.commit > l.snapshot.Commit || copied.version != nil && copied.version.Commit > l.snapshot.Commit
		}
		if !slices.ContainsFunc(l.copies, isPast) {
			return nil
		} else if next, err = r.config.Store.AcquireFor(ctx, request.Tables); err != nil {
			return err
		}
	}
	l.snapshot.Release()
	l.snapshot = next
	return nil
}

// isAt sets the reading. It lets the queries that waited for one catch-up share it.
func (l *locked) isAt(head *store.Snapshot, request *Request, needed schema.Commit) bool {
	l.reading = Reading{Commit: head.Commit}
	for _, copied := range l.copies {
		if copied.version == nil || !copied.serves(l.snapshot.Table(copied.table.ID), request.needsWhole(copied)) {
			return false
		}
		if by, _ := copied.version.Ended(); by != 0 {
			l.reading.Commit = min(l.reading.Commit, by-1)
		}
		needed, l.reading.Versions = max(needed, copied.version.Commit), append(l.reading.Versions, copied.version)
	}
	return l.reading.Commit >= needed
}

// catchUpOrRelease goes on when its caller gives up, or else a large table might never be loaded.
func (r *Replica) catchUpOrRelease(ctx context.Context, current *copySet, request *Request, l *locked) error {
	outcome := make(chan error)
	current.Go(func() {
		err := r.renew(ctx, l, request)
		for _, copied := range l.copies {
			if err == nil && l.snapshot.Catalog.Includes(request.Catalog) {
				err = r.catchUp(current, copied, l.snapshot, request.needsWhole(copied))
			}
		}
		if err != nil && current.Outdated() {
			err = instance.ErrRetry
		}
		select {
		case outcome <- err:
		case <-ctx.Done():
			l.release()
		}
	})
	select {
	case err := <-outcome:
		if err != nil {
			l.release()
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// unfilled says that a copy lacks too much to be made whole under its lock.
type unfilled struct{ copied *tableCopy }

func (u unfilled) Error() string { return "the copy of table " + u.copied.table.Name + " is not whole" }

// catchUp brings a locked copy to a snapshot. It adds what the copy lacks if that is little, and else gives it an
// overlay, unless it has to be whole.
func (r *Replica) catchUp(current *copySet, copied *tableCopy, snapshot *store.Snapshot, whole bool) error {
	table := snapshot.Table(copied.table.ID)
	copied.wasWritten = copied.wasWritten || whole
	if copied.version == table.Version && copied.serves(table, whole) {
		return nil
	}
	if readsInPlace(table.Table) {
		copied.held = &heldRows{ids: table.Attached().Live()}
		copied.scan, copied.version = newFileScan(table.Table, table.Attached(), copied.held.ids), table.Version
		return nil
	}
	if copied.version != table.Version {
		// On a follower, commits arrive while a write is being tried, and the two would conflict over a row.
		copied.awaitWriters()
	}
	copied.version, copied.overlay, copied.isBulky = nil, nil, r.isBulky(copied, table)
	diff, err := r.diff(current, copied, snapshot)
	if err != nil {
		return err
	}
	spans, atOnce := diff.Spans(), true
	if r.readsLake(copied) {
		if atOnce, err = r.isLittle(spans); err != nil {
			return err
		}
		copied.isBulky = r.isBulky(copied, table) // More is known now.
	}
	switch {
	case atOnce && (whole || !copied.isBulky):
		err = r.absorb(current, copied, table, diff)
		if err == nil {
			copied.commit = snapshot.Commit
		}
	case whole || !r.fitsInRoom(spans):
		// Maintain goes on with the fill if the statement gives up, or else a large table might never be loaded.
		copied.isAwaited.Store(true)
		copied.noteWork(true)
		return unfilled{copied}
	default:
		err = r.overlay(current, copied, snapshot, diff, spans)
	}
	if err == nil {
		copied.version = table.Version
		copied.noteWork(copied.overlay != nil && !copied.isBulky || copied.overlay == nil && copied.isUnsorted())
	}
	return err
}

// diff compares the copy with the table, after emptying it if that is better than mending it.
func (r *Replica) diff(current *copySet, copied *tableCopy, snapshot *store.Snapshot) (*store.Diff, error) {
	if copied.held == nil {
		held := newHeldRows(copied.table, "")
		err := current.Transact("", instance.ReadOnly, func(s *instance.Session) (err error) {
			if copied.sortedThrough, err = sortedThrough(r.life, s, copied.table); err != nil {
				return err
			}
			return held.readIDs(r.life, s)
		})
		if err != nil {
			return nil, err
		}
		copied.held, copied.commit = held, 0
	}
	table := snapshot.Table(copied.table.ID)
	diff, err := snapshot.Diff(table, copied.commit, copied.held.ids)
	if err != nil || copied.table.External != nil || copied.hasWriters() {
		return diff, err
	}
	rows, removed := copied.held.ids.GetCardinality(), diff.Removed.GetCardinality()
	isMisfit := r.measureTexts(copied, snapshot, table)
	isUnused, isMostlyGone := copied.isBulky && !copied.wasWritten && rows > 0, removed > max(rows/2, rowGroupRows)
	if !isMisfit && !isUnused && !isMostlyGone && !copied.held.isWasteful(r.limits.wasteBytes) {
		return diff, nil
	}
	empty := newHeldRows(copied.table, "")
	if err := r.alter(current, copied, empty.recreate(copied.longTexts)); err != nil {
		return nil, err
	}
	r.unsaved.dropped(rows)
	copied.held, copied.commit, copied.sortedThrough = empty, 0, 0
	return snapshot.Rows(table)
}

// absorb makes a copy whole.
func (r *Replica) absorb(current *copySet, copied *tableCopy, table *store.Table, diff *store.Diff) error {
	var bytes int64
	changed := []*roaring64.Bitmap{diff.Removed, diff.Added}
	err := r.change(current, copied, changed, func(s *instance.Session) (err error) {
		if err := copied.held.remove(r.life, s, diff.Removed); err != nil {
			return err
		}
		attached := table.Attached()
		if attached == nil || diff.Added.IsEmpty() {
			bytes, err = copied.held.add(r.life, s, diff)
			return err
		}
		for _, file := range attached.Files {
			if file.IDs().Intersects(diff.Added) {
				bytes += file.Bytes
			}
		}
		return r.scanInPieces(r.life, table.Table, attached, diff.Added, func(query string) error {
			return instance.WithoutExcerpt(s.Run(r.life, "INSERT INTO "+Copy(table.Table)+" "+query, nil))
		})
	})
	if err != nil {
		return err
	}
	r.noteChange(copied, diff.Removed, diff.Added, bytes)
	if table.External != nil {
		r.unsaved.attachedRows.Add(diff.Added.GetCardinality())
	}
	if copied.tail == nil {
		return nil
	}
	if err = r.alter(current, copied, createView(copied.table, true), dropTable(copied.table, tailSuffix)); err == nil {
		copied.tail = nil
	}
	return err
}

// A copy is read only if it has at least one row for this many that it lacks.
const slightShare = 8

// overlay removes the dead rows of a copy, and has statements read what it lacks from elsewhere.
func (r *Replica) overlay(current *copySet, copied *tableCopy, snapshot *store.Snapshot,
	diff *store.Diff, spans []lake.Span) (err error) {
	table, dead := snapshot.Table(copied.table.ID), diff.Removed
	// DuckDB orders joins by the statistics of the first part that it reads, which a small copy would spoil.
	isSlight := copied.held.ids.GetCardinality() < diff.Added.GetCardinality()/slightShare
	skipsCopy := copied.isBulky || isSlight && r.HasFilesAtHand(table)
	if skipsCopy {
		if diff, err = snapshot.Rows(table); err != nil {
			return err
		}
		spans = diff.Spans()
	}
	if copied.tail == nil || copied.tail.ids == nil || copied.tail.isWasteful(r.limits.wasteBytes) {
		empty := newHeldRows(copied.table, tailSuffix)
		if err := r.alter(current, copied, empty.recreate(copied.longTexts), createView(copied.table, false)); err != nil {
			return err
		}
		copied.tail = empty
	}
	fresh := diff.InTail()
	gone := roaring64.AndNot(copied.tail.ids, fresh.Added)
	fresh.Added.AndNot(copied.tail.ids)
	var bytes int64
	err = r.change(current, copied, []*roaring64.Bitmap{dead, gone, fresh.Added}, func(s *instance.Session) (err error) {
		if err := copied.held.remove(r.life, s, dead); err != nil {
			return err
		}
		if err := copied.tail.remove(r.life, s, gone); err != nil {
			return err
		}
		bytes, err = copied.tail.add(r.life, s, fresh)
		return err
	})
	if err != nil {
		return err
	}
	r.noteChange(copied, dead, roaring64.New(), 0)
	r.unsaved.dropped(gone.GetCardinality())
	copied.tail.note(gone, fresh.Added, bytes)
	copied.overlay = newOverlay(copied, table, diff.Added, spans)
	if !skipsCopy && !copied.held.ids.IsEmpty() {
		copied.overlay.before = []string{"FROM " + copied.held.name()}
	}
	return nil
}

// change commits what work does to these rows of a locked copy. Without any, it does not wait for a checkpoint.
func (r *Replica) change(current *copySet, copied *tableCopy, rows []*roaring64.Bitmap,
	work func(*instance.Session) error) error {
	if !slices.ContainsFunc(rows, func(ids *roaring64.Bitmap) bool { return !ids.IsEmpty() }) {
		return nil
	}
	return current.Transact("", instance.ReadWrite, func(s *instance.Session) error {
		if err := work(s); err != nil {
			return err
		}
		return r.commit(s, copied)
	})
}

// commit needs the copy's lock.
func (r *Replica) commit(s *instance.Session, copied *tableCopy) error {
	err := s.Commit(r.life)
	if err != nil {
		// The rows may or may not have changed.
		if copied.held, copied.version, copied.overlay = nil, nil, nil; copied.tail != nil {
			copied.tail.ids = nil
		}
	}
	return err
}

// noteChange follows a commit, after which the copy is of no commit until its caller says so.
func (r *Replica) noteChange(copied *tableCopy, removed, added *roaring64.Bitmap, bytes int64) {
	copied.held.note(removed, added, bytes)
	copied.rows.Store(copied.held.ids.GetCardinality())
	copied.commit, copied.version, copied.overlay = 0, nil, nil
	r.unsaved.dropped(removed.GetCardinality())
	r.unsaved.added(added.GetCardinality(), bytes)
}

// alter changes a table's objects in DuckDB's catalog, all or nothing, unless the table has been altered or dropped.
func (r *Replica) alter(current *copySet, copied *tableCopy, statements ...string) error {
	return current.Alter(func() bool { return r.isCurrent(copied) }, statements...)
}

func (r *Replica) isCurrent(copied *tableCopy) bool {
	return r.copies.Load().byID[copied.table.ID] == copied
}

// readsLake reports whether DuckDB may be given the table's files.
func (r *Replica) readsLake(copied *tableCopy) bool {
	return r.lakeDir != "" && copied.table.External == nil && !copied.needsCopy.Load()
}

// isLittle reports whether a query may as well wait while these rows are added to a copy.
func (r *Replica) isLittle(spans []lake.Span) (bool, error) {
	var rows, bytes int64
	for _, span := range spans {
		rows, bytes = rows+span.Count(), bytes+span.Bytes*span.Count()/span.Rows
	}
	if len(spans) == 0 || rows > r.limits.littleRows || bytes > r.limits.littleBytes {
		return len(spans) == 0, nil
	}
	_, bytes, err := r.spans.Front(r.life, spans, rows, 2*r.limits.littleBytes+schema.MaxRowBytes)
	return bytes <= r.limits.littleBytes, err
}

// fitsInRoom reports whether the downloads of the spans leave half the cache of a bucket to others.
func (r *Replica) fitsInRoom(spans []lake.Span) bool {
	return len(r.withinRoom(spans)) == len(spans)
}

// withinRoom returns the first spans that fit, and at least one.
func (r *Replica) withinRoom(spans []lake.Span) []lake.Span {
	var bytes int64
	past := slices.IndexFunc(spans, func(span lake.Span) bool {
		bytes += span.Bytes
		return bytes > r.spans.Room/2
	})
	if past < 0 {
		return spans
	}
	return spans[:max(past, 1)]
}

// isBulky reports whether a table has more large rows than DuckDB can scan in a copy, where it holds thousands
// of rows at once. In the lake it holds a row group, which is bounded in bytes.
func (r *Replica) isBulky(copied *tableCopy, table *store.Table) bool {
	large, huge := table.Lake().LargeRowBytes(r.limits.largeRowBytes), table.Lake().LargeRowBytes(r.limits.hugeRowBytes)
	return (large > r.limits.largeBytes || huge > r.limits.hugeBytes) &&
		r.HasFilesAtHand(table) && r.readsLake(copied)
}
