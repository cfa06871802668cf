package serve

import (
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/valyala/fasthttp"

	"tarn/serve/console"
)

func (x *exchange) consolePage() error { return x.sendConsoleFile(console.Page) }

func (x *exchange) consoleFile() error { return x.sendConsoleFile(string(x.rest)) }

// sendConsoleFile ignores parameters, which sites add to the links that they show.
func (x *exchange) sendConsoleFile(name string) error {
	content, contentType, found := console.File(name)
	if !found {
		return x.notFound()
	}
	if !x.ctx.IsGet() && !x.ctx.IsHead() {
		return wrongMethod("GET")
	}
	header, tag := &x.ctx.Response.Header, fmt.Sprintf(`"%x"`, xxhash.Sum64(content))
	header.Set("Content-Security-Policy", console.Policy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	// A page that opens the console keeps no handle with which to steer it.
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("ETag", tag)
	if strings.Contains(string(x.header("If-None-Match")), tag) {
		x.ctx.SetStatusCode(fasthttp.StatusNotModified)
		return nil
	}
	x.ctx.SetContentType(contentType)
	x.ctx.SetBody(content)
	return nil
}
