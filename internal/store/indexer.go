package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/durable"
	"tarn/internal/base/extsort"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// indexer keeps the key index equal to the lake (S5). Whoever changes the index holds Tiering.mu.
type indexer struct {
	*env
	timeline       *timeline
	sortMemoryLent atomic.Bool
	building       building
}

// Indexed reports whether lookups can be answered. If an attached table is not, only an Attach of
// all its files anew mends that.
func (t *Table) Indexed() bool { return !t.unindexed }

// awaitsMending leaves out an attached table, whose files only a refresh can read.
func (t *Table) awaitsMending() bool { return t.unindexed && t.External == nil }

func (s *Snapshot) hasUnindexed() bool { return slices.ContainsFunc(s.Tables, (*Table).awaitsMending) }

// applyBulk runs between a bulk write's fsync and its publication. The write stands whatever
// happens here, so after a failure the table's index is rebuilt (S1).
func (x *indexer) applyBulk(draft *Snapshot, id schema.TableID, update *keyindex.Update, resets bool) {
	table := draft.edit(id)
	if !table.Keyed() || table.unindexed && !resets {
		return
	}
	var err error
	if resets {
		table.unindexed = false
		table.shared.rebuildFailure.Store(nil)
		err = x.clearWithSeconds(table.Table)
	}
	if err == nil {
		update.Through = draft.Commit
		err = x.index.Apply(0, update)
	}
	if err != nil {
		x.config.Logger.Error("a bulk write is stored, but the key index could not take it in and will be rebuilt",
			"table", table.Name, "cause", err)
		table.unindexed = true
		x.roundWanted.signal()
	}
}

// applyTiered takes in the updates of a manifest, with those of the second keys that their tables have by now.
func (x *indexer) applyTiered(manifest schema.Commit, updates []*keyindex.Update) error {
	for _, update := range updates {
		if table := x.timeline.Head().Table(update.Table()); table != nil {
			x.followWithSeconds(table.Table, update, false)
		}
	}
	return x.index.Apply(manifest, updates...)
}

// indexLag gathers the commits that a crash left in the manifest but not in the index.
type indexLag struct {
	from    schema.Commit
	started bool
	tables  map[schema.TableID]*tableLag
}

type tableLag struct {
	entries tail.View
	// hasBulk means that the log does not hold all the missing rows.
	hasBulk bool
}

func (l *indexLag) note(marks keyindex.Marks, commit schema.Commit, record []byte) error {
	// If the log starts after the index ends, there is a gap and nothing in it helps.
	if l.started = l.started || commit == l.from; !l.started {
		return nil
	}
	sections, err := decodeRecord(record)
	for _, section := range sections {
		mark, marked := marks.Tables[section.table]
		if !marked || commit <= mark || section.tag != rowsSection && section.tag != filesSection {
			continue
		}
		if l.tables[section.table] == nil {
			l.tables[section.table] = &tableLag{}
		}
		lag := l.tables[section.table]
		lag.entries, lag.hasBulk = lag.entries.Append(commit, section.entries), lag.hasBulk || section.tag == filesSection
	}
	return err
}

// publishLoaded publishes a snapshot that the index was not kept in step with.
func (x *indexer) publishLoaded(draft *Snapshot, lags map[schema.TableID]*tableLag) {
	// An index that is ahead of the log has rows under IDs that other tables will get.
	absentErr := x.clearAbsent(draft)
	for _, table := range draft.Tables {
		absentErr = errors.Join(absentErr, x.clearAstray(table.Table))
		table.unindexed = x.catchUp(table, lags[table.ID])
	}
	x.timeline.publish(draft, true)
	if absentErr != nil {
		draft.base.index.Condemn(absentErr)
	}
}

func (x *indexer) mendLoaded() {
	// One unreadable file or a full disk must not keep the other tables from being served.
	if err := x.mend(); err != nil {
		x.config.Logger.Error("the key index could not be rebuilt and will be tried again", "cause", err)
		x.roundWanted.signal()
	}
}

// catchUp reports whether a table's index must be rebuilt, after trying the cheaper way.
func (x *indexer) catchUp(table *Table, lag *tableLag) (unindexed bool) {
	mark, marked := x.index.Marks().Tables[table.ID]
	switch {
	case !table.Keyed(), marked && mark == table.lake.Through, !marked && len(table.lake.Files) == 0 && table.External == nil:
		return false
	case table.External != nil || lag == nil || lag.hasBulk || lag.entries.Commit() != table.lake.Through:
		return true
	}
	update := x.index.NewUpdate(table.ID)
	defer update.Discard()
	update.Through = table.lake.Through
	if putNewest(update, []tail.View{lag.entries}) != nil {
		return true
	}
	x.followWithSeconds(table.Table, update, false)
	return x.index.Apply(0, update) != nil
}

// mend replaces a damaged index and rebuilds the tables that it lacks. A table with a damaged
// file is no failure of the store's (S7).
func (x *indexer) mend() (failures error) {
	if x.index.Damaged() {
		if err := x.reset(); err != nil {
			return err
		}
	}
	for _, table := range x.timeline.Head().Tables {
		if table.awaitsMending() {
			failures = errors.Join(failures, x.mendTable(table))
		}
	}
	return failures
}

func (x *indexer) mendTable(table *Table) error {
	last, began := table.shared.rebuildFailure.Load(), time.Now()
	if last == nil {
		x.config.Logger.Info("rebuilding the key index from the lake", "table", table.Name)
	} else if began.Before(last.retryAt) {
		return nil
	}
	err := x.contain(func() error { return x.rebuild(table) })
	if err == nil {
		x.markIndexed(table.ID)
		table.shared.rebuildFailure.Store(nil)
		return nil
	}
	failure := newRebuildFailure(table, err, time.Since(began))
	table.shared.rebuildFailure.Store(failure)
	if !errors.Is(err, durable.ErrDamaged) {
		return failure.cause
	}
	if last == nil || last.cause.Error() != failure.cause.Error() {
		x.config.Logger.Error("a table is damaged and takes no writes; the others go on", "cause", failure.cause)
	}
	return nil
}

func (x *indexer) reset() error {
	x.timeline.amend(true, func(draft *Snapshot) {
		for _, table := range draft.Tables {
			draft.edit(table.ID).unindexed = table.Keyed()
		}
	})
	if err := x.index.Reset(); err != nil {
		return err
	}
	// A table that was created meanwhile must not go on reading the old index.
	x.timeline.amend(true, func(*Snapshot) {})
	return nil
}

func (x *indexer) markIndexed(id schema.TableID) {
	x.timeline.amend(true, func(draft *Snapshot) {
		if table := draft.edit(id); table != nil {
			table.unindexed = false
		}
	})
}

// clearAbsent takes the tables and second keys that a snapshot lacks out of the index.
func (x *indexer) clearAbsent(snapshot *Snapshot) (err error) {
	absent := maps.Clone(x.index.Marks().Tables)
	for _, table := range snapshot.Tables {
		if table.Keyed() {
			delete(absent, table.ID)
		}
		for _, index := range table.Indexes {
			delete(absent, index.ID)
		}
	}
	return x.clearMarked(slices.Sorted(maps.Keys(absent))...)
}

// clearAstray takes out the second keys that are not at their table's mark, which could later meet theirs by chance.
func (x *indexer) clearAstray(table *schema.Table) (err error) {
	for _, index := range table.Indexes {
		if marks := x.index.Marks().Tables; marks[index.ID] != marks[table.ID] {
			err = errors.Join(err, x.clearMarked(index.ID))
		}
	}
	return err
}

func (x *indexer) clearWithSeconds(table *schema.Table) error {
	var ids []schema.TableID
	for _, index := range table.Indexes {
		ids = append(ids, index.ID)
	}
	return x.clearMarked(append(ids, table.ID)...)
}

func (x *indexer) clearMarked(ids ...schema.TableID) error {
	for _, id := range ids {
		if _, marked := x.index.Marks().Tables[id]; marked {
			if err := x.index.Clear(id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *indexer) rebuild(table *Table) error {
	sorter := &keySorter{Sorter: *extsort.New(x.config.FS, x.dir.Temp(), x.config.SortBytes)}
	defer sorter.discard()
	if err := sorter.addFiles(context.Background(), x.lake, table.Table, table.lake.Files, nil); err != nil {
		return err
	}
	update := x.index.NewUpdate(table.ID)
	defer update.Discard()
	if err := sorter.writeTo(update); err != nil {
		return err
	}
	return x.replace(table, update)
}

// replace makes update all that the index has of a table.
func (x *indexer) replace(table *Table, update *keyindex.Update) error {
	if err := cmp.Or(x.clearWithSeconds(table.Table), x.index.Clear(table.ID)); err != nil {
		return err
	}
	update.Through = table.lake.Through
	return x.index.Apply(0, update)
}

// warmEvery is how soon a table that has been loaded or looked up starts to fill the row cache.
const warmEvery = 100 * time.Millisecond

// warmStepsBesideSort slows warming to a few percent of a core. A bulk write that is being sorted needs the
// processors, but its upload may take long, and other tables must not stay cold until it ends.
const warmStepsBesideSort = 4

func (x *indexer) warmUntil(ctx context.Context) {
	for wait.For(ctx, warmEvery) == nil {
		for step, more := 0, true; more && ctx.Err() == nil && (step < warmStepsBesideSort || !x.sortMemoryLent.Load()); step++ {
			snapshot := x.timeline.Acquire()
			err := x.contain(func() error {
				more = snapshot.base.index.Warm()
				return nil
			})
			snapshot.Release()
			// Lookups do without.
			if err != nil {
				return
			}
		}
	}
}

// keySorter sorts what is written to a table by key.
type keySorter struct {
	extsort.Sorter
	// lent is set back when the sorter is discarded, if it has the memory for sorting.
	lent  *atomic.Bool
	value []byte
}

// newSorter gives the memory for sorting to one write at a time. Others spill sooner.
func (x *indexer) newSorter() *keySorter {
	sorter, memory := &keySorter{}, x.config.BulkBytes
	if x.sortMemoryLent.CompareAndSwap(false, true) {
		sorter.lent, memory = &x.sortMemoryLent, max(memory, x.config.SortBytes)
	}
	sorter.Sorter = *extsort.New(x.config.FS, x.dir.Temp(), memory)
	return sorter
}

func (k *keySorter) discard() {
	// What it cannot remove goes at the next start.
	_ = k.Close()
	if k.lent != nil {
		k.lent.Store(false)
		k.lent = nil
	}
}

// put adds the index's entry for a row.
func (k *keySorter) put(key []byte, held keyindex.Row) error {
	k.value = held.AppendTo(k.value[:0])
	return k.Add(key, k.value)
}

// addFiles adds the entries for the rows of files. With ended, it adds only the removal of those rows.
func (k *keySorter) addFiles(ctx context.Context, in *lake.Lake, table *schema.Table, files []*lake.File,
	ended *roaring64.Bitmap) error {
	add := func(key []byte, held keyindex.Row) error {
		if ended != nil {
			return cmp.Or(ctx.Err(), k.Add(key, nil))
		}
		return cmp.Or(ctx.Err(), k.put(key, held))
	}
	for _, file := range files {
		if err := in.Scan(table, file, ended, withKeys(table, file.Tombstones != 0, add)); err != nil {
			return err
		}
	}
	return nil
}

// writeTo writes the last entry of each key. An empty one removes the key.
func (k *keySorter) writeTo(update *keyindex.Update) error {
	err := k.EachLast(func(key, value []byte) error {
		if len(value) == 0 {
			return update.Put(key, keyindex.Row{})
		}
		return update.Put(key, keyindex.DecodeRow(value))
	})
	if err != nil {
		return err
	}
	return update.Finish()
}

// keyVisitor receives what a key holds, which is valid during the call.
type keyVisitor func(key []byte, held keyindex.Row) error

// withKeys passes rows on as the index holds them.
func withKeys(table *schema.Table, tombstones bool, visit keyVisitor) lake.Visitor {
	var key, stored []byte
	return func(id schema.RowID, fields []byte) (err error) {
		if key, err = row.AppendKey(key[:0], table, fields); err != nil {
			return err
		}
		stored = row.AppendStored(stored[:0], table.Layout, fields)
		return visit(key, keyindex.Row{ID: id, Tombstone: tombstones, Stored: stored})
	}
}

// eachIndexed visits a table's rows and tombstones in the index.
func (s *Snapshot) eachIndexed(table *Table, visit keyVisitor) error {
	cursor, err := s.base.index.Cursor(table.ID, nil, nil)
	if err != nil {
		return err
	}
	for {
		key, held, err := cursor.Next(false)
		if key != nil && err == nil {
			err = visit(key, held)
		}
		if key == nil || err != nil {
			return errors.Join(err, cursor.Close())
		}
	}
}
