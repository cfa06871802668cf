package flight

import (
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/node"
	"tarn/internal/node/access"
)

// maxHeld bounds the files and the memory of heldRows. One more displaces the oldest.
const maxHeld = 64

// heldRows keeps what writes have returned, if it is too large for a ticket, for up to pauseLimit.
type heldRows struct {
	mu sync.Mutex
	// all has the oldest first.
	all []*heldReply
}

type heldReply struct {
	name  string
	owner access.Principal
	reply node.Reply
	// users counts the calls that send it, and heldRows.
	users  atomic.Int64
	expiry *time.Timer
}

func (r *heldReply) release() {
	if r.users.Add(-1) == 0 {
		r.reply.Release()
	}
}

// add takes over the release of a reply.
func (h *heldRows) add(owner access.Principal, reply node.Reply) (name string) {
	held := &heldReply{name: rand.Text(), owner: owner, reply: reply}
	held.users.Store(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	held.expiry = time.AfterFunc(pauseLimit, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.dropFirst(slices.Index(h.all, held) + 1)
	})
	h.all = append(h.all, held)
	h.dropFirst(max(len(h.all)-maxHeld, 0))
	return held.name
}

// use returns a reply that must be released, or nil.
func (h *heldRows) use(name string, by access.Principal) *heldReply {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, held := range h.all {
		if held.name == name && held.owner == by {
			held.users.Add(1)
			return held
		}
	}
	return nil
}

func (h *heldRows) clear() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropFirst(len(h.all))
}

// dropFirst needs h.mu.
func (h *heldRows) dropFirst(count int) {
	for _, held := range h.all[:count] {
		held.expiry.Stop()
		held.release()
	}
	h.all = slices.Delete(h.all, 0, count)
}
