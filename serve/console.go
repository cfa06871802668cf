package serve

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/valyala/fasthttp"

	"tarn/serve/console"
)

// serveConsole ignores parameters, which sites add to the links that they show.
func serveConsole(x *exchange) error {
	content, contentType, found := console.File(cmp.Or(string(x.target.rest), console.Page))
	if !found {
		return notFound(x)
	}
	if !x.isGet() {
		return wrongMethod("GET")
	}
	reply, tag := &x.ctx.Response.Header, fmt.Sprintf(`"%x"`, xxhash.Sum64(content))
	reply.Set("Content-Security-Policy", console.Policy)
	reply.Set("X-Frame-Options", "DENY")
	reply.Set("X-Content-Type-Options", "nosniff")
	// A page that opens the console keeps no handle with which to steer it.
	reply.Set("Cross-Origin-Opener-Policy", "same-origin")
	reply.Set("ETag", tag)
	if strings.Contains(string(header(x.ctx, "If-None-Match")), tag) {
		x.ctx.SetStatusCode(fasthttp.StatusNotModified)
		return nil
	}
	x.ctx.SetContentType(contentType)
	x.ctx.SetBody(content)
	return nil
}
