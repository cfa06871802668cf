package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/tail"
)

// rebuildFailure is why a table's index could not be rebuilt.
type rebuildFailure struct {
	cause error
	// retryAt is when background work may try again.
	retryAt time.Time
}

// damagePause keeps the attempts to read a damaged table, which hold up tiering, to a twentieth of the time.
const damagePause = 20

func newRebuildFailure(table *Table, cause error, took time.Duration) *rebuildFailure {
	cause = fmt.Errorf("rebuild the key index of table %q: %w", table.Name, cause)
	if !errors.Is(cause, durable.ErrDamaged) {
		return &rebuildFailure{cause: cause}
	}
	cause = fmt.Errorf("%w, or put back only that file and run CHECKPOINT, or drop the table, "+
		"or load it with mode=replace", cause)
	return &rebuildFailure{cause, time.Now().Add(damagePause * took)}
}

// IndexFailed reports whether the table lacks its index, and the last try to rebuild that has failed.
// Its tail cannot be tiered for as long as the cause lasts.
func (t *Table) IndexFailed() bool { return t.unindexed && t.shared.rebuildFailure.Load() != nil }

var errReadable = errors.New("the file can be read")

// findDamage reports whether a file is damaged, and has background work leave it alone if so.
func (t *Table) findDamage(in *lake.Lake, file *lake.File) bool {
	// A scan checks the whole file before its first row.
	err := in.Scan(t.Table, file, nil, func(schema.RowID, []byte) error { return errReadable })
	if !errors.Is(err, durable.ErrDamaged) {
		return false
	}
	t.shared.damaged.Store(file.Name, nil)
	return true
}

// soundFiles is the table's lake without the files that findDamage has found.
func (t *Table) soundFiles() *lake.Table {
	return &lake.Table{Files: slices.DeleteFunc(slices.Clone(t.lake.Files), func(file *lake.File) bool {
		_, damaged := t.shared.damaged.Load(file.Name)
		return damaged
	})}
}

// noteDamage finds out which of files made a read fail with err.
func (t *Table) noteDamage(in *lake.Lake, files []*lake.File, err error) {
	if errors.Is(err, durable.ErrDamaged) {
		for _, file := range files {
			t.findDamage(in, file)
		}
	}
}

// A keyed table's tail cannot be tiered without its index, which says what rows the entries replace.
// While the index cannot be rebuilt, the entries are parked: they stay in memory, and are stored as
// they are in files that the manifest names. So the log can be trimmed for the other tables (S7).

// parking says which part of a table's tail is parked.
type parking struct {
	// generations counts the sealed ones, from the oldest, that files hold.
	generations int
	files       []*lake.File
}

const (
	// parkedLayout, which no table reaches, tells a file of parked entries from one of rows.
	parkedLayout = math.MaxUint32
	// parkedStamp makes it a file of tombstones to the lake, which never publishes those.
	parkedStamp = 1
)

// parkedColumns describes the rows of such a file. No manifest has it, so the files keep the names that their IDs give.
func parkedColumns(table *Table) *schema.Table {
	return &schema.Table{ID: table.ID, Name: table.Name, Layout: parkedLayout, LastColumn: 2, Columns: []schema.Column{
		{ID: 1, Name: "commit", Type: schema.Type{Kind: schema.BigInt}},
		{ID: 2, Name: "entry", Type: schema.Type{Kind: schema.Blob}},
	}}
}

// canUnpark reports whether a table has its index again, so that a round can tier what is parked.
func (t *Table) canUnpark() bool { return t.parked.files != nil && !t.unindexed }

// park returns what a manifest is to have of a table whose sealed generations cannot be tiered.
func (t *Table) park(writer *lake.Writer) (*lake.Table, error) {
	files := t.parked.files
	if t.parked.generations < len(t.sealed) {
		var id schema.RowID
		var encoded, fields []byte
		for _, generation := range t.sealed {
			for _, entry := range generation.After(0) {
				id, encoded = id+1, appendKeyedEntry(encoded[:0], entry)
				fields = row.AppendBytes(row.AppendInt(fields[:0], int64(entry.Commit)), encoded)
				if err := writer.Add(id, fields); err != nil {
					return nil, err
				}
			}
		}
		var err error
		if files, err = writer.Finish(); err != nil {
			return nil, err
		}
	}
	return &lake.Table{Through: t.lake.Through, Files: slices.Concat(t.lake.Files, files)}, nil
}

// splitParked takes the files of parked entries, which come last, off what a manifest has of a table.
func splitParked(stored *lake.Table) (rows *lake.Table, parked []*lake.File) {
	first := slices.IndexFunc(stored.Files, func(file *lake.File) bool { return file.Layout == parkedLayout })
	if first < 0 {
		return stored, nil
	}
	return &lake.Table{Through: stored.Through, Files: stored.Files[:first:first]}, stored.Files[first:]
}

// rollBackToParked is for a follower that has adopted a manifest with entries tiered, and now finds them
// parked: the leader's index failed to take that manifest in, or a new leader never knew of it. The entries
// go back into the tail, and the index, which is ahead of the lake, is rebuilt (S5). It needs Tiering.mu.
func (f *Follower) rollBackToParked(part lake.Part) error {
	head := f.timeline.Acquire()
	defer head.Release()
	table := head.Table(part.Definition.ID)
	rows, files := splitParked(part.Rows)
	if table == nil || files == nil || rows.Through >= table.lake.Through {
		return nil
	}
	loaded := &Table{Table: table.Table}
	if err := f.timeline.loadParked(loaded, files); err != nil {
		return err
	}
	head.keepOldRows(table)
	f.timeline.amend(true, func(draft *Snapshot) {
		if table := draft.edit(table.ID); table != nil {
			later := table.sealed[table.sealedThrough(loaded.sealed[0].Commit()):]
			table.lake, table.unindexed = rows, true
			table.sealed, table.parked = slices.Concat(loaded.sealed, later), loaded.parked
		}
	})
	return nil
}

// loadParked reads parked entries into the tail of a table that is being loaded.
func (l *timeline) loadParked(table *Table, files []*lake.File) error {
	var generation tail.View
	for _, file := range files {
		err := l.lake.Scan(parkedColumns(table), file, nil, func(_ schema.RowID, fields []byte) error {
			entries, err := decodeEntries(bytes.Clone(row.At(fields, 1)))
			generation = generation.Append(schema.Commit(row.Int(row.At(fields, 0))), entries)
			return err
		})
		if err != nil {
			return fmt.Errorf("read the parked writes of table %q: %w", table.Name, err)
		}
	}
	if len(files) > 0 {
		table.sealed, table.parked = []tail.View{generation}, parking{1, files}
	}
	return nil
}
