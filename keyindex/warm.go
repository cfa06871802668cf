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

// rowsPerMiss is how many rows a pass may go over again for each miss, so that tables which are seldom read are
// not read through after every large query.
const rowsPerMiss = 512

// rewarm starts over on the tables that were whole before the cache shrank, once they are missed.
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
	for table, progress := range c.warming.Range {
		if w := progress.(*warmth); w.next == nil {
			*w = *coldTable(table.(schema.TableID))
		}
	}
	c.rewarmAt = 0
}

// warmRows keeps one step to about a millisecond.
const warmRows = 2048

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
		if more = w.next != nil && cache.generation.Load() == v.generation; more {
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
	var key []byte
	for read, valid := 0, rows.First(); valid; read, valid = read+1, rows.Next() {
		value, err := rows.ValueAndErr()
		if v.db.failed(err) != nil {
			break
		}
		key = appendCacheKey(key[:0], table, rows.Key()[tableBytes:])
		if read == warmRows || !v.db.rows.preload(v.generation, key, value) {
			next = append(next, rows.Key()...)
			break
		}
	}
	if v.db.failed(rows.Close()) != nil {
		return nil
	}
	return next
}
