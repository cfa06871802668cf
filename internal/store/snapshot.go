package store

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/lake"
	"tarn/tail"
)

// Snapshot is the whole database at one commit (S4).
type Snapshot struct {
	Commit  schema.Commit
	Catalog *schema.Catalog
	// Tables is ordered by ID. Besides those of the catalog, it has the states of materialized views.
	Tables []*Table
	// TailRows and TailBytes measure what waits to be tiered, and is not parked.
	TailRows, TailBytes int
	// Position is the end of a cluster's log, on its leader and in a store that has just been opened.
	Position tail.Position

	// positions has those of the sources, by ID. It is replaced and never changed.
	positions  map[string]*schema.Position
	erasures   lake.Erasures
	base       *base
	superseded chan struct{}
}

// Table is one table in a snapshot.
type Table struct {
	*schema.Table
	Version *version.Version

	// sealed holds the generations that a tiering round has taken, oldest first.
	sealed []tail.View
	parked parking
	active tail.View
	lake   *lake.Table
	// unindexed is set while the index lacks rows of the lake.
	unindexed bool
	// Progress is set for a materialized view, once that has any.
	Progress *schema.Progress
	shared   *tableState
}

// tableState is what all snapshots of a table share.
type tableState struct {
	turn    *semaphore.Weighted
	lastRow atomic.Uint64
	feed    feed
	// rebuildFailure is nil unless the last rebuild of its index failed.
	rebuildFailure atomic.Pointer[rebuildFailure]
	// buildFailure is nil unless the last try to build one of its second keys failed.
	buildFailure atomic.Pointer[error]
	// damaged has the names of files as its keys.
	damaged sync.Map
	marks   marks
}

func newTableState() *tableState { return &tableState{turn: newTurn()} }

func (t *tableState) nextRow() schema.RowID { return schema.RowID(t.lastRow.Add(1)) }

// nextRows returns the first of some consecutive IDs.
func (t *tableState) nextRows(count int) schema.RowID {
	return schema.RowID(t.lastRow.Add(uint64(count)) - uint64(count) + 1)
}

// noteRow keeps an ID that was logged from being given out again.
func (t *tableState) noteRow(id schema.RowID) {
	for last := t.lastRow.Load(); last < uint64(id) && !t.lastRow.CompareAndSwap(last, uint64(id)); {
		last = t.lastRow.Load()
	}
}

// LastRow is the highest row ID given out so far.
func (t *Table) LastRow() schema.RowID { return schema.RowID(t.shared.lastRow.Load()) }

// Bytes is the size of the table's Parquet files.
func (t *Table) Bytes() (total int64) {
	for _, file := range t.lake.Files {
		total += file.Bytes
	}
	if t.lake.Attached != nil {
		for _, file := range t.lake.Attached.Files {
			total += file.Bytes
		}
	}
	return total
}

func (t *Table) generations() []tail.View { return append(slices.Clip(t.sealed), t.active) }

// sealedThrough counts the sealed generations that end by commit.
func (t *Table) sealedThrough(commit schema.Commit) int {
	if later := slices.IndexFunc(t.sealed, func(generation tail.View) bool { return generation.Commit() > commit }); later >= 0 {
		return later
	}
	return len(t.sealed)
}

// Table returns the table with this ID, or nil.
func (s *Snapshot) Table(id schema.TableID) *Table {
	if position, ok := s.position(id); ok {
		return s.Tables[position]
	}
	return nil
}

func (s *Snapshot) position(id schema.TableID) (int, bool) {
	return slices.BinarySearchFunc(s.Tables, id, func(t *Table, id schema.TableID) int { return cmp.Compare(t.ID, id) })
}

// Find returns the table with this name in any case, or nil.
func (s *Snapshot) Find(name []byte) *Table {
	if definition := s.Catalog.Find(name); definition != nil {
		return s.Table(definition.ID)
	}
	return nil
}

// Superseded is closed when there is a newer snapshot.
func (s *Snapshot) Superseded() <-chan struct{} { return s.superseded }

// Retain adds a use to a snapshot that is pinned, which needs its own Release.
func (s *Snapshot) Retain() { s.base.count.Add(1) }

// Release ends the use of a snapshot that Acquire returned.
func (s *Snapshot) Release() { s.base.unpin() }

// draft returns a successor that its maker may change until it is published.
func (s *Snapshot) draft() *Snapshot {
	return &Snapshot{
		Commit: s.Commit, Catalog: s.Catalog, Tables: slices.Clone(s.Tables), Position: s.Position,
		positions: s.positions, erasures: s.erasures, base: s.base, superseded: make(chan struct{}),
	}
}

// edit returns a draft's own copy of a table, or nil if it has no such table.
func (s *Snapshot) edit(id schema.TableID) *Table {
	position, ok := s.position(id)
	if !ok {
		return nil
	}
	table := *s.Tables[position]
	s.Tables[position] = &table
	return &table
}
