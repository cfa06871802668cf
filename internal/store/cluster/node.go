// Package cluster makes a store one node of many: it follows the log, leads while it holds the
// lease, and tells the store how current it is.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/tail"
	"tarn/tail/natslog"
)

// Config says where the log is, and what part this node may take.
type Config struct {
	// Servers is a list of NATS URLs with commas between them.
	Servers string
	// URL is where the other nodes reach this one.
	URL      string
	ReadOnly bool
	// KeepLog is how long the log keeps what is in the lake. A follower that lags more must reload.
	KeepLog time.Duration
	Logger  *slog.Logger
}

const (
	retryPause = 100 * time.Millisecond
	// takeOverLimit is how long a node may hold the lease without being able to lead.
	takeOverLimit = 15 * time.Second
)

// Node runs until Close.
type Node struct {
	config  Config
	store   *store.Store
	log     *natslog.Log
	reader  *natslog.Reader
	stop    context.CancelFunc
	workers sync.WaitGroup

	// applied is the end of the last entry that the store has. complained is the last failure logged.
	applied    tail.Position
	complained string

	mu         sync.Mutex
	leading    bool
	leaseUntil version.Instant
	pending    []readIndex
}

// Join returns once a store that has just been opened has caught up with a leader, which it may
// itself have become.
func Join(ctx context.Context, data *store.Store, config Config) (*Node, error) {
	n := &Node{config: config, store: data, applied: data.Head().Position}
	var err error
	n.log, err = natslog.Open(ctx, natslog.Config{Servers: config.Servers, Database: data.Database(), Reached: n.applied, Keep: config.KeepLog, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	if n.reader, err = n.log.NewReader(); err != nil {
		n.log.Close()
		return nil, err
	}
	n.reader.Seek(n.applied)
	var life context.Context
	life, n.stop = context.WithCancel(context.Background())
	n.workers.Go(func() { n.run(life) })
	n.workers.Go(func() { n.confirmUntil(life) })
	for {
		if _, err := data.Role.Confirm(ctx, 0); err == nil {
			return n, nil
		} else if ctx.Err() != nil {
			n.Close()
			return nil, err
		}
		config.Logger.Info("waiting to catch up with a leader", "commit", data.Head().Commit)
	}
}

// Close hands the lease back. The store must be closed next.
func (n *Node) Close() {
	n.stop()
	n.store.Interrupt()
	n.workers.Wait()
	n.reader.Close()
	n.log.Close()
}

func (n *Node) run(ctx context.Context) {
	if n.config.ReadOnly {
		n.follow(ctx, ctx)
		return
	}
	for lease, rest := n.log.NewLease(n.config.URL), time.Duration(0); ctx.Err() == nil; {
		following, stopFollowing := context.WithCancel(ctx)
		held, lose := context.WithCancel(ctx)
		var holder sync.WaitGroup
		// The lease is renewed from the start, since a long commit may be under way.
		holder.Go(func() {
			defer lose()
			acquired := wait.For(held, rest) == nil && lease.Acquire(held, n.behind)
			if stopFollowing(); acquired {
				lease.Keep(held, n.extendLease)
			}
		})
		n.follow(ctx, following)
		for led := true; led && held.Err() == nil; {
			led = n.lead(held)
		}
		gaveUp := held.Err() == nil
		lose()
		holder.Wait()
		// A node that could not lead lets the others try first.
		rest = 0
		if gaveUp {
			rest = takeOverLimit
		}
		n.extendLease(0)
		lease.Resign()
	}
}

// follow stops waiting for entries when until ends, and gives up on one only when life does.
func (n *Node) follow(life, until context.Context) {
	for until.Err() == nil {
		entry, err := n.reader.Next(until)
		if err == nil {
			err = n.apply(life, entry)
		}
		if err != nil {
			n.recoverFrom(until, err)
		}
	}
}

func (n *Node) apply(ctx context.Context, entry tail.SharedEntry) error {
	if err := n.store.Follower.Apply(ctx, entry); err != nil {
		return err
	}
	n.applied, n.complained = entry.Position, ""
	n.confirmReached()
	return nil
}

// recoverFrom goes on from the lake if that is ahead, and otherwise from the same place.
func (n *Node) recoverFrom(ctx context.Context, cause error) {
	defer func() { n.reader.Seek(n.applied) }()
	if ctx.Err() != nil {
		return
	}
	var lakeErr error
	if !errors.Is(cause, natslog.ErrUnreachable) {
		var position tail.Position
		if position, lakeErr = n.store.Follower.Reload(n.applied); position > n.applied {
			n.config.Logger.Warn("reloaded from the lake", "commit", n.store.Head().Commit, "cause", cause)
			n.applied = position
			n.confirmReached()
			return
		}
		// Each look at the lake is billed.
		_ = wait.For(ctx, 9*retryPause)
	}
	// A lake that cannot be read may well have what the log has lost.
	if lakeErr != nil {
		cause = lakeErr
	} else {
		cause = n.log.Explain(ctx, n.applied, cause)
	}
	if cause.Error() != n.complained {
		n.config.Logger.Warn("the log cannot be followed, which will be tried again", "cause", cause)
		n.complained = cause.Error()
	}
	_ = wait.For(ctx, retryPause)
}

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
