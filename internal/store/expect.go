package store

import (
	"bytes"
	"errors"

	"tarn/internal/base/schema"
)

// ErrOvertaken means that a row was written between a Tx's reading it and its commit. Nothing was done.
var ErrOvertaken = errors.New("the row has changed since it was read")

// expectation is a row that a write depends on.
type expectation struct {
	table *schema.Table
	key   []byte
	read  schema.Commit
}

// Expect makes the commit fail with ErrOvertaken unless a key is as it was at an earlier commit. So a
// write that depends on one row can share its table's turn, and an fsync, with others (S3).
func (tx *Tx) Expect(table *schema.Table, key []byte, read schema.Commit) {
	tx.proposal.expected = &expectation{table, key, read}
}

// holds judges by the tail alone, so a tiering round since the reading counts as a change.
func (e *expectation) holds(head *Snapshot, earlier []*proposal) bool {
	table := head.Table(e.table.ID)
	if table == nil || table.Table != e.table || table.lake.Through > e.read {
		return false
	}
	if entry := table.newest(e.key); entry != nil && entry.Commit > e.read {
		return false
	}
	for _, p := range earlier {
		for _, section := range p.sections {
			for i := 0; section.table == e.table.ID && i < len(section.entries); i++ {
				if bytes.Equal(section.entries[i].Key, e.key) {
					return false
				}
			}
		}
	}
	return true
}
