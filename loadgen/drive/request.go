package drive

import "strconv"

// A Request is what varies between the HTTP requests of a probe. Its slices are reused.
type Request struct {
	Target []byte // path and query
	Body   []byte // empty for a GET
	raw    bool   // the body is a whole request in a peer's protocol
}

func (r *Request) method() string {
	if len(r.Body) == 0 {
		return "GET"
	}
	return "POST"
}

// appendWire appends the request as it is sent.
func (r *Request) appendWire(dst []byte, host, token string) []byte {
	if r.raw {
		return append(dst, r.Body...)
	}
	dst = append(dst, r.method()...)
	dst = append(dst, ' ')
	dst = append(dst, r.Target...)
	dst = append(dst, " HTTP/1.1\r\nHost: "...)
	dst = append(dst, host...)
	if token != "" {
		dst = append(append(dst, "\r\nAuthorization: Bearer "...), token...)
	}
	if len(r.Body) > 0 {
		dst = append(dst, "\r\nContent-Length: "...)
		dst = strconv.AppendInt(dst, int64(len(r.Body)), 10)
	}
	dst = append(dst, "\r\n\r\n"...)
	return append(dst, r.Body...)
}

func (r *Request) String() string {
	if r.raw {
		return string(r.Target) + " " + Excerpt(r.Body)
	}
	line := r.method() + " " + string(r.Target)
	if len(r.Body) == 0 {
		return line
	}
	return line + " " + Excerpt(r.Body)
}
