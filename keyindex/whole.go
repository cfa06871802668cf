package keyindex

import (
	"sync/atomic"

	"tarn/internal/base/schema"
)

// lossCount rises whenever the row cache gives up or refuses a row for want of room, under the lock of the row's shard.
type lossCount = atomic.Uint64

// wholeness says whether the row cache has every row of a table, so that a key which it lacks is absent. That is so
// once a pass has offered it all rows, for as long as none has been lost since the pass began.
type wholeness struct {
	lossesBefore uint64
	// passed is one more than lossesBefore of the last pass that ended, or 0.
	passed atomic.Uint64
	// hasLargeRow is never cleared, since passed may be from before the row came.
	hasLargeRow atomic.Bool
}

func (w *wholeness) endPass() { w.passed.Store(w.lossesBefore + 1) }

func (c *rowCache) wholenessOf(table schema.TableID) *wholeness {
	if progress, isWanted := c.warming.Load(table); isWanted {
		return &progress.(*warmth).wholeness
	}
	return nil
}

// isWhole needs the lock of the shard that lacks the key.
func (c *rowCache) isWhole(table schema.TableID) bool {
	w := c.wholenessOf(table)
	return w != nil && w.passed.Load() == c.losses.Load()+1 && !w.hasLargeRow.Load()
}

// noteRefusal is told of a new row that a shard has not taken. One that is too large says nothing of other tables.
func (c *rowCache) noteRefusal(shard *cacheShard, key, value []byte) {
	if shard.takes(key, value) {
		c.losses.Add(1)
	} else if w := c.wholenessOf(tableOf(key)); w != nil {
		w.hasLargeRow.Store(true)
	}
}
