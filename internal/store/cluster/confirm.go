package cluster

import (
	"context"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
)

const (
	// confirmEvery is about the least stale_ms that spares a follower's read the round trip.
	confirmEvery = 100 * time.Millisecond
	// giveUpAfter is when writes that were passed to a silent leader are given up. It outlasts an
	// election among the NATS servers.
	giveUpAfter = 15 * time.Second
	// maxAwaited bounds what a follower that is far behind remembers of the leader's answers.
	maxAwaited = 1024
)

// confirmation says that no write that was acknowledged before asked is later than commit.
type confirmation struct {
	asked  version.Instant
	commit schema.Commit
}

// confirmUntil asks the leader for its head, once for all the reads that have arrived meanwhile.
func (n *Node) confirmUntil(ctx context.Context) {
	ticker := time.NewTicker(confirmEvery)
	defer ticker.Stop()
	for heard := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-n.store.Doubts():
		}
		if !n.store.Follows() {
			continue
		}
		asked := version.Now()
		head, err := n.log.AskHead(ctx)
		if err != nil {
			if time.Since(heard) > giveUpAfter {
				n.store.Heard("")
			}
			continue
		}
		heard = time.Now()
		n.reader.Release(head.Position)
		n.mu.Lock()
		if !n.leading {
			n.store.Heard(head.Leader)
			n.awaited = append(n.awaited[:min(len(n.awaited), maxAwaited)], confirmation{asked, head.Commit})
		}
		n.mu.Unlock()
		n.settle()
	}
}

// settle vouches for the answers that the store has reached.
func (n *Node) settle() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for commit := n.store.Head().Commit; len(n.awaited) > 0 && n.awaited[0].commit <= commit; n.awaited = n.awaited[1:] {
		n.store.Vouch(n.awaited[0].asked)
	}
}

// behind reports whether the node lacks commits that it has been told of.
func (n *Node) behind() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.awaited) > 0
}
