package node

import (
	"context"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// NotLeader tells a door that Forwards where to send a request. Nothing of it has been done.
type NotLeader struct {
	// URL is the leader's. Term ends when this node learns of another leader, or gives up on that one.
	URL  string
	Term context.Context
}

func (e *NotLeader) Error() string { return "this node does not lead" }

func (g gate) lag() time.Duration { return g.store.Role.Lag() }

func (g gate) leads() bool { return g.store.Role.Leads() }

// confirm waits until this node lags by no more than allowed.
func (g gate) confirm(ctx context.Context, caller *Caller, allowed time.Duration) (lag time.Duration, err error) {
	if caller.Confirmed {
		return 0, nil
	}
	if lag = g.lag(); lag > allowed {
		lag, err = g.store.Role.Confirm(ctx, allowed)
		caller.Confirmed = err == nil && lag == 0
	}
	return lag, err
}

// awaitLead returns nil once this node leads and is current. It must be both, since a write that
// finds no row to change never reaches the log.
func (g gate) awaitLead(caller *Caller) error {
	if !caller.Forwards {
		if err := g.store.Role.CheckLeads(); err != nil {
			return err
		}
	}
	if g.leads() {
		return nil
	}
	if !caller.Forwards {
		ctx, done := caller.context()
		defer done()
		_, err := g.confirm(ctx, caller, 0)
		return err
	}
	leader, err := g.store.Role.AwaitLeader(context.Background())
	if leader == nil {
		return err
	}
	return &NotLeader{leader.URL, leader.Term}
}

// Follows reports whether this node's changes come from another.
func (n *Node) Follows() bool { return n.store.Role.Follows() }

// AwaitForwarded waits for the commit of a write that the leader has made for this node, so that even
// a read with stale_ms finds its table. The write stands even if this node stays behind.
func (n *Node) AwaitForwarded(commit schema.Commit) { _ = n.store.Await(context.Background(), commit) }

// readyLag outlasts a change of leader, so that a balancer does not drop all nodes at once.
const readyLag = 10 * time.Second

// CheckReady fails for a node that is far behind its cluster, or has halted and falls behind for good.
func (n *Node) CheckReady() error {
	if err := n.store.Role.Halted(); err != nil {
		return err
	}
	if lag := n.gate.lag(); lag > readyLag {
		const message = "this node has been behind its cluster, or cut off from it, for %s"
		return fault.New(fault.Unavailable, fault.StateUnavailable, message, lag.Round(time.Second))
	}
	return nil
}
