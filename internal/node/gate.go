package node

import (
	"context"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node/access"
	"tarn/internal/store"
)

// gate stands before every request, and decides whether this caller may have it answered by this
// node, now.
type gate struct{ store *store.Store }

// Action is a request that only the leader can serve.
type Action struct {
	// Name is for messages.
	Name string
	role access.Role
}

// The actions that are not SQL.
var (
	Appending      = Action{"an append", access.Writer}
	Attaching      = Action{"attaching", access.Admin}
	Refreshing     = Action{"a refresh", access.Writer}
	BackingUp      = Action{"a backup", access.Admin}
	listingSources = Action{"listing sources", access.Reader}
)

// ActionOf returns the action of a statement that is not a query.
func ActionOf(statement sqltext.Statement) Action {
	verb, at := statement.Verb()
	action := Action{strings.ToUpper(string(statement.Token(at))), access.Admin}
	if verb == sqltext.Source {
		action.Name += " SOURCE"
	} else if verb.ChangesRows() || verb == sqltext.Refresh || statement.Is(0, "COPY") {
		action.role = access.Writer
	}
	return action
}

// Admit refuses what the action's own method would refuse for lack of rights or leadership. A door
// may call it first, so as not to read a body in vain.
func (n *Node) Admit(caller *Caller, action Action) error {
	if err := n.gate.awaitLead(caller); err != nil {
		return err
	}
	return caller.Require(action.role, action.Name)
}

// afterLag is how far a follower may lag when a read's only bound is After. It keeps a node that
// is cut off from answering such reads for ever.
const afterLag = time.Second

func (c *Caller) allowedLag() time.Duration {
	if c.After > 0 && !c.StaleGiven {
		return afterLag
	}
	return c.Stale
}

// readable reports whether the caller may read without waiting, and how far this node may lag.
func (g gate) readable(caller *Caller) (lag time.Duration, ok bool) {
	if !caller.Confirmed {
		lag = g.lag()
	}
	return lag, caller.mayRead() && lag <= caller.allowedLag() && g.store.Head().Commit >= caller.After
}

// admitRead is the start of every read. It returns once this node is current enough for the caller.
func (g gate) admitRead(caller *Caller) error {
	_, err := g.admitLagging(caller)
	return err
}

// admitLagging is admitRead, which says how far this node may lag.
func (g gate) admitLagging(caller *Caller) (lag time.Duration, err error) {
	if lag, ok := g.readable(caller); ok {
		return lag, nil
	}
	ctx, done := caller.context()
	defer done()
	return g.awaitRead(ctx, caller)
}

// awaitRead is admitRead for a request that has its context already. It says how far this node may lag.
func (g gate) awaitRead(ctx context.Context, caller *Caller) (lag time.Duration, err error) {
	if !caller.mayRead() {
		return 0, caller.Require(access.Reader, "reading")
	}
	if lag, err = g.confirm(ctx, caller, caller.allowedLag()); err == nil {
		err = g.store.Await(ctx, caller.After)
	}
	return lag, withCause(ctx, err)
}

// NotLeader tells a door that Forwards where to send a request. Nothing of it has been done.
type NotLeader struct {
	// URL is the leader's. Term ends when this node learns of another leader, or gives up on that one.
	URL  string
	Term context.Context
}

func (e *NotLeader) Error() string { return "this node does not lead" }

// Refused is for a request that the leader has not taken, however often it was sent.
func (e *NotLeader) Refused(cause error) error {
	const message = "the leader at %s did not take the request, and nothing was written; send it again: %s"
	return fault.New(fault.Unavailable, fault.StateUnavailable, message, e.URL, cause.Error())
}

// Silent is for a request that the leader may have taken.
func (e *NotLeader) Silent(cause error) error {
	const message = "the leader at %s did not answer, so the outcome is unknown; a retry is safe with producer and seq: %w"
	return fault.New(fault.Unavailable, fault.StateInDoubt, message, e.URL, cause)
}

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
		if err := g.store.Role.CheckLeads(); err != nil || g.leads() {
			return err
		}
		ctx, done := caller.context()
		defer done()
		_, err := g.confirm(ctx, caller, 0)
		return err
	}
	if g.leads() {
		return nil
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
