package store

import (
	"bytes"
	"errors"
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
	// reading is held while old rows are found. It is taken before mu.
	reading sync.Mutex
	// excess is by how much the old rows that were read since the last round exceed the new ones. reading guards it.
	excess int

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
	f.reading.Lock()
	f.excess = 0
	f.reading.Unlock()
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

	// read is set once entries has given way to changes.
	read    atomic.Bool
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
	if !set.read.Load() {
		s.read(t, set)
	}
	return set.changes, set.changes != nil
}

func (s *Snapshot) read(t *Table, set *ChangeSet) {
	f := &t.shared.feed
	f.reading.Lock()
	defer f.reading.Unlock()
	var err error
	excess := f.excess
	switch {
	case set.read.Load():
	case set.Commit <= t.lake.Through:
		f.settle(set, nil)
	case t.Keyed():
		var changes []RowChange
		changes, err = s.readByKey(t, set)
		f.settle(set, changes)
	case set.deletesByID():
		err = s.readDeletions(t, set)
	default:
		f.settle(set, set.newRows(t))
	}
	if errors.Is(err, errOldRowsTooLarge) {
		f.excess = excess // None of them was kept.
	} else if err != nil {
		s.base.timeline.config.Logger.Warn("changed rows could not be read, so queries over them run again",
			"table", t.Name, "cause", err)
	}
}

var errOldRowsTooLarge = errors.New("the old rows are too large to keep")

// admitOld counts an old row before it is kept. A short key can delete a wide row, so a set's own size
// says nothing of this, and a reader holds its sets even if the feed drops them. It needs f.reading.
func (s *Snapshot) admitOld(f *feed, old, replacement []byte) error {
	if f.excess += len(old) - len(replacement); f.excess > s.base.timeline.config.FeedBytes {
		return errOldRowsTooLarge
	}
	return nil
}

// settle gives a set its changes, or nil, for good. It needs f.reading.
func (f *feed) settle(set *ChangeSet, changes []RowChange) {
	set.changes, set.entries = changes, nil
	set.read.Store(true)
	size := 0
	for _, change := range changes {
		size += rowChangeOverhead + len(change.Old) + len(change.New)
	}
	f.grow(set, size)
}

// newRows returns the changes of a set that has not been read, without their old rows.
func (set *ChangeSet) newRows(t *Table) []RowChange {
	changes := make([]RowChange, len(set.entries))
	for i := range set.entries {
		if entry := &set.entries[i]; entry.Row != nil && !entry.Tombstone {
			changes[i].New = row.Fields(t.Table, entry.Row)
		}
	}
	return changes
}

func (s *Snapshot) readByKey(t *Table, set *ChangeSet) ([]RowChange, error) {
	changes := set.newRows(t)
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
		s.prefetchAhead(t, i, len(set.entries), func(i int) []byte { return set.entries[i].Key })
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
			if err := s.admitOld(&t.shared.feed, fields, changes[i].New); err != nil {
				return nil, err
			}
			if cap(kept)-len(kept) < len(fields) {
				kept = make([]byte, 0, max(len(fields), min(len(fields)*(len(changes)-i), 64<<10)))
			}
			kept = append(kept, fields...)
			changes[i].Old = kept[len(kept)-len(fields):]
		}
	}
	return changes, nil
}

// deletedIDs yields the place of each entry of a set that ends a row, and the row's ID.
func (set *ChangeSet) deletedIDs(yield func(int, schema.RowID) bool) {
	for i := range set.entries {
		if id, _ := set.entries[i].Replaced(); id != 0 && !yield(i, id) {
			return
		}
	}
}

func (set *ChangeSet) deletesByID() bool {
	for range set.deletedIDs {
		return true
	}
	return false
}

// readDeletions settles a set of a table without a key, and with it the later ones that delete. Whoever
// reads one goes on to the others, and a pass over the tail and the lake costs about the same for all as for one.
func (s *Snapshot) readDeletions(t *Table, first *ChangeSet) error {
	f, sets := &t.shared.feed, []*ChangeSet{first}
	for _, later := range f.between(first.Commit, t.Version.Commit) {
		if later.deletesByID() {
			sets = append(sets, later)
		}
	}
	changes, places, wanted := make([][]RowChange, len(sets)), map[schema.RowID]*RowChange{}, roaring64.New()
	for i, set := range sets {
		changes[i] = set.newRows(t)
		for place, id := range set.deletedIDs {
			places[id] = &changes[i][place]
			wanted.Add(uint64(id))
		}
	}
	for _, generation := range t.generations() {
		for _, entry := range generation.After(0) {
			if entry.ID != 0 && wanted.CheckedRemove(uint64(entry.ID)) {
				places[entry.ID].Old = bytes.Clone(row.Fields(t.Table, entry.Row))
			}
		}
	}
	if lost := unaffordable(sets, wanted); lost > 0 {
		// This reader cannot go on, so the rest wait for one that can.
		for _, set := range sets[:lost] {
			f.settle(set, nil)
		}
		return nil
	}
	var err error
	for i := 0; i < len(t.lake.Files) && err == nil; i++ {
		err = s.base.timeline.lake.Scan(t.Table, t.lake.Files[i], wanted, func(id schema.RowID, fields []byte) error {
			places[id].Old = bytes.Clone(fields)
			return s.admitOld(f, fields, nil)
		})
	}
	for i, set := range sets {
		if err != nil {
			changes[i] = nil
		}
		f.settle(set, changes[i])
	}
	return err
}

// Reading more of the lake than these stretches of IDs, about a row group, costs more than running queries again.
const (
	idsPerStretch = 16 << 10
	maxStretches  = 9
)

// unaffordable returns how many of the first sets to do without, given the IDs that only the lake has.
// It keeps the latest, since an earlier one is of no use without them.
func unaffordable(sets []*ChangeSet, inLake *roaring64.Bitmap) int {
	stretches := map[schema.RowID]bool{}
	for i, set := range slices.Backward(sets) {
		for _, id := range set.deletedIDs {
			if inLake.Contains(uint64(id)) {
				stretches[id/idsPerStretch] = true
			}
		}
		if len(stretches) > maxStretches {
			return i + 1
		}
	}
	return 0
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
