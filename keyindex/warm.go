package keyindex

import (
	"bytes"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"tarn/internal/base/row"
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
	wholeness
}

func (c *rowCache) coldTable(table schema.TableID) *warmth {
	w := &warmth{}
	c.startPass(table, w)
	return w
}

func (c *rowCache) startPass(table schema.TableID, w *warmth) {
	w.next, w.again, w.waste, w.lossesBefore = appendKey(nil, table, nil), false, 0, c.losses.Load()
}

func (c *rowCache) want(table schema.TableID) {
	if _, known := c.warming.Load(table); !known {
		c.warming.LoadOrStore(table, c.coldTable(table))
	}
}

// rowsPerMiss is how many rows a pass may go over again for each miss, so that tables which are seldom read are
// not read through after every large query.
const rowsPerMiss = 512

// rewarm asks for another pass over the tables once the rows that the cache gave up are missed.
func (c *rowCache) rewarm() {
	if c.shrunk.Swap(false) {
		c.fullAt.Store(0)
	}
	losses := c.losses.Load()
	if losses == c.lossesSeen && c.rewarmAt == 0 {
		return
	}
	_, misses, rows := c.counts()
	if losses != c.lossesSeen {
		c.rewarmAt, c.lossesSeen = misses+rows/rowsPerMiss+1, losses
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
			cache.startPass(table.(schema.TableID), w)
		}
		if more = w.next != nil && cache.generation.Load() == v.generation; more {
			w.next = v.warmFrom(table.(schema.TableID), w)
		}
		return !more
	})
	return more
}

// neededBlocks is the part of the files' size that lookups need cached: their index blocks, which are about a hundredth,
// and twice as much again so that other blocks do not push these out.
const neededBlocks = 32

// warmFrom gives up on the table at an error, which a lookup will meet and report.
func (v *View) warmFrom(table schema.TableID, w *warmth) (next []byte) {
	// The blocks are read this once, so they must not make the cache of blocks grow past what lookups need.
	blocks := v.db.blocks
	needed := max(blocks.Size(), 2*minCacheBytes, v.db.fileBytes.Load()/neededBlocks)
	defer blocks.Reserve(int(max(0, blocks.MaxSize()-needed)))()
	rows, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: w.next, UpperBound: appendKey(nil, table+1, nil)})
	if err != nil {
		return nil
	}
	var pairs []byte
	rows.First()
	for read, size := 0, 0; rows.Valid() && read < warmRows && size < warmBytes && next == nil; read += PrefetchKeys {
		if pairs, err = v.readAhead(pairs[:0], table, rows); v.db.failed(err) != nil {
			break
		}
		if refused := v.preloadAll(pairs, w); refused != nil {
			_, tableLength := binary.Uvarint(refused)
			next = appendKey(nil, table, refused[tableLength:])
		}
		size += len(pairs)
	}
	if next == nil && err == nil && rows.Valid() {
		next = bytes.Clone(rows.Key())
	}
	if v.db.failed(rows.Close()) != nil {
		return nil
	}
	if next == nil && err == nil {
		w.endPass()
	}
	return next
}

// readAhead appends a few rows as pairs, and has the processor fetch their slots side by side.
func (v *View) readAhead(pairs []byte, table schema.TableID, rows *pebble.Iterator) ([]byte, error) {
	var short [64]byte
	for read := 0; rows.Valid() && read < PrefetchKeys && len(pairs) < warmBytes/8; read++ {
		value, err := rows.ValueAndErr()
		if err != nil {
			return nil, err
		}
		key := appendCacheKey(short[:0], table, rows.Key()[tableBytes:])
		v.db.rows.prefetchSlot(key)
		pairs = row.AppendBytes(row.AppendBytes(pairs, key), value)
		rows.Next()
	}
	return pairs, nil
}

// preloadAll returns the key that is to be offered again later, or nil.
func (v *View) preloadAll(pairs []byte, w *warmth) (refused []byte) {
	for len(pairs) > 0 {
		key, rest := row.Next(pairs)
		var value []byte
		if value, pairs = row.Next(rest); !v.db.rows.preload(v.generation, key, value) {
			return key
		}
		if size := int64(pairBytes(key, value)); v.db.rows.shards[0].takes(key, value) {
			w.waste -= size
		} else {
			w.waste += size
			w.hasLargeRow.Store(true)
		}
	}
	return nil
}
