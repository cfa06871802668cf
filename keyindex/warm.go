package keyindex

import (
	"github.com/cockroachdb/pebble/v2"

	"tarn/internal/base/schema"
)

// warmth is how far the row cache has been filled with a table's rows.
type warmth struct {
	// next is the key to go on from. It is nil at the end.
	next []byte
}

func coldTable(table schema.TableID) *warmth { return &warmth{appendKey(nil, table, nil)} }

func (c *rowCache) want(table schema.TableID) {
	if _, known := c.warming.Load(table); !known {
		c.warming.LoadOrStore(table, coldTable(table))
	}
}

// warmRows keeps one step to about a millisecond.
const warmRows = 2048

// Warm copies some more rows into the row cache, of a table that has been written or looked up,
// until the cache is full. It reports whether to call again. It must not be called concurrently.
func (v *View) Warm() (more bool) {
	cache := v.db.rows
	cache.warming.Range(func(table, progress any) bool {
		w := progress.(*warmth)
		if more = w.next != nil && !cache.overflowed.Load() && cache.generation.Load() == v.generation; more {
			w.next = v.warmFrom(table.(schema.TableID), w.next)
		}
		return !more
	})
	return more
}

// warmFrom gives up on the table at an error, which a lookup will meet and report.
func (v *View) warmFrom(table schema.TableID, from []byte) (next []byte) {
	// The blocks are read this once, so they must not make the cache of blocks grow.
	defer v.db.blocks.Reserve(int(max(0, v.db.blocks.MaxSize()-max(v.db.blocks.Size(), 2*minCacheBytes))))()
	rows, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: appendKey(nil, table+1, nil)})
	if err != nil {
		return nil
	}
	for read, valid := 0, rows.First(); valid && err == nil; read, valid = read+1, rows.Next() {
		if read == warmRows {
			next = append(next, rows.Key()...)
			break
		}
		var value []byte
		value, err = rows.ValueAndErr()
		if err = v.db.failed(err); err == nil {
			v.db.rows.fill(v.generation, rows.Key(), value)
		}
	}
	if v.db.failed(rows.Close()) != nil {
		return nil
	}
	return next
}
