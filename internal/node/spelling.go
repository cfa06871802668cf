package node

import (
	"bytes"
	"math/rand/v2"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// spelling is a text that has been answered before, byte for byte. It saves lexing, which would be
// half the work of a hit.
type spelling struct {
	statement sqltext.Statement
	key       []byte
	shape     *shape
}

// Together these bound the spellings to 16 MiB.
const (
	spellingSlots    = 4096
	maxSpellingBytes = 4096
)

type spellings [spellingSlots]atomic.Pointer[spelling]

// find returns a text's slot, and its spelling if the slot has one that is true under the catalog.
func (s *spellings) find(text []byte, catalog *schema.Catalog) (*atomic.Pointer[spelling], *spelling) {
	slot := &s[xxhash.Sum64(text)%spellingSlots]
	switch held := slot.Load(); {
	case held == nil:
	case !catalog.Includes(held.shape.Plan.Catalog):
		slot.CompareAndSwap(held, nil)
	case bytes.Equal(held.statement.Source, text):
		return slot, held
	}
	return slot, nil
}

func (s *spellings) sweep(catalog *schema.Catalog) {
	for i := range s {
		if held := s[i].Load(); held != nil && !held.shape.holds(catalog) {
			s[i].CompareAndSwap(held, nil)
		}
	}
}

// remember takes a slot from another text only now and then, so that two do not keep swapping.
func remember(slot *atomic.Pointer[spelling], statement sqltext.Statement, key []byte, known *shape) {
	if len(statement.Source)+len(key)+16*statement.Len() <= maxSpellingBytes && (slot.Load() == nil || rand.IntN(64) == 0) {
		slot.Store(&spelling{statement.Clone(), bytes.Clone(key), known})
	}
}
