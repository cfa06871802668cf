package memory

import "sync"

// Cache is a map for values that are cheap to make again. It makes room by dropping entries at
// random, so a read need not note its use. It is safe for concurrent use.
type Cache[V any] struct {
	account *Account
	mu      sync.RWMutex
	entries map[string]entry[V]
}

type entry[V any] struct {
	value V
	bytes int64
}

// NewCache returns an empty cache with an account of its own.
func NewCache[V any](ledger *Ledger, limit int64) *Cache[V] {
	c := &Cache[V]{entries: map[string]entry[V]{}}
	c.account = ledger.ForCache(limit, c.shrink)
	return c
}

// Get returns the key's value, or the zero value.
func (c *Cache[V]) Get(key []byte) V {
	c.mu.RLock()
	found := c.entries[string(key)]
	c.mu.RUnlock()
	return found.value
}

// Put replaces the key's value, whose size is valueBytes. It keeps none if no room can be made.
func (c *Cache[V]) Put(key []byte, value V, valueBytes int) {
	bytes := int64(len(key) + valueBytes)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(string(key))
	for !c.account.Reserve(bytes) {
		if bytes > c.account.limit || len(c.entries) == 0 {
			return
		}
		c.evict(1)
	}
	c.entries[string(key)] = entry[V]{value, bytes}
}

// Delete drops the key's value.
func (c *Cache[V]) Delete(key []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(string(key))
}

// DeleteFunc drops the values for which unwanted reports true.
func (c *Cache[V]) DeleteFunc(unwanted func(V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, each := range c.entries {
		if unwanted(each.value) {
			c.remove(key)
		}
	}
}

func (c *Cache[V]) shrink(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(bytes)
}

// evict and remove need c.mu.
func (c *Cache[V]) evict(bytes int64) {
	for key, victim := range c.entries {
		c.remove(key)
		if bytes -= victim.bytes; bytes <= 0 {
			return
		}
	}
}

func (c *Cache[V]) remove(key string) {
	c.account.Release(c.entries[key].bytes)
	delete(c.entries, key)
}
