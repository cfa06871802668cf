package keyindex

import "sync/atomic"

// allowance is the memory of the row cache, which its shards share. It moves between least and most.
type allowance struct {
	least, most, shards int64
	allowed, held       atomic.Int64
}

func (a *allowance) leastPerShard() int { return int(a.least / a.shards) }

func (a *allowance) mostPerShard() int { return int(a.most / a.shards) }

// has reports whether a shard that holds some bytes may take more. Others can have more than their even part,
// since shards shrink one at a time.
func (a *allowance) has(held, more int) bool {
	allowed := a.allowed.Load()
	return held+more <= a.leastPerShard() || int64(held+more) <= allowed/a.shards && a.held.Load()+int64(more) <= allowed
}

// Held returns the memory that the row cache takes. It is safe for concurrent use.
func (x *Index) Held() int64 { return x.db.Load().rows.allowance.held.Load() }

// Allow sets how much the row cache may hold, within the bounds in Config, and returns once the system has the
// rest back. It is safe beside every other method.
func (x *Index) Allow(bytes int64) { x.db.Load().rows.allow(bytes) }

func (c *rowCache) allow(bytes int64) {
	a := &c.allowance
	// The cache stops growing short of its limit, or every small change of that would cost it half a shard.
	a.allowed.Store(min(max(bytes-bytes/32, a.least), a.most))
	bytes = min(max(bytes, a.least), a.most)
	// To shrink a shard costs a pass over its slots however little goes, so few shards give much each.
	for i := range c.shards {
		excess := int(a.held.Load() - bytes)
		if excess <= 0 {
			return
		}
		shard := &c.shards[i]
		shard.mu.Lock()
		if int64(shard.held) > bytes/a.shards {
			shard.shrink(max(min(shard.held-excess, shard.held/2), a.leastPerShard()))
			c.shrunk.Store(true)
		}
		shard.mu.Unlock()
	}
}
