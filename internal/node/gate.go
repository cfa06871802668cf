package node

import (
	"context"
	"strings"
	"time"

	"tarn/internal/base/sqltext"
	"tarn/internal/node/access"
	"tarn/internal/store"
)

// gate stands before every request, and decides whether this caller may have it answered by this
// node, now. cluster.go has what it asks of the store.
type gate struct{ store *store.Store }

// Action is a request that only the leader can serve.
type Action struct {
	// Name is for messages.
	Name string
	role access.Role
}

// The actions that are not SQL.
var (
	Appending  = Action{"an append", access.Writer}
	Attaching  = Action{"attaching", access.Admin}
	Watching   = Action{"the progress of attaching", access.Reader}
	Refreshing = Action{"a refresh", access.Writer}
	BackingUp  = Action{"a backup", access.Admin}
)

// ActionOf returns the action of a statement that is not a query.
func ActionOf(statement sqltext.Statement) Action {
	verb, at := statement.Verb()
	action := Action{strings.ToUpper(string(statement.Token(at))), access.Admin}
	if verb.ChangesRows() || statement.Is(0, "COPY") {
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
	return lag, caller.Has(access.Reader) && lag <= caller.allowedLag() && g.store.Head().Commit >= caller.After
}

// admitRead is the start of every read. It returns once this node is current enough for the
// caller, and says how far it may lag.
func (g gate) admitRead(caller *Caller) (time.Duration, error) {
	if lag, ok := g.readable(caller); ok {
		return lag, nil
	}
	ctx, done := caller.context()
	defer done()
	return g.awaitRead(ctx, caller)
}

// awaitRead is admitRead for a request that has its context already.
func (g gate) awaitRead(ctx context.Context, caller *Caller) (lag time.Duration, err error) {
	if err = caller.Require(access.Reader, "reading"); err == nil {
		lag, err = g.confirm(ctx, caller, caller.allowedLag())
	}
	if err == nil {
		err = g.store.Await(ctx, caller.After)
	}
	return lag, withCause(ctx, err)
}
