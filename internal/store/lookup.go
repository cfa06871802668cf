package store

import (
	"bytes"
	"errors"
	"iter"

	"tarn/internal/base/memory"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/tail"
)

func entryRow(entry *tail.Entry) keyindex.Row {
	return keyindex.Row{ID: entry.ID, Tombstone: entry.Tombstone, Stored: entry.Row}
}

// newest returns a key's newest entry in generations, or nil.
func newest(generations []tail.View, key []byte) *tail.Entry {
	for i := len(generations) - 1; i >= 0; i-- {
		if entry := generations[i].Get(key); entry != nil {
			return entry
		}
	}
	return nil
}

func (t *Table) newest(key []byte) *tail.Entry {
	if entry := t.active.Get(key); entry != nil {
		return entry
	}
	return newest(t.sealed, key)
}

func (t *Table) checkIndexed() error {
	if !t.unindexed {
		return nil
	}
	if failure := t.shared.rebuildFailure.Load(); failure != nil {
		return unavailable("%v", failure.cause)
	}
	return unavailable("the key index of table %q is being rebuilt; try again shortly", t.Name)
}

// find returns what a key holds, which may be a tombstone.
func (s *Snapshot) find(buffer []byte, t *Table, key []byte) (keyindex.Row, error) {
	if entry := t.newest(key); entry != nil {
		return entryRow(entry), nil
	}
	if err := t.checkIndexed(); err != nil {
		return keyindex.Row{}, err
	}
	return s.base.index.Get(buffer, t.ID, key)
}

// Get returns the fields of a key's row, or nil. They may lie in buffer, and must not be changed.
func (s *Snapshot) Get(buffer []byte, t *Table, key []byte) ([]byte, error) {
	found, err := s.find(buffer, t, key)
	if err != nil || found.ID == 0 || found.Tombstone {
		return nil, err
	}
	return row.Fields(t.Table, found.Stored), nil
}

// RowID returns the ID of a key's row, or 0.
func (s *Snapshot) RowID(t *Table, key []byte) (schema.RowID, error) {
	found, err := s.find(nil, t, key)
	if err != nil || found.Tombstone {
		return 0, err
	}
	return found.ID, nil
}

// PrefetchKeys is the most keys that Prefetch takes.
const PrefetchKeys = keyindex.PrefetchKeys

// Prefetch makes it quicker to Get these keys next.
func (s *Snapshot) Prefetch(t *Table, keys [][]byte) { s.base.index.Prefetch(t.ID, keys) }

// prefetchAhead is for a loop that reads count keys, and is about to read one of them.
func (s *Snapshot) prefetchAhead(t *Table, next, count int, keyAt func(int) []byte) {
	if next%PrefetchKeys != 0 || count-next < 2 {
		return
	}
	keys := make([][]byte, 0, PrefetchKeys)
	for i := next; i < min(count, next+PrefetchKeys); i++ {
		keys = append(keys, keyAt(i))
	}
	s.Prefetch(t, keys)
}

// RowCache can use more memory than its part of Config.IndexBytes.
func (s *Store) RowCache() memory.Borrower { return s.index }

// RowCacheCounts returns how many reads of the index were answered from its row cache, and how many not.
func (s *Store) RowCacheCounts() (hits, misses int64) { return s.index.CacheCounts() }

// rangeOf visits the rows with keys from lower up to but not including upper, until visit returns
// false. The slices are valid during the visit.
func (s *Snapshot) rangeOf(t *Table, lower, upper []byte, descending bool, visit func(key, fields []byte) bool) (err error) {
	if err := t.checkIndexed(); err != nil {
		return err
	}
	cursor, err := s.base.index.Cursor(t.ID, lower, upper)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cursor.Close()) }()

	// Sources go from the oldest to the newest, and the newest that has a key decides it.
	sources := []*rangeSource{{next: func() ([]byte, keyindex.Row, error) { return cursor.Next(descending) }}}
	for _, generation := range t.generations() {
		if generation.Len() == 0 {
			continue
		}
		next, stop := iter.Pull(generation.Range(lower, upper, descending))
		defer stop()
		sources = append(sources, &rangeSource{next: func() ([]byte, keyindex.Row, error) {
			if entry, ok := next(); ok {
				return entry.Key, entryRow(entry), nil
			}
			return nil, keyindex.Row{}, nil
		}})
	}
	var visited []byte
	for {
		var first *rangeSource
		for _, source := range sources {
			if visited == nil || bytes.Equal(source.key, visited) {
				if source.key, source.row, err = source.next(); err != nil {
					return err
				}
			}
			if source.key != nil && (first == nil || source.notAfter(first, descending)) {
				first = source
			}
		}
		if first == nil || first.row.ID != 0 && !first.row.Tombstone && !visit(first.key, row.Fields(t.Table, first.row.Stored)) {
			return nil
		}
		visited = append(visited[:0], first.key...)
	}
}

type rangeSource struct {
	next func() ([]byte, keyindex.Row, error)
	key  []byte
	row  keyindex.Row
}

func (r *rangeSource) notAfter(other *rangeSource, descending bool) bool {
	order := bytes.Compare(r.key, other.key)
	return order == 0 || order > 0 == descending
}
