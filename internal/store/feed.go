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

// feeds shares one bound between the feeds that are running.
type feeds struct {
	bytes   int
	running atomic.Int64
}

// feed holds the recent deltas of one table, oldest first, while anyone watches it.
type feed struct {
	watched atomic.Int64

	mu      sync.Mutex
	running bool
	deltas  []*Delta
	bytes   int
}

// Watch keeps the table's changes from now on, for Deltas.
func (t *Table) Watch() { t.shared.feed.watched.Store(int64(version.Now())) }

func (f *feed) isWatched() bool {
	at := version.Instant(f.watched.Load())
	return at != 0 && time.Duration(version.Now()-at) < WatchFor
}

func (f *feed) add(all *feeds, follows, made *version.Version, entries []tail.Entry) {
	if !f.isWatched() {
		return
	}
	delta := &Delta{follows: follows, Commit: made.Commit, Size: len(entries), entries: entries}
	for i := range entries {
		delta.bytes += rowChangeOverhead + 2*len(entries[i].Row)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.running {
		f.running = true
		all.running.Add(1)
	}
	f.deltas, f.bytes = append(f.deltas, delta), f.bytes+delta.bytes
	f.trim(all)
}

// trim needs f.mu. It leaves the array alone, since readers may hold a part of it.
func (f *feed) trim(all *feeds) {
	share := all.bytes / int(max(1, all.running.Load()))
	if f.bytes <= share {
		return
	}
	dropped := 0
	for ; f.bytes > share-share/8 && dropped < len(f.deltas); dropped++ {
		f.bytes -= f.deltas[dropped].bytes
	}
	f.deltas = slices.Clone(f.deltas[dropped:])
}

// grow accounts for old rows that proved larger than add has guessed.
func (f *feed) grow(all *feeds, delta *Delta, bytes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.deltas) > 0 && f.deltas[0].Commit <= delta.Commit && bytes > delta.bytes {
		f.bytes, delta.bytes = f.bytes+bytes-delta.bytes, bytes
		f.trim(all)
	}
}

func (f *feed) stop(all *feeds) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running {
		all.running.Add(-1)
	}
	f.running, f.deltas, f.bytes = false, nil, 0
}

// between returns the deltas of the commits after one and through another.
func (f *feed) between(after, through schema.Commit) []*Delta {
	f.mu.Lock()
	deltas := f.deltas
	f.mu.Unlock()
	past := func(commit schema.Commit) int {
		return sort.Search(len(deltas), func(i int) bool { return deltas[i].Commit > commit })
	}
	return deltas[past(after):past(max(after, through))]
}

// Deltas returns the commits that lead from an earlier version of a table to this one, and keeps
// the table watched. It reports false if the chain has a gap: a bulk write, an ALTER TABLE, or
// commits that were not kept.
func (t *Table) Deltas(from *version.Version) ([]*Delta, bool) {
	t.Watch()
	deltas, reached := t.shared.feed.between(from.Commit, t.Version.Commit), from.Commit
	for _, delta := range deltas {
		if delta.follows.Commit != reached {
			return nil, false
		}
		reached = delta.Commit
	}
	return deltas, reached == t.Version.Commit
}

// settleFeed reads the old rows that the index is about to lose.
func (s *Snapshot) settleFeed(t *Table) {
	f, all := &t.shared.feed, &s.base.store.feeds
	if !f.isWatched() {
		f.stop(all)
		return
	}
	for _, delta := range f.between(t.lake.Through, t.Version.Commit) {
		s.Changes(t, delta)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trim(all)
}
