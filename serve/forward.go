package serve

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/store"
)

const (
	// forwardedHeader keeps a request from being passed on twice. A node that does not lead answers 421.
	forwardedHeader = "Tarn-Forwarded"
	// heldBytes is the size up to which a body is kept, so that it can go to another leader.
	heldBytes = 64 << 10
	// forwardPatience outlasts a change of leader.
	forwardPatience = 5 * time.Second
	forwardPause    = 50 * time.Millisecond
)

var (
	requestHeaders = []string{"Authorization", "Content-Type", "Content-Encoding", "Accept", "Accept-Encoding", "If-None-Match"}
	replyHeaders   = []string{
		"Content-Type", "Content-Encoding", "Tarn-Commit", "Tarn-Cache", "Tarn-Age-Ms", "ETag", "Retry-After", "Allow", "WWW-Authenticate", "Vary", "X-Content-Type-Options",
	}
)

// newForwarder trusts the system's authorities, and the chain that this node itself presents.
func newForwarder(own *tls.Config) *http.Transport {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: time.Second}).DialContext, TLSHandshakeTimeout: stallLimit,
		DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: idleLimit / 2,
	}
	if own == nil {
		return transport
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, chain := range own.Certificates {
		for _, raw := range chain.Certificate {
			if certificate, err := x509.ParseCertificate(raw); err == nil {
				roots.AddCert(certificate)
			}
		}
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport
}

// passOn has the leader answer, and reports false if that is this node. held is the body if it has
// been read. A request is sent again only if it is certain that nothing was done.
func (x *exchange) passOn(held []byte) (passed bool, err error) {
	data := x.engine.Store
	if data.Leads() {
		return false, nil
	}
	for began := time.Now(); ; time.Sleep(forwardPause) {
		leader, err := data.AwaitLeader(context.Background())
		if leader == nil {
			if held != nil {
				x.ctx.Request.SetBodyStream(bytes.NewReader(held), len(held))
				x.input = bodyReader{ctx: x.ctx, left: int64(len(held)), ended: len(held) == 0}
			}
			return false, err
		}
		if x.header(forwardedHeader) != nil {
			x.fail(fault.New(fault.Unavailable, fault.StateUnavailable, "this node does not lead"))
			x.ctx.SetStatusCode(http.StatusMisdirectedRequest)
			return true, nil
		}
		if held == nil && (x.input.ended || x.input.left > 0 && x.input.left <= heldBytes) {
			if held, err = io.ReadAll(&x.input); err != nil {
				return true, err
			}
		}
		untouched, err := x.forward(leader, held)
		if !untouched {
			return true, err
		}
		if held == nil && x.input.read > 0 || time.Since(began) > forwardPatience {
			return true, fault.New(fault.Unavailable, fault.StateUnavailable, "the leader at %s did not take the request, and nothing was written; send it again: %w", leader.URL, err)
		}
	}
}

func (x *exchange) forward(leader *store.Leader, held []byte) (untouched bool, err error) {
	ctx, cancel := context.WithCancel(leader.Reign)
	request, err := http.NewRequestWithContext(ctx, string(x.ctx.Method()), leader.URL, nil)
	if err != nil {
		cancel()
		return false, err
	}
	request.URL.Opaque, request.URL.RawQuery, request.Host = string(x.path), string(x.rawQuery), string(x.ctx.Request.Header.Host())
	request.Header.Set(forwardedHeader, "1")
	for _, name := range requestHeaders {
		if value := x.header(name); value != nil {
			request.Header.Set(name, string(value))
		}
	}
	body := &lentBody{from: &x.input}
	if request.ContentLength = x.input.left; held != nil {
		body.from, request.ContentLength = bytes.NewReader(held), int64(len(held))
	}
	if request.ContentLength != 0 {
		request.Body = body
	}
	reply, connected, err := x.roundTrip(request, cancel, held != nil)
	// A refusal may come while the body is being sent, and ending that early would break the connection.
	defer func() { _ = body.takeBack() }()
	if err != nil {
		cancel()
		if readErr := body.takeBack(); readErr != nil {
			return false, readErr
		} else if !connected {
			return true, err
		}
		return false, errLeaderSilent(leader, err)
	}
	answer := cancelling{reply.Body, cancel}
	if reply.StatusCode == http.StatusMisdirectedRequest {
		return true, errors.Join(errors.New("it no longer leads"), answer.Close())
	}
	if err := x.relay(reply, answer); err != nil {
		return false, errLeaderSilent(leader, err)
	}
	return false, nil
}

// roundTrip lets the leader see a hang-up, which stops a statement there, once the body is whole.
func (x *exchange) roundTrip(request *http.Request, cancel func(), whole bool) (reply *http.Response, connected bool, err error) {
	if whole && !bytes.HasPrefix(x.path, []byte("/append/")) {
		client, done := x.waiting()
		defer done()
		defer context.AfterFunc(client, cancel)()
	}
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected = true }}
	transport := *x.server.forwarder.Load()
	reply, err = transport().RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	return reply, connected, err
}

func errLeaderSilent(leader *store.Leader, err error) error {
	return fault.New(fault.Unavailable, fault.StateInDoubt, "the leader at %s did not answer, so the outcome is unknown; a retry is safe with producer and seq: %w", leader.URL, err)
}

// relay waits for the write to reach this node, so that even a read with stale_ms finds its table.
func (x *exchange) relay(reply *http.Response, body io.ReadCloser) error {
	if reply.ContentLength < 0 || reply.ContentLength > heldBytes {
		x.stream(body, reply.ContentLength)
	} else if whole, err := io.ReadAll(body); errors.Join(err, body.Close()) != nil {
		return err
	} else {
		x.ctx.SetBody(whole)
	}
	if x.ctx.SetStatusCode(reply.StatusCode); reply.StatusCode >= http.StatusBadRequest {
		x.outcome = failed
	}
	for _, name := range replyHeaders {
		for _, value := range reply.Header.Values(name) {
			x.ctx.Response.Header.Add(name, value)
		}
	}
	if commit, err := strconv.ParseUint(reply.Header.Get("Tarn-Commit"), 10, 64); err == nil {
		// The write stands even if this node stays behind, and its reads keep their promises.
		_ = x.engine.Store.Await(context.Background(), schema.Commit(commit))
	}
	return nil
}

type cancelling struct {
	io.ReadCloser
	cancel func()
}

func (c cancelling) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

// lentBody keeps net/http, which may go on reading after the reply, away from a pooled exchange.
type lentBody struct {
	mu      sync.Mutex
	from    io.Reader
	failure error
}

func (b *lentBody) Read(buffer []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.from == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.from.Read(buffer)
	if err != io.EOF {
		b.failure = err
	}
	return n, err
}

func (b *lentBody) Close() error { return nil }

// takeBack returns what went wrong on the client's side.
func (b *lentBody) takeBack() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.from = nil
	return b.failure
}
