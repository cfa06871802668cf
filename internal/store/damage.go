package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/lake"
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
