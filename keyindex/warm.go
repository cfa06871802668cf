package keyindex

import (
	"github.com/cockroachdb/pebble/v2"

	"tarn/internal/base/schema"
)

// warmth is how far the row cache has been filled with a table's rows.
type warmth struct {
	// next is the key to go on from. It is nil at the end.
	next []byte
	// again asks for another pass after this one.
	again bool
	// waste is the bytes of the rows that were too large to cache, less those of the others.
	waste int64
}

func coldTable(table schema.TableID) *warmth { return &warmth{next: appendKey(nil, table, nil)} }

func (c *rowCache) want(table schema.TableID) {
	if _, known := c.warming.Load(table); !known {
		c.warming.LoadOrStore(table, coldTable(table))
	}
}

// rowsPerMiss is how many rows a pass may go over again for each miss, so that tables which are seldom read are
// not read through after every large query.
const rowsPerMiss = 512

// rewarm asks for another pass over the tables once the rows that the cache gave up are missed.
func (c *rowCache) rewarm() {
	shrunk := c.shrunk.Swap(false)
	if !shrunk && c.rewarmAt == 0 {
		return
	}
	_, misses, rows := c.counts()
	if shrunk {
		c.rewarmAt = misses + rows/rowsPerMiss + 1
		c.fullAt.Store(0)
	}
	if misses < c.rewarmAt || c.allowance.held.Load() > c.allowance.allowed.Load()*15/16 {
		return
	}
	for _, progress := range c.warming.Range {
		progress.(*warmth).again = true
	}
	c.rewarmAt = 0
}

// These keep one step to about a millisecond.
const warmRows, warmBytes = 2048, 1 << 20

// Warm copies some more rows into the row cache, of a table that has been written or looked up,
// until the cache is full. It reports whether to call again. It must not be called concurrently.
func (v *View) Warm() (more bool) {
	cache := v.db.rows
	cache.rewarm()
	if cache.fullAt.Load() >= cache.allowance.allowed.Load() {
		return false
	}
	cache.warming.Range(func(table, progress any) bool {
		w := progress.(*warmth)
		// To read on through such a table would only push others out of the page cache.
		if w.waste > cache.allowance.least {
			return true
		}
		if w.next == nil && w.again {
			*w = *coldTable(table.(schema.TableID))
		}
		if more = w.next != nil && cache.generation.Load() == v.generation; more {
			w.next = v.warmFrom(table.(schema.TableID), w)
		}
		return !more
	})
	return more
}

// warmFrom gives up on the table at an error, which a lookup will meet and report.
func (v *View) warmFrom(table schema.TableID, w *warmth) (next []byte) {
	// The blocks are read this once, so they must not make the cache of blocks grow.
	defer v.db.blocks.Reserve(int(max(0, v.db.blocks.MaxSize()-max(v.db.blocks.Size(), 2*minCacheBytes))))()
	rows, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: w.next, UpperBound: appendKey(nil, table+1, nil)})
	if err != nil {
		return nil
	}
	var key []byte
	var size int
	for read, valid := 0, rows.First(); valid; read, valid = read+1, rows.Next() {
		value, err := rows.ValueAndErr()
		if v.db.failed(err) != nil {
			break
		}
		key = appendCacheKey(key[:0], table, rows.Key()[tableBytes:])
		if read == warmRows || size >= warmBytes || !v.db.rows.preload(v.generation, key, value) {
			next = append(next, rows.Key()...)
			break
		}
		pair := pairBytes(key, value)
		if size += pair; v.db.rows.shards[0].takes(key, value) {
			w.waste -= int64(pair)
		} else {
			w.waste += int64(pair)
		}
	}
	if v.db.failed(rows.Close()) != nil {
		return nil
	}
	return next
}
