package serve

import (
	"context"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/node"
)

// serveInCluster does what a route needs first on one node of many. Those that take stale_ms
// confirm for themselves.
func (x *exchange) serveInCluster(found *route) error {
	switch found.name {
	case "append", "attach", "refresh", "backup":
		if err := x.input.bound(x.server.config.MaxLoadBytes, "--max-load-gb"); err != nil {
			return err
		}
		if passed, err := x.passOn(nil); passed || err != nil {
			return err
		}
	case "tables", "export":
		if _, err := x.engine.Confirm(context.Background(), &node.Request{}); err != nil {
			return err
		}
	}
	return found.serve(x)
}

// sqlInCluster passes a write to the leader, or else answers as sql does.
func (x *exchange) sqlInCluster(request *node.Request) error {
	// Only a query is ever ready, which spares the busiest requests the lexing that Writes does.
	if lag := x.engine.Store.Lag(); lag <= request.Stale {
		if reply, ready := x.engine.Ready(x.reply[:0], request); ready {
			x.sendReply(request, &reply, lag)
			return nil
		}
	}
	if request.Writes() {
		if passed, err := x.passOn(x.body); passed || err != nil {
			return err
		}
		return x.answerSQL(request, 0)
	}
	lag, err := x.engine.Confirm(context.Background(), request)
	if err != nil {
		return err
	}
	return x.answerSQL(request, lag)
}

// readyLag outlasts a change of leader, so that a balancer does not drop all nodes at once.
const readyLag = 10 * time.Second

// checkLag also fails for a store that has halted, which falls behind for good.
func (x *exchange) checkLag() error {
	if err := x.engine.Store.Halted(); err != nil {
		return err
	}
	if lag := x.engine.Store.Lag(); lag > readyLag {
		return fault.New(fault.Unavailable, fault.StateUnavailable, "this node has been behind its cluster, or cut off from it, for %s", lag.Round(time.Second))
	}
	return nil
}
