package upkeep

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// recent holds the last answers to texts that were new. Most of those never come again, and putting one into
// the result cache costs about as much as making it from slices. It goes there when it is asked for again.
type recent []atomic.Pointer[recentAnswer]

type recentAnswer struct {
	key    string
	answer *Answer
}

// Together these bound the recent answers to 16 MiB, or a sixteenth of the result cache.
const (
	maxRecent      = 1024
	maxRecentBytes = 16 << 10
)

func newRecent(cacheBytes int64) recent {
	return make(recent, max(1, min(maxRecent, cacheBytes/16/maxRecentBytes)))
}

func (r recent) slot(key []byte) *atomic.Pointer[recentAnswer] {
	return &r[xxhash.Sum64(key)%uint64(len(r))]
}

// put reports false for an answer that is too large. As in the result cache, a key's answer only moves forward.
func (r recent) put(key []byte, answer *Answer) bool {
	if !answer.Body.InMemory() || len(key)+cap(answer.Body.Bytes) > maxRecentBytes {
		return false
	}
	for slot, made := r.slot(key), (&recentAnswer{string(key), answer}); ; {
		held := slot.Load()
		hasLater := held != nil && held.key == made.key && held.answer.Commit > answer.Commit
		if hasLater || slot.CompareAndSwap(held, made) {
			return true
		}
	}
}

// take removes the key's answer and returns it, or nil.
func (r recent) take(key []byte) *Answer {
	slot := r.slot(key)
	if held := slot.Load(); held != nil && held.key == string(key) && slot.CompareAndSwap(held, nil) {
		return held.answer
	}
	return nil
}
