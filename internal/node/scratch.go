package node

import (
	"sync"

	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

// scratch is the memory of one request, so that a lookup or a hit allocates nothing.
type scratch struct {
	tokens []sqltext.Token
	keys   analyze.Keys
	output output
	// key is a row's or the cache's.
	key, field []byte
	row        [1024]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newScratch() *scratch { return scratches.Get().(*scratch) }

// maxPooledBytes keeps the memory of one huge request from staying in the pool.
const maxPooledBytes = 64 << 10

func (w *scratch) release() {
	w.output.endTurn()
	if max(16*cap(w.tokens), cap(w.key), cap(w.field), cap(w.output.selected), 32*cap(w.keys.List)) <= maxPooledBytes {
		scratches.Put(w)
	}
}
