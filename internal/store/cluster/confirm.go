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
	// maxPending bounds what a follower that is far behind remembers of the leader's answers.
	maxPending = 1024
)

// readIndex says that no write that was acknowledged before asked is later than commit.
type readIndex struct {
	asked  version.Instant
	commit schema.Commit
}

// confirmUntil asks the leader for a read index, once for all the reads that have arrived meanwhile.
func (n *Node) confirmUntil(ctx context.Context) {
	ticker := time.NewTicker(confirmEvery)
	defer ticker.Stop()
	for answered := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-n.store.Role.ReadIndexWanted():
		}
		if !n.store.Role.Follows() {
			continue
		}
		asked := version.Now()
		head, err := n.log.AskHead(ctx)
		if err != nil {
			if time.Since(answered) > giveUpAfter {
				n.store.Role.SetLeader("")
			}
			continue
		}
		answered = time.Now()
		n.reader.Release(head.Position)
		n.mu.Lock()
		if !n.leading {
			n.store.Role.SetLeader(head.Leader)
			n.pending = append(n.pending[:min(len(n.pending), maxPending)], readIndex{asked, head.Commit})
		}
		n.mu.Unlock()
		n.confirmReached()
	}
}

// confirmReached marks the store current as of the read indexes that it has reached.
func (n *Node) confirmReached() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for commit := n.store.Head().Commit; len(n.pending) > 0 && n.pending[0].commit <= commit; n.pending = n.pending[1:] {
		n.store.Role.MarkCurrent(n.pending[0].asked)
	}
}

// behind reports whether the node lacks commits that it has been told of.
func (n *Node) behind() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.pending) > 0
}
