package cluster

import (
	"context"
	"errors"
	"time"

	"tarn/internal/base/version"
	"tarn/internal/base/wait"
	"tarn/tail/natslog"
)

// lead runs one term under the lease. It reports false if none could begin. A write that ended the
// term in doubt is resolved by the next, which reads whatever the log has of it.
func (n *Node) lead(held context.Context) bool {
	term := n.takeOver(held)
	if term == nil {
		return false
	}
	n.store.Follower.Lead(term)
	n.setLeading(true)
	n.config.Logger.Info("leading", "commit", n.store.Head().Commit)
	err := term.Answer(func() (natslog.Head, bool) {
		valid := n.store.Role.Leads()
		head := n.store.Head()
		return natslog.Head{Commit: head.Commit, Position: head.Position, Leader: n.config.URL}, valid
	})
	if err == nil {
		<-term.Context().Done()
		err = context.Cause(term.Context())
	}
	n.setLeading(false)
	n.store.Follower.StepDown()
	n.applied = term.Position()
	n.reader.Seek(n.applied)
	if errors.Is(err, context.Canceled) {
		n.config.Logger.Info("no longer leading")
	} else {
		n.config.Logger.Warn("no longer leading", "cause", err)
	}
	return true
}

// takeOver applies the whole log. Only a fence that is stored proves that it was the whole.
func (n *Node) takeOver(held context.Context) *natslog.Term {
	for progressed := time.Now(); held.Err() == nil && time.Since(progressed) < takeOverLimit; {
		entry, found, err := n.reader.NextStored(held)
		// Once the lease has lapsed, what was read may be from a successor that still serves exact reads.
		if !n.holdsLease() {
			n.reader.Seek(n.applied)
			_ = wait.For(held, retryPause)
			continue
		}
		if found {
			if err = n.apply(held, entry); err == nil {
				progressed = time.Now()
			}
		} else if err == nil {
			err = n.store.Follower.CatchUp()
		}
		if err == nil && !found {
			var term *natslog.Term
			if term, err = n.log.Fence(held, n.reader.Position(), n.store.Head().Commit); err == nil {
				return term
			}
		}
		// A fence that comes too early only means that there is more to read.
		if err != nil && !errors.Is(err, natslog.ErrFenced) {
			n.recoverFrom(held, err)
		}
	}
	if held.Err() == nil {
		n.config.Logger.Warn("this node has the lease but cannot lead, and lets the others try", "cause", n.complained)
	}
	return nil
}

func (n *Node) setLeading(leading bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.leading, n.pending = leading, nil
	if leading {
		n.store.Role.MarkCurrent(n.leaseUntil)
	}
}

func (n *Node) holdsLease() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return version.Now() < n.leaseUntil
}

func (n *Node) extendLease(until version.Instant) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.leaseUntil = until
	if n.leading {
		n.store.Role.MarkCurrent(until)
	}
}
