package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"tarn/internal/base/fault"
	"tarn/internal/node"
	"tarn/internal/node/access"
)

// serveTransaction commits what a follower's Postgres or Flight door passes on.
func serveTransaction(x *exchange) error {
	config := &x.server.config
	if err := cmp.Or(admitPost(x, node.Committing), x.target.noParameters(), x.body.bound(2*config.MaxLoadBytes, "twice --max-load-gb")); err != nil {
		return err
	}
	reply, err := x.node.CommitForwarded(&x.caller, &x.body, config.MaxBodyBytes, config.MaxLoadBytes)
	if err != nil {
		return err
	}
	x.response.setCommit(reply.Commit)
	x.ctx.SetContentType("application/x-ndjson")
	x.response.sendBody(reply)
	return nil
}

// Forward is a node.Forwarder.
func (s *Server) Forward(ctx context.Context, leader *node.NotLeader, as access.Principal, body io.Reader) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	stopWatching := context.AfterFunc(leader.Term, cancel)
	done := func() {
		stopWatching()
		cancel()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, leader.URL+"/transaction", io.NopCloser(body))
	if err != nil {
		done()
		return nil, err
	}
	request.Header.Set(forwardedHeader, "1")
	if token := s.guard.Load().keyring.SecretOf(as); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, connected, err := s.roundTrip(request)
	if err != nil {
		if done(); !connected {
			return nil, fmt.Errorf("%w: %w", node.ErrNotTaken, err)
		}
		return nil, leader.Silent(err)
	}
	answer := closing{reply.Body, func() {
		_ = reply.Body.Close()
		done()
	}}
	if reply.StatusCode == http.StatusOK {
		return answer, nil
	}
	defer answer.release()
	return nil, refusalOf(leader, reply)
}

func refusalOf(leader *node.NotLeader, reply *http.Response) error {
	if reply.StatusCode == http.StatusMisdirectedRequest {
		return fmt.Errorf("%w: it no longer leads", node.ErrNotTaken)
	}
	var refusal struct{ Error, SQLState string }
	if err := json.NewDecoder(io.LimitReader(reply.Body, heldBytes)).Decode(&refusal); err != nil {
		return leader.Silent(fmt.Errorf("status %d: %w", reply.StatusCode, err))
	}
	return fault.New(fault.Unavailable, cmp.Or(refusal.SQLState, fault.StateUnavailable), "the leader at %s: %s", leader.URL, refusal.Error)
}
