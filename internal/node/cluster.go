package node

import (
	"context"
	"slices"
	"time"

	"tarn/internal/base/sqltext"
)

// afterLag is how far a follower may lag when a read's only bound is After. It keeps a node that
// is cut off from answering such reads for ever.
const afterLag = time.Second

// Confirm waits until this node is current enough for a read, and returns how far it may lag.
// Every door calls it before it looks at the catalog or takes a snapshot.
func (e *Engine) Confirm(ctx context.Context, request *Request) (time.Duration, error) {
	stale := request.Stale
	if request.After > 0 && !request.StaleGiven {
		stale = afterLag
	}
	if lag := e.Store.Lag(); lag <= stale {
		return lag, nil
	}
	ctx, cancel := request.limit(ctx)
	defer cancel()
	return e.Store.Confirm(ctx, stale)
}

// Lagged adds to a reply that it comes from a node which may have been behind.
func (r *Reply) Lagged(lag time.Duration) {
	if r.Age = max(r.Age, lag); r.Outcome == Hit && lag > 0 {
		r.Outcome = Stale
	}
}

// Writes reports whether a request is allowed to change something, and would try to.
func (r *Request) Writes() bool {
	if r.ReadOnly {
		return false
	}
	steps, _ := readScript(r)
	return slices.ContainsFunc(steps, func(s step) bool {
		return slices.ContainsFunc(s.statements, func(statement sqltext.Statement) bool {
			verb, _ := statement.Verb()
			return verb != sqltext.Query && verb != sqltext.Explain
		})
	})
}
