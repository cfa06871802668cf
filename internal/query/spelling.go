package query

import (
	"bytes"
	"math/rand/v2"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/sqltext"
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

// spellingOf returns a text's slot, and its spelling if that is what the slot holds.
func (m *memo) spellingOf(text []byte) (*atomic.Pointer[spelling], *spelling) {
	slot := &m.spellings[xxhash.Sum64(text)%spellingSlots]
	if held := slot.Load(); held != nil && bytes.Equal(held.statement.Source, text) {
		return slot, held
	}
	return slot, nil
}

// remember takes a slot from another text only now and then, so that two do not keep swapping.
func remember(slot *atomic.Pointer[spelling], statement sqltext.Statement, key []byte, known *shape) {
	if len(statement.Source)+len(key)+16*statement.Len() <= maxSpellingBytes && (slot.Load() == nil || rand.IntN(64) == 0) {
		slot.Store(&spelling{statement.Clone(), bytes.Clone(key), known})
	}
}
