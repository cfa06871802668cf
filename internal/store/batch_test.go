package store

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestBatchCountsTheKeysOfItsBody(t *testing.T) {
	for _, versioned := range []bool{false, true} {
		for _, mode := range []Mode{Upsert, Merge, Replace} {
			for _, keys := range []int64{4, 60} {
				s, m := open(t, vfs.NewMem()), model{}
				// Before the body, 0 and 9 are deleted, 1 and 8 have rows, and 2 and 3 are new.
				m.do(t, s, create("t", true, versioned), write(0, span("t", Upsert, 0, 2, 5)),
					write(0, span("t", Upsert, 8, 10, 5)), write(0, span("t", Upsert, 0, 1, 6).deleting()),
					write(0, span("t", Upsert, 9, 10, 6).deleting()))
				version := int64(7)
				if mode == Replace {
					version = 1
				}
				puts, deletes := span("t", mode, 0, keys, version).edits, span("t", mode, 0, 3, version).deleting().edits
				for _, edits := range [][]edit{slices.Concat(puts, deletes), slices.Concat(deletes, puts), puts} {
					var batch *Batch
					check(t, commit(s, nil, func(tx *Tx) error {
						err := tableWrite{table: "t", mode: mode, edits: edits}.addTo(tx)
						batch = tx.batches[0]
						return err
					}))
					if got := batch.Keys(); got != keys {
						t.Errorf("versioned %v, mode %d: %d changes to %d keys count as %d", versioned, mode, len(edits), keys, got)
					}
				}
				check(t, s.Close())
			}
		}
	}
}
