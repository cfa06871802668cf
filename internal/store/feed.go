package store

import (
	"bytes"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/keyindex"
	"tarn/tail"
)

// WatchFor is how long a table's changes are kept after they were last asked for.
const WatchFor = 5 * time.Minute

// feedBudget shares one bound between the feeds that are running.
type feedBudget struct {
	bytes   int
	running atomic.Int64
}

// feed holds the recent change sets of one table, oldest first, while anyone watches it.
type feed struct {
	watched atomic.Int64

	mu sync.Mutex
	// budget is nil unless the feed is running.
	budget *feedBudget
	sets   []*ChangeSet
	bytes  int
}

// Watch keeps the table's changes from now on, for ChangeSets.
func (t *Table) Watch() { t.shared.feed.watched.Store(int64(version.Now())) }

func (f *feed) isWatched() bool {
	at := version.Instant(f.watched.Load())
	return at != 0 && time.Duration(version.Now()-at) < WatchFor
}

func (f *feed) add(all *feedBudget, follows, made *version.Version, entries []tail.Entry) {
	if !f.isWatched() {
		return
	}
	set := &ChangeSet{follows: follows, Commit: made.Commit, Size: len(entries), entries: entries}
	for i := range entries {
		set.bytes += rowChangeOverhead + 2*len(entries[i].Row)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.budget == nil {
		f.budget = all
		all.running.Add(1)
	}
	f.sets, f.bytes = append(f.sets, set), f.bytes+set.bytes
	f.trim()
}

// trim needs f.mu. It leaves the array alone, since readers may hold a part of it.
func (f *feed) trim() {
	if f.budget == nil {
		return
	}
	share := f.budget.bytes / int(f.budget.running.Load())
	if f.bytes <= share {
		return
	}
	dropped := 0
	for ; f.bytes > share-share/8 && dropped < len(f.sets); dropped++ {
		f.bytes -= f.sets[dropped].bytes
	}
	f.sets = slices.Clone(f.sets[dropped:])
}

// grow accounts for old rows that proved larger than add has guessed.
func (f *feed) grow(set *ChangeSet, bytes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sets) > 0 && f.sets[0].Commit <= set.Commit && bytes > set.bytes {
		f.bytes, set.bytes = f.bytes+bytes-set.bytes, bytes
		f.trim()
	}
}

func (f *feed) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.budget != nil {
		f.budget.running.Add(-1)
	}
	f.budget, f.sets, f.bytes = nil, nil, 0
}

// between returns the change sets of the commits after one and through another.
func (f *feed) between(after, through schema.Commit) []*ChangeSet {
	f.mu.Lock()
	sets := f.sets
	f.mu.Unlock()
	past := func(commit schema.Commit) int {
		return sort.Search(len(sets), func(i int) bool { return sets[i].Commit > commit })
	}
	return sets[past(after):past(max(after, through))]
}

// ChangeSets returns the commits that lead from an earlier version of a table to this one, and keeps
// the table watched. It reports false if the chain has a gap: a bulk write, an ALTER TABLE, or
// commits that were not kept.
func (t *Table) ChangeSets(from *version.Version) ([]*ChangeSet, bool) {
	t.Watch()
	sets, reached := t.shared.feed.between(from.Commit, t.Version.Commit), from.Commit
	for _, set := range sets {
		if set.follows.Commit != reached {
			return nil, false
		}
		reached = set.Commit
	}
	return sets, reached == t.Version.Commit
}

// keepOldRows reads the old rows that the index is about to lose.
func (s *Snapshot) keepOldRows(t *Table) {
	f := &t.shared.feed
	if !f.isWatched() {
		f.stop()
		return
	}
	for _, set := range f.between(t.lake.Through, t.Version.Commit) {
		s.Changes(t, set)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trim()
}

// RowChange is the fields of a row before and after a change. Either is nil if there was no row.
type RowChange struct{ Old, New []byte }

// rowChangeOverhead covers a RowChange, with its entry at first and its place in indexes later.
const rowChangeOverhead = 256

// ChangeSet is what one commit did to one table.
type ChangeSet struct {
	Commit schema.Commit
	// Size counts the changes.
	Size int

	follows *version.Version
	// bytes is guarded by the feed.
	bytes int

	read    sync.Once
	entries []tail.Entry
	// changes stays nil if the old rows could not be had.
	changes []RowChange
	// byValue maps a column's position to a map from its values to changes.
	byValue sync.Map
	indexes atomic.Int64
}

// maxIndexes is how many of those a change set has room for.
const maxIndexes = 3

// Changes returns a change set's changes in order, or false if its old rows cannot be had. The set must
// come from t.ChangeSets. Its first reader finds the old rows, so that no writer has to.
func (s *Snapshot) Changes(t *Table, set *ChangeSet) ([]RowChange, bool) {
	set.read.Do(func() {
		var err error
		if set.Commit > t.lake.Through {
			set.changes, err = s.readChanges(t, set)
		}
		set.entries = nil
		if err != nil {
			s.base.timeline.config.Logger.Warn("changed rows could not be read, so queries over them run again",
				"table", t.Name, "cause", err)
		}
		size := 0
		for _, change := range set.changes {
			size += rowChangeOverhead + len(change.Old) + len(change.New)
		}
		t.shared.feed.grow(set, size)
	})
	return set.changes, set.changes != nil
}

func (s *Snapshot) readChanges(t *Table, set *ChangeSet) ([]RowChange, error) {
	changes := make([]RowChange, len(set.entries))
	for i := range set.entries {
		if entry := &set.entries[i]; entry.Row != nil && !entry.Tombstone {
			changes[i].New = row.Fields(t.Table, entry.Row)
		}
	}
	if !t.Keyed() {
		return s.readDeletedByID(t, set, changes)
	}
	earlier := t.sealed
	for len(earlier) > 0 && earlier[len(earlier)-1].Commit() >= set.Commit {
		earlier = earlier[:len(earlier)-1]
	}
	if err := t.checkIndexed(); err != nil {
		return nil, err
	}
	var buffer [256]byte
	var kept []byte
	for i := range set.entries {
		entry := &set.entries[i]
		previous := entry.Previous()
		if previous == nil {
			previous = newest(earlier, entry.Key)
		}
		var old keyindex.Row
		var err error
		if previous != nil {
			old = entryRow(previous)
		} else if old, err = s.base.index.Get(buffer[:0], t.ID, entry.Key); err != nil {
			return nil, err
		}
		entry.SetReplaced(old.ID)
		if old.ID != 0 && !old.Tombstone {
			fields := row.Fields(t.Table, old.Stored)
			if cap(kept)-len(kept) < len(fields) {
				kept = make([]byte, 0, max(len(fields), min(len(fields)*(len(changes)-i), 64<<10)))
			}
			kept = append(kept, fields...)
			changes[i].Old = kept[len(kept)-len(fields):]
		}
	}
	return changes, nil
}

// maxScannedIDs is about a row group. Reading more of the lake costs more than running queries again.
const maxScannedIDs = 128 << 10

func (s *Snapshot) readDeletedByID(t *Table, set *ChangeSet, changes []RowChange) ([]RowChange, error) {
	places, wanted := map[schema.RowID]int{}, roaring64.New()
	for i := range set.entries {
		if id, _ := set.entries[i].Replaced(); id != 0 {
			places[id] = i
			wanted.Add(uint64(id))
		}
	}
	if len(places) == 0 {
		return changes, nil
	}
	found := func(id schema.RowID, fields []byte) error {
		changes[places[id]].Old = bytes.Clone(fields)
		return nil
	}
	for _, generation := range t.generations() {
		for _, entry := range generation.After(0) {
			if entry.ID != 0 && wanted.CheckedRemove(uint64(entry.ID)) {
				changes[places[entry.ID]].Old = bytes.Clone(row.Fields(t.Table, entry.Row))
			}
		}
	}
	if !wanted.IsEmpty() && wanted.Maximum()-wanted.Minimum() > maxScannedIDs {
		return nil, nil
	}
	for _, file := range t.lake.Files {
		if err := s.base.timeline.lake.Scan(t.Table, file, wanted, found); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// Having returns at least the changes, which Snapshot.Changes has read, whose old or new row has this value
// in a column. It lets each of many queries that filter on one column skip the others' rows.
func (set *ChangeSet) Having(column int, value []byte) []RowChange {
	index, built := set.byValue.Load(column)
	if !built && set.indexes.Add(1) > maxIndexes {
		return set.changes
	} else if !built {
		index, _ = set.byValue.LoadOrStore(column, set.indexBy(column))
	}
	return index.(map[string][]RowChange)[string(value)]
}

func (set *ChangeSet) indexBy(column int) map[string][]RowChange {
	index := map[string][]RowChange{}
	for _, change := range set.changes {
		var old, current []byte
		if change.Old != nil {
			old = row.At(change.Old, column)
		}
		if change.New != nil {
			current = row.At(change.New, column)
		}
		if old != nil {
			index[string(old)] = append(index[string(old)], change)
		}
		if current != nil && (old == nil || !bytes.Equal(old, current)) {
			index[string(current)] = append(index[string(current)], change)
		}
	}
	return index
}
