package replica

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
)

// Follow catches up with writes that no query has asked about, in the tables that are read often or only from
// their copy. That keeps the work that a miss finds waiting small. It is called by one goroutine.
func (r *Replica) Follow() error {
	head := r.config.Store.Head()
	if head.Commit <= r.followed {
		return nil
	}
	return r.with(r.life, head.Catalog, func(current *copySet) (failures error) {
		reached := head.Commit
		for _, table := range head.Tables {
			// A view's copy is brought up to date by its readers, who wait for the view.
			if table.IsState || table.Materialized != nil {
				continue
			}
			copied := current.byID[table.ID]
			isLazy := r.readsLake(copied) || table.Keyed() && table.Bytes() <= lazyBytes
			isAskedFor := table.External != nil && table.External.Copy
			if table.Version.Commit <= r.followed || isLazy && !isAskedFor && !copied.isPopular() {
				continue
			}
			done, err := copied.following.try(func() error {
				request := &Request{Catalog: head.Catalog, Tables: []schema.TableID{table.ID}}
				l, err := r.lockFilled(r.life, current, request, head.Commit)
				if err == nil {
					l.release()
					r.wakeFor(copied)
				}
				return current.Translate(err)
			})
			if failures = errors.Join(failures, inTable(copied, err)); !done {
				reached = min(reached, table.Version.Commit-1)
			}
		}
		r.followed = reached
		return failures
	})
}

// lazyBytes is the Parquet that a first miss can copy row by row in a few seconds. A smaller keyed table may be
// for lookups only, so it has no copy until SQL reads it.
const lazyBytes = 64 << 20

// IsPassing reports whether background work has only met a change, and will succeed the next time.
func IsPassing(err error) bool {
	return errors.Is(err, instance.ErrRetry) || errors.As(err, new(*FilesChanged))
}

// inTable drops a failure that is passing, so that it cannot hide the others.
func inTable(copied *tableCopy, err error) error {
	if err == nil || IsPassing(err) {
		return nil
	}
	return fmt.Errorf("copy table %q: %w", copied.table.Name, err)
}

// unsaved counts what has changed since the last checkpoint.
type unsaved struct {
	removedRows, addedRows atomic.Uint64
	addedBytes             atomic.Int64
	// filledRows are those of addedRows that came in pieces, and attachedRows those whose files may go at any time.
	filledRows, attachedRows atomic.Uint64
	// changedAt is in Unix milliseconds.
	changedAt atomic.Int64
}

func (u *unsaved) dropped(rows uint64) { u.removedRows.Add(rows) }

func (u *unsaved) added(rows uint64, bytes int64) {
	if rows > 0 {
		u.addedRows.Add(rows)
		u.addedBytes.Add(bytes)
		u.changedAt.Store(time.Now().UnixMilli())
	}
}

// minSavedRows is about a row group, the unit in which DuckDB gives room back. Fewer are soon copied again.
const minSavedRows = 100_000

// save checkpoints once as many rows have been removed as there are, so that the rewriting costs each change a
// constant, and the file stays within about twice its live rows. A stop saves nothing, so it also does when
// much has been added: at once if that might not fit in memory, and otherwise in a pause or after a fill.
func (r *Replica) save(current *copySet, isIdle bool) error {
	var held uint64
	for _, copied := range current.byID {
		held += copied.rows.Load()
	}
	u := &r.unsaved
	removed, rows, bytes := u.removedRows.Load(), u.addedRows.Load(), u.addedBytes.Load()
	filled, attached := u.filledRows.Load(), u.attachedRows.Load()
	isMuch := rows >= minSavedRows || bytes >= r.limits.wasteBytes || attached > 0
	isPause := time.Since(time.UnixMilli(u.changedAt.Load())) >= r.config.CatchUpEvery
	isUrgent := removed >= max(held, minSavedRows) || bytes >= r.config.MemoryBytes/2
	isFill := filled >= max(removed, minSavedRows)
	if isWorthwhile := isIdle && isMuch && (isPause || isFill || rows >= held/2); !isUrgent && !isWorthwhile {
		return nil
	}
	if saved, err := current.Checkpoint(isUrgent); !saved {
		return err
	}
	u.removedRows.Add(-removed)
	u.addedRows.Add(-rows)
	u.filledRows.Add(-filled)
	u.attachedRows.Add(-attached)
	u.addedBytes.Add(-bytes)
	return nil
}
