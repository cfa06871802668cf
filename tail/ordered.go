package tail

import (
	"bytes"
	"iter"
	"sync"

	"github.com/google/btree"
)

// orderedKeys holds a generation's keys in order. Readers extend it when they need it, so
// writers pay nothing for it (T4).
type orderedKeys struct {
	mu      sync.Mutex
	tree    *btree.BTreeG[[]byte]
	entries int
}

// covering returns a private tree with at least the keys of entries.
func (o *orderedKeys) covering(entries []*Entry) *btree.BTreeG[[]byte] {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.tree == nil {
		o.tree = btree.NewG(16, func(a, b []byte) bool { return bytes.Compare(a, b) < 0 })
	}
	for ; o.entries < len(entries); o.entries++ {
		if entry := entries[o.entries]; entry.previous == nil {
			o.tree.ReplaceOrInsert(entry.Key)
		}
	}
	return o.tree.Clone()
}

// Range yields, in key order, the newest entry of each key from lower up to but not including upper.
// A nil upper is no bound.
func (v View) Range(lower, upper []byte, descending bool) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		if v.generation == nil {
			return
		}
		visit := func(key []byte) bool {
			entry := v.Get(key)
			return entry == nil || yield(entry)
		}
		tree := v.generation.ordered.covering(v.entries)
		visitDownward := func(key []byte) bool {
			return bytes.Compare(key, lower) >= 0 && (bytes.Equal(key, upper) || visit(key))
		}
		switch {
		case descending && upper == nil:
			tree.Descend(visitDownward)
		case descending:
			tree.DescendLessOrEqual(upper, visitDownward)
		case upper == nil:
			tree.AscendGreaterOrEqual(lower, visit)
		default:
			tree.AscendRange(lower, upper, visit)
		}
	}
}
