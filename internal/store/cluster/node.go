// Package cluster makes a store one node of many: it follows the log, leads while it holds the
// lease, and tells the store how current it is.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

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
		// A node that could not lead lets the others try first.
		if rest = 0; held.Err() == nil {
			rest = takeOverLimit
		}
		lose()
		holder.Wait()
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
