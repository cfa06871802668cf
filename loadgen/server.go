package loadgen

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"tarn/loadgen/process"
)

// catchUpLimit bounds the wait for the executor to take in a large load.
const catchUpLimit = 10 * time.Minute

// A server is tarn or the DuckDB peer, for the requests that set a run up and watch it.
type server struct {
	endpoint
	url    string
	client *http.Client

	// These are set if the run started the server.
	child           *process.Child
	dataDir, pgAddr string
}

func newServer(addr, token string, secure *tls.Config) *server {
	s := &server{
		endpoint: endpoint{addr: addr, token: token}, url: "http://" + addr,
		// A transport of its own takes no proxy from the environment, just as the measuring clients do not.
		client: &http.Client{Transport: &http.Transport{DisableCompression: true, TLSClientConfig: secure, MaxIdleConnsPerHost: ingestProducers}},
	}
	if secure != nil {
		s.url = "https://" + addr
		s.connect = func(ctx context.Context) (net.Conn, error) {
			return (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", addr)
		}
	}
	return s
}

// startTarn starts a server on an empty directory.
func startTarn(ctx context.Context, c Config) (*server, error) {
	addr, err := process.FreeAddr()
	if err != nil {
		return nil, err
	}
	s := newServer(addr, "", nil)
	if s.dataDir, err = os.MkdirTemp(c.Dir, "data-"); err != nil {
		return nil, err
	}
	command := append([]string{c.Tarn, "serve", "--data", s.dataDir}, c.flags...)
	if c.MemoryGB > 0 {
		command = append(command, "--memory-gb", strconv.FormatFloat(c.MemoryGB, 'f', -1, 64))
	}
	if c.chose(attachWorkload) || c.chose(manyFilesWorkload) {
		if err := os.MkdirAll(c.attachDir(), 0o700); err != nil {
			return nil, err
		}
		// Polling would do the refresh that is to be timed.
		command = append(command, "--allow-attach", c.attachDir(), "--attach-poll", "0")
	}
	if c.chose(pgbenchWorkload) {
		if s.pgAddr, err = process.FreeAddr(); err != nil {
			return nil, err
		}
		command = append(command, "--pg-addr", s.pgAddr)
	}
	s.child, err = process.Start(ctx, process.Spec{
		Name: "tarn", Dir: c.Dir, Command: append(command, "--addr", addr), Ready: process.AnswersReady(addr),
	})
	return s, err
}

// close ends a server that the run started, as process.Child.Stop does, and deletes its data.
func (s *server) close(runErr error) error {
	s.client.CloseIdleConnections()
	if s.child == nil {
		return runErr
	}
	return errors.Join(s.child.Stop(runErr), os.RemoveAll(s.dataDir))
}

func (s *server) restart(ctx context.Context, remove ...string) error {
	s.client.CloseIdleConnections()
	return s.child.Restart(ctx, remove...)
}

// takePeakMemory is 0 unless the run started the server.
func (s *server) takePeakMemory() int64 {
	if s.child == nil {
		return 0
	}
	return s.child.TakePeakMemory()
}

func (s *server) open(ctx context.Context, method, target string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.url+target, body)
	if err != nil {
		return nil, err
	}
	if s.token != "" {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	return s.client.Do(req)
}

// send returns the answer whatever its status.
func (s *server) send(ctx context.Context, method, target string, body io.Reader) (*answer, error) {
	resp, err := s.open(ctx, method, target, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	a := &answer{status: int64(resp.StatusCode), commit: -1}
	a.elapsed, _ = parseNumber([]byte(resp.Header.Get("Elapsed-Ns"))) // only the DuckDB peer sends it
	if a.body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes)); err != nil {
		return nil, fmt.Errorf("read the answer to %s %s: %w", method, target, err)
	}
	return a, nil
}

// ask returns a successful answer. With a body it posts. For as long as patience lasts,
// it asks again after a time-out.
func (s *server) ask(ctx context.Context, target, body string, patience time.Duration) (*answer, error) {
	sent := &request{target: []byte(target), body: []byte(body)}
	for deadline := now().add(patience); ; {
		a, err := s.send(ctx, sent.method(), target, strings.NewReader(body))
		switch {
		case err != nil || a.status == http.StatusOK:
			return a, err
		case a.status != http.StatusGatewayTimeout || now() >= deadline:
			return nil, wrongAnswer(errStatus, sent, a)
		}
	}
}

func (s *server) call(ctx context.Context, target, body string) ([]byte, error) {
	a, err := s.ask(ctx, target, body, 0)
	if err != nil {
		return nil, err
	}
	return a.body, nil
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

// expect runs a query past the cache, waits for the executor if need be, and checks the rows.
func (s *server) expect(ctx context.Context, query, want string) error {
	a, err := s.ask(ctx, uncachedTarget, query, catchUpLimit)
	if err != nil {
		return err
	}
	if err := checkBody(a, []byte(want)); err != nil {
		return wrongAnswer(err, &request{target: []byte(uncachedTarget), body: []byte(query)}, a)
	}
	return nil
}

const uncachedTarget = "/sql?cache=off"

// An outcome is the answer to a request that writes.
type outcome struct {
	Rows   int   `json:"rows"`
	Commit int64 `json:"commit"`
}

func (s *server) execute(ctx context.Context, statement string) (outcome, error) {
	var o outcome
	err := s.callJSON(ctx, "/sql", statement, &o)
	return o, err
}

// post sends a body that need not be text, and returns the outcome.
func (s *server) post(ctx context.Context, target string, body io.Reader) (o outcome, err error) {
	a, err := s.send(ctx, http.MethodPost, target, body)
	if err != nil {
		return o, err
	}
	if a.status != http.StatusOK || json.Unmarshal(a.body, &o) != nil {
		return o, fmt.Errorf("%w\n  request: POST %s\n  answer:  %s", errStatus, target, a)
	}
	return o, nil
}

func (s *server) postFile(ctx context.Context, target, path string) (outcome, error) {
	file, err := os.Open(path)
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = file.Close() }()
	return s.post(ctx, target, file)
}
