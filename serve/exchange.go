package serve

import (
	"bytes"
	"errors"
	"strconv"
	"sync"

	"github.com/valyala/fasthttp"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/node"
	"tarn/internal/store"
)

// exchange is one request and its reply. It is pooled with its buffers, so whatever outlasts
// the request must be copied out of them.
type exchange struct {
	server *Server
	engine *node.Engine
	ctx    *fasthttp.RequestCtx
	role   node.Role
	token  digest
	// path and rawQuery are as they were sent, since fasthttp's own would merge a%2Fb with a/b.
	path, rawQuery []byte
	// route indexes routes, or is just past them. rest is the path after the route's name.
	route   int
	rest    []byte
	outcome outcome
	input   bodyReader
	// reserved is this request's share of Server.bodyBytes.
	reserved int64

	// decoded backs the parts of the URL.
	decoded, body, reply []byte
	lookupRequest        node.LookupRequest
	sqlRequest           node.Request
	digits               [40]byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (s *Server) newExchange(ctx *fasthttp.RequestCtx) *exchange {
	x := exchanges.Get().(*exchange)
	x.server, x.ctx, x.decoded, x.reserved = s, ctx, x.decoded[:0], 0
	x.route, x.outcome = len(routes), succeeded
	if x.path, x.rawQuery, _ = bytes.Cut(ctx.Request.Header.RequestURI(), []byte{'?'}); !bytes.HasPrefix(x.path, []byte{'/'}) {
		x.path = ctx.URI().PathOriginal()
	}
	// Any reply, an error too, can be outdated by the next commit, so a proxy must ask again.
	ctx.Response.Header.SetCanonical(cacheControlHeader, noCache)
	length := ctx.Request.Header.ContentLength()
	x.input = bodyReader{ctx: ctx, left: int64(length), ended: length == 0 || length < -1}
	return x
}

// maxPooledBytes keeps the buffers of one huge request from staying in the pool.
const maxPooledBytes = 128 << 10

func (x *exchange) finish() {
	if !x.input.ended && !x.input.dropSmallRest() {
		x.linger()
	}
	if x.reserved > 0 {
		x.server.bodyBytes.Add(-x.reserved)
	}
	if x.sqlRequest.Params = nil; max(cap(x.body), cap(x.reply)) <= maxPooledBytes {
		exchanges.Put(x)
	}
}

var statuses = map[fault.Kind]int{
	fault.Internal: 500, fault.Invalid: 400, fault.Unauthenticated: 401, fault.Forbidden: 403, fault.NotFound: 404,
	fault.Conflict: 409, fault.TooLarge: 413, fault.Overloaded: 429, fault.Unavailable: 503, fault.Timeout: 504, fault.DiskFull: 507,
}

// wrongMethod refuses a method, and lists those that the route has.
type wrongMethod string

func (allowed wrongMethod) Error() string { return "this route takes only " + string(allowed) }

func (x *exchange) fail(err error) {
	kind, _ := fault.Classify(err)
	status, header := statuses[kind], &x.ctx.Response.Header
	var allowed wrongMethod
	switch {
	case errors.As(err, &allowed):
		status = fasthttp.StatusMethodNotAllowed
		header.Set("Allow", string(allowed))
	case kind == fault.Unauthenticated:
		header.Set("WWW-Authenticate", "Bearer")
	case kind == fault.Overloaded, kind == fault.Unavailable:
		header.Set("Retry-After", "1")
	case kind == fault.Internal:
		x.server.config.Logger.Error("a request failed", "path", fault.Excerpt(x.path), "cause", err)
	}
	x.outcome = failed
	x.ctx.SetStatusCode(status)
	x.sendJSON(errorBody(err))
}

func errorBody(err error) []byte {
	_, state := fault.Classify(err)
	if errors.As(err, new(wrongMethod)) {
		state = fault.StateUnsupported
	}
	body := format.AppendString([]byte(`{"error":`), bytes.ToValidUTF8([]byte(err.Error()), []byte("\ufffd")))
	body = format.AppendString(append(body, `,"sqlstate":`...), state)
	var conflict *store.MarkError
	if errors.As(err, &conflict) {
		body = strconv.AppendUint(append(body, `,"mark":`...), conflict.Mark, 10)
	}
	return append(body, '}')
}

func (x *exchange) onlyGet() error {
	if !x.ctx.IsGet() && !x.ctx.IsHead() {
		return wrongMethod("GET")
	}
	return x.eachParameter(func(_, _ []byte) (bool, error) { return false, nil })
}
