package store

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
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

	mu      sync.Mutex
	running bool
	sets    []*ChangeSet
	bytes   int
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
	if !f.running {
		f.running = true
		all.running.Add(1)
	}
	f.sets, f.bytes = append(f.sets, set), f.bytes+set.bytes
	f.trim(all)
}

// trim needs f.mu. It leaves the array alone, since readers may hold a part of it.
func (f *feed) trim(all *feedBudget) {
	share := all.bytes / int(max(1, all.running.Load()))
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
func (f *feed) grow(all *feedBudget, set *ChangeSet, bytes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sets) > 0 && f.sets[0].Commit <= set.Commit && bytes > set.bytes {
		f.bytes, set.bytes = f.bytes+bytes-set.bytes, bytes
		f.trim(all)
	}
}

func (f *feed) stop(all *feedBudget) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running {
		all.running.Add(-1)
	}
	f.running, f.sets, f.bytes = false, nil, 0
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
func (f *feed) keepOldRows(s *Snapshot, t *Table) {
	all := &s.base.timeline.feeds
	if !f.isWatched() {
		f.stop(all)
		return
	}
	for _, set := range f.between(t.lake.Through, t.Version.Commit) {
		s.Changes(t, set)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trim(all)
}
