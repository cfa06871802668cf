package serve

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"tarn/internal/base/fault"
	"tarn/internal/node"
)

// Access says who may use a server.
type Access struct {
	// With no token set, every request has the administrator's rights.
	ReadToken, WriteToken, AdminToken string
	// Origins lists the web pages, besides the server's own, that may call it. "*" is any.
	Origins []string
	// Hosts lists the names, besides localhost, under which a server without tokens answers.
	Hosts []string
}

type guard struct {
	Access
	tokens []token
	// vary lists the headers of a request that an answer depends on.
	vary []byte
	// lastHost is a Host header that has passed.
	lastHost atomic.Pointer[string]
}

// digest stands for a token, so that a comparison's time does not depend on a length either.
type digest [sha256.Size]byte

type token struct {
	digest digest
	role   node.Role
}

func newGuard(access Access) *guard {
	g := &guard{Access: access, vary: []byte("Accept, Accept-Encoding")}
	if len(access.Origins) > 0 {
		g.vary = append(g.vary, ", Origin"...)
	}
	for i, secret := range []string{access.ReadToken, access.WriteToken, access.AdminToken} {
		if secret != "" {
			g.tokens = append(g.tokens, token{sha256.Sum256([]byte(secret)), node.Reader + node.Role(i)})
		}
	}
	return g
}

func forbidden(format string, args ...any) error {
	return fault.New(fault.Forbidden, fault.StateForbidden, format, args...)
}

// admit gives a request its role. It answers a browser's preflight itself.
func (g *guard) admit(x *exchange) (answered bool, err error) {
	if len(g.tokens) == 0 {
		if err := g.checkHost(x.ctx.Request.Header.Host()); err != nil {
			return false, err
		}
	}
	if answered, err := g.checkOrigin(x); answered || err != nil {
		return answered, err
	}
	if len(g.tokens) == 0 {
		x.role = node.Admin
		return false, nil
	}
	scheme, secret, _ := bytes.Cut(x.header("Authorization"), []byte{' '})
	x.token = sha256.Sum256(bytes.TrimSpace(secret))
	x.role = g.roleOf(x.token)
	if x.role == 0 || !bytes.EqualFold(scheme, []byte("Bearer")) {
		return false, fault.New(fault.Unauthenticated, fault.StateNoToken, "the token is missing or wrong; send the header Authorization: Bearer <token>")
	}
	return false, nil
}

// roleOf returns 0 for a token that gives no rights.
func (g *guard) roleOf(given digest) (role node.Role) {
	if len(g.tokens) == 0 {
		return node.Admin
	}
	for _, known := range g.tokens {
		role = node.Role(subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(given[:], known.digest[:]), int(known.role), int(role)))
	}
	return role
}

// checkHost stops a page whose own name has been pointed at this machine. An address is no such name.
func (g *guard) checkHost(header []byte) error {
	if last := g.lastHost.Load(); last != nil && *last == string(header) {
		return nil
	}
	whole := string(header)
	host, _, err := net.SplitHostPort(whole)
	if err != nil {
		host = strings.Trim(whole, "[]")
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	_, notAddress := netip.ParseAddr(host)
	if notAddress != nil && host != "" && host != "localhost" && !strings.HasSuffix(host, ".localhost") &&
		!slices.ContainsFunc(g.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) }) {
		return forbidden("a server without tokens does not answer to the Host %q; set a token, or name it with --allow-host", fault.Excerpt(host))
	}
	g.lastHost.Store(&whole)
	return nil
}

func (g *guard) checkOrigin(x *exchange) (answered bool, err error) {
	if len(g.Origins) > 0 {
		x.ctx.Response.Header.Set("Vary", "Origin")
	}
	origin := x.header("Origin")
	if origin == nil {
		// An image or a script tag sends no Origin.
		if site := x.header("Sec-Fetch-Site"); string(site) == "cross-site" || string(site) == "same-site" {
			return false, forbidden("a request from another site's page is refused; call it with fetch() from a page that --cors-origin names")
		}
		return false, nil
	}
	if _, host, _ := bytes.Cut(origin, []byte("://")); len(host) > 0 && bytes.EqualFold(host, x.ctx.Request.Header.Host()) {
		return false, nil
	}
	if !slices.ContainsFunc(g.Origins, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, string(origin)) }) {
		return false, forbidden("a request from the origin %q is refused; --cors-origin allows one", fault.Excerpt(origin))
	}
	header := &x.ctx.Response.Header
	header.SetBytesV("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Tarn-Commit, Tarn-Cache, Tarn-Age-Ms, Tarn-Next, ETag, Retry-After")
	if !x.ctx.IsOptions() {
		return false, nil
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Content-Encoding, If-None-Match, Last-Event-ID")
	header.Set("Access-Control-Max-Age", "600")
	x.ctx.SetStatusCode(fasthttp.StatusNoContent)
	return true, nil
}
