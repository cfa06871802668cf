package loadgen

import "strconv"

// A request is what varies between the HTTP requests of a probe. Its slices are reused.
type request struct {
	target []byte // path and query
	body   []byte // empty for a GET
	raw    bool   // the body is a whole request in a peer's protocol
}

func (r *request) method() string {
	if len(r.body) == 0 {
		return "GET"
	}
	return "POST"
}

// appendWire appends the request as it is sent.
func (r *request) appendWire(dst []byte, host, token string) []byte {
	if r.raw {
		return append(dst, r.body...)
	}
	dst = append(dst, r.method()...)
	dst = append(dst, ' ')
	dst = append(dst, r.target...)
	dst = append(dst, " HTTP/1.1\r\nHost: "...)
	dst = append(dst, host...)
	if token != "" {
		dst = append(append(dst, "\r\nAuthorization: Bearer "...), token...)
	}
	if len(r.body) > 0 {
		dst = append(dst, "\r\nContent-Length: "...)
		dst = strconv.AppendInt(dst, int64(len(r.body)), 10)
	}
	dst = append(dst, "\r\n\r\n"...)
	return append(dst, r.body...)
}

func (r *request) String() string {
	if r.raw {
		return string(r.target) + " " + excerpt(r.body)
	}
	line := r.method() + " " + string(r.target)
	if len(r.body) == 0 {
		return line
	}
	return line + " " + excerpt(r.body)
}
