package drive

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tarn/loadgen/drive/process"
)

const (
	// Uncached is the target of a query that no cache may answer.
	Uncached = "/sql?cache=off"
	// catchUpLimit bounds the wait for the executor to take in a large load.
	catchUpLimit = 10 * time.Minute
	// keptConnections is above any workload's producers, so that none opens a connection while measured.
	keptConnections = 32
)

// errTimedOut is the ErrStatus of a 504.
var errTimedOut = fmt.Errorf("%w", ErrStatus)

// A Server is tarn or a peer that speaks HTTP, for the requests that set a run up and watch it.
type Server struct {
	Endpoint
	// These are set if the run started the server.
	Child   *process.Child
	DataDir string

	url    string
	client *http.Client
}

// NewServer is one that is already running.
func NewServer(addr, token string, secure *tls.Config) *Server {
	// A transport of its own takes no proxy from the environment, just as the measuring clients do not.
	own := &http.Transport{DisableCompression: true, TLSClientConfig: secure, MaxIdleConnsPerHost: keptConnections}
	s := &Server{Endpoint: Endpoint{Addr: addr, Token: token}, url: "http://" + addr}
	s.client = &http.Client{Transport: own}
	if secure != nil {
		s.url = "https://" + addr
		s.Connect = func(ctx context.Context) (net.Conn, error) {
			return (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", addr)
		}
	}
	return s
}

// StartServer runs the command that args gives for a free address and a new directory, and waits for /ready.
func StartServer(ctx context.Context, spec process.Spec, token string, args func(*Server) []string) (*Server, error) {
	addr, err := process.FreeAddr()
	if err != nil {
		return nil, err
	}
	s := NewServer(addr, token, nil)
	if s.DataDir, err = os.MkdirTemp(spec.Dir, "data-"); err != nil {
		return nil, err
	}
	if spec.Data != "" {
		if err := os.CopyFS(s.DataDir, os.DirFS(spec.Data)); err != nil {
			return nil, err
		}
	}
	spec.Command = args(s)
	spec.Ready = func(ctx context.Context) bool {
		_, err := s.Call(ctx, "/ready", "")
		return err == nil
	}
	if s.Child, err = process.Start(ctx, spec); err != nil {
		return nil, err
	}
	return s, nil
}

// Close ends a server that the run started, as process.Child.Stop does, and deletes its data.
func (s *Server) Close(runErr error) error {
	s.client.CloseIdleConnections()
	if s.Child == nil {
		return runErr
	}
	return errors.Join(s.Child.Stop(runErr), os.RemoveAll(s.DataDir))
}

// Restart is that of process.Child.
func (s *Server) Restart(ctx context.Context, remove ...string) error {
	s.client.CloseIdleConnections()
	return s.Child.Restart(ctx, remove...)
}

// Open leaves the response for the caller to read and close.
func (s *Server) Open(ctx context.Context, method, target string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.url+target, body)
	if err != nil {
		return nil, err
	}
	if s.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.Token)
	}
	if typed, ok := body.(typedBody); ok {
		req.Header.Set("Content-Type", typed.contentType)
	}
	return s.client.Do(req)
}

// Send returns the answer whatever its status.
func (s *Server) Send(ctx context.Context, method, target string, body io.Reader) (*Answer, error) {
	resp, err := s.Open(ctx, method, target, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	a := &Answer{Status: int64(resp.StatusCode), Commit: -1}
	a.Elapsed, _ = parseNumber([]byte(resp.Header.Get("Elapsed-Ns"))) // only the DuckDB peer sends it
	if a.Body, err = io.ReadAll(io.LimitReader(resp.Body, MaxAnswerBytes+1)); err != nil {
		return nil, fmt.Errorf("read the answer to %s %s: %w", method, target, err)
	}
	if len(a.Body) > MaxAnswerBytes {
		return nil, fmt.Errorf("the answer is over %d MiB", MaxAnswerBytes>>20)
	}
	return a, nil
}

// Call returns a successful answer. With a body it posts.
func (s *Server) Call(ctx context.Context, target, body string) (*Answer, error) {
	sent := &Request{Target: []byte(target), Body: []byte(body)}
	a, err := s.Send(ctx, sent.method(), target, strings.NewReader(body))
	switch {
	case err != nil || a.Status == http.StatusOK:
		return a, err
	case a.Status == http.StatusGatewayTimeout:
		return nil, WrongAnswer(errTimedOut, sent, a)
	}
	return nil, WrongAnswer(ErrStatus, sent, a)
}

// CallJSON decodes the answer.
func (s *Server) CallJSON(ctx context.Context, target, body string, into any) error {
	a, err := s.Call(ctx, target, body)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(a.Body, into); err != nil {
		return fmt.Errorf("%s answered %s: %w", target, Excerpt(a.Body), err)
	}
	return nil
}

// Expect checks the answer to the byte.
func (s *Server) Expect(ctx context.Context, target, body, want string) error {
	a, err := s.Call(ctx, target, body)
	if err != nil {
		return err
	}
	if err := a.WantBody([]byte(want)); err != nil {
		return WrongAnswer(err, &Request{Target: []byte(target), Body: []byte(body)}, a)
	}
	return nil
}

// ExpectRow runs a query past the cache, waits for the executor if need be, and checks its one row.
func (s *Server) ExpectRow(ctx context.Context, query, format string, values ...any) error {
	for deadline := Now().Add(catchUpLimit); ; {
		err := s.Expect(ctx, Uncached, query, "["+fmt.Sprintf(format, values...)+"]")
		if !errors.Is(err, errTimedOut) || Now() >= deadline {
			return err
		}
	}
}

// Execute runs statements.
func (s *Server) Execute(ctx context.Context, statements string) error {
	var reply any
	return s.CallJSON(ctx, "/sql", statements, &reply)
}

// An Outcome is the answer to a request that writes.
type Outcome struct {
	Rows, Commit int64
}

// Post sends a body that need not be text.
func (s *Server) Post(ctx context.Context, target string, body io.Reader) (o Outcome, err error) {
	a, err := s.Send(ctx, http.MethodPost, target, body)
	if err != nil {
		return o, err
	}
	if a.Status != http.StatusOK || json.Unmarshal(a.Body, &o) != nil {
		return o, fmt.Errorf("%w\n  request: POST %s\n  answer:  %s", ErrStatus, target, a)
	}
	return o, nil
}

// AppendFile loads a file into a table.
func (s *Server) AppendFile(ctx context.Context, table, path string) (Outcome, error) {
	file, err := os.Open(path)
	if err != nil {
		return Outcome{}, err
	}
	defer func() { _ = file.Close() }()
	return s.Post(ctx, "/append/"+url.PathEscape(table), file)
}

// AppendFiles loads files of a directory as one commit. A folder such as year=2026 in a name fills that column.
func (s *Server) AppendFiles(ctx context.Context, table, dir string, names []string) (Outcome, error) {
	body, pipe := io.Pipe()
	defer func() { _ = body.Close() }() // which ends the writer
	form := multipart.NewWriter(pipe)
	go func() { pipe.CloseWithError(writeParts(form, dir, names)) }()
	target := "/append/" + url.PathEscape(table) + "?partitions=known"
	return s.Post(ctx, target, typedBody{body, form.FormDataContentType()})
}

// A typedBody is sent with a Content-Type.
type typedBody struct {
	io.Reader
	contentType string
}

func writeParts(form *multipart.Writer, dir string, names []string) error {
	for _, name := range names {
		part, err := form.CreateFormFile("file", name)
		if err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		_, err = io.Copy(part, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return form.Close()
}

// Settle empties the tail, and waits up to limit for the background work to end.
func (s *Server) Settle(ctx context.Context, limit time.Duration) error {
	if err := s.Execute(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	return s.AwaitQuiet(ctx, limit)
}
