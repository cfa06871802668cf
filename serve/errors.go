package serve

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/valyala/fasthttp"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/node"
)

var statuses = map[fault.Kind]int{
	fault.Internal: 500, fault.Invalid: 400, fault.Unauthenticated: 401, fault.Forbidden: 403, fault.NotFound: 404,
	fault.Conflict: 409, fault.TooLarge: 413, fault.Overloaded: 429, fault.Unavailable: 503, fault.Timeout: 504, fault.DiskFull: 507,
}

// wrongMethod refuses a method, and lists those that the route has.
type wrongMethod string

func (allowed wrongMethod) Error() string { return "this route takes only " + string(allowed) }

func (r *response) fail(err error) {
	kind, _ := fault.Classify(err)
	status, header := statuses[kind], &r.ctx.Response.Header
	var allowed wrongMethod
	switch {
	case errors.As(err, &allowed):
		status = fasthttp.StatusMethodNotAllowed
		header.Set("Allow", string(allowed))
	case kind == fault.Unauthenticated:
		header.Set("WWW-Authenticate", "Bearer")
	case kind == fault.Overloaded, kind == fault.Unavailable:
		header.Set("Retry-After", "1")
	}
	r.outcome = failed
	r.ctx.SetStatusCode(status)
	r.sendJSON(errorBody(err))
}

func errorBody(err error) []byte {
	_, state := fault.Classify(err)
	if errors.As(err, new(wrongMethod)) {
		state = fault.StateUnsupported
	}
	body := format.AppendString([]byte(`{"error":`), bytes.ToValidUTF8([]byte(err.Error()), []byte("\ufffd")))
	body = format.AppendString(append(body, `,"sqlstate":`...), state)
	var conflict *node.MarkError
	if errors.As(err, &conflict) {
		body = strconv.AppendUint(append(body, `,"mark":`...), conflict.Mark, 10)
	}
	return append(body, '}')
}
