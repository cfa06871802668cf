package loadgen

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A server is the measured server, for the requests that set a run up and watch it.
type server struct {
	host   string
	client *http.Client
}

func newServer(host string) *server {
	// A transport of its own takes no proxy from the environment, just as the measuring clients do not.
	return &server{host: host, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
}

func (s *server) close() { s.client.CloseIdleConnections() }

// call returns the body of a successful answer. With a body it posts.
func (s *server) call(ctx context.Context, target, body string) ([]byte, error) {
	sent := &request{target: []byte(target), body: []byte(body)}
	req, err := http.NewRequestWithContext(ctx, sent.method(), "http://"+s.host+target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("read the answer to %s: %w", sent, err)
	}
	if resp.StatusCode != http.StatusOK {
		return nil, wrongAnswer(errStatus, sent, &answer{status: int64(resp.StatusCode), commit: -1, body: reply})
	}
	return reply, nil
}

func (s *server) callJSON(ctx context.Context, target, body string, into any) error {
	reply, err := s.call(ctx, target, body)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(reply, into); err != nil {
		return fmt.Errorf("%s answered %s: %w", target, excerpt(reply), err)
	}
	return nil
}

// An outcome is the answer to a statement that is not a query.
type outcome struct {
	Rows   int   `json:"rows"`
	Commit int64 `json:"commit"`
}

func (s *server) execute(ctx context.Context, statement string) (outcome, error) {
	var o outcome
	err := s.callJSON(ctx, "/sql", statement, &o)
	return o, err
}
