package serve_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"tarn/internal/testkit/tarntest"
)

func TestAProxyMustAskAgainForEveryReply(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Serve.Access.Origins = []string{"https://app.example"} })
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	const query, negotiated = "/sql?q=FROM+t", "Accept, Accept-Encoding, Origin"
	unchanged := server.Do("GET", query, "", "If-None-Match: "+server.Do("GET", query, "").Header.Get("ETag"))
	if unchanged.Status != http.StatusNotModified || unchanged.Header.Get("Vary") != negotiated || unchanged.Header.Get("Cache-Control") != "no-cache" {
		t.Errorf("got %d %v", unchanged.Status, unchanged.Header)
	}
	for path, vary := range map[string]string{
		query: negotiated, "/lookup/t/1": negotiated, "/lookup/absent/1": "Origin", "/tables": "Origin", "/export/t": "Origin",
		"/check": "Origin", "/backup": "Origin", "/queries": "Origin", "/metrics": "Origin", "/nowhere": "Origin", "/ready": "", "/": "",
	} {
		header := server.Do("GET", path, "").Header
		if _, err := http.ParseTime(header.Get("Date")); err != nil || header.Get("Cache-Control") != "no-cache" || !strings.Contains(header.Get("Vary"), vary) {
			t.Errorf("%s: %v", path, header)
		}
	}
}

func TestBodiesMayBeCompressed(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Serve.MaxBodyBytes = 1 << 20 })
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (7)")
	for coding, compress := range map[string]func(dst, src []byte) []byte{
		"gzip": fasthttp.AppendGzipBytes, "GZIP": fasthttp.AppendGzipBytes, "zstd": fasthttp.AppendZstdBytes,
		"deflate": fasthttp.AppendDeflateBytes, "br": fasthttp.AppendBrotliBytes,
	} {
		header := "Content-Encoding: " + coding
		packed := func(body string, size int) string {
			return string(compress(nil, []byte(body+strings.Repeat(" ", max(0, size-len(body))))))
		}
		expect(t, server.Do("POST", "/sql", packed("SELECT 6 * 7", 0), header), 200, "42")
		expect(t, server.Do("POST", "/lookup/t", packed(`{"keys":[7]}`, 0), header), 200, `[{"id":7}]`)
		expect(t, server.Do("POST", "/lookup", packed(`{"t":{"keys":[7]}}`, 1<<20), header), 200, `[{"id":7}]`)
		expect(t, server.Do("POST", "/sql", packed("SELECT 1", 1<<20+1), header), 413, "--max-body-mb")
		whole := packed("DELETE FROM t WHERE id <> 7 OR id = 7 AND 1 = 0", 0)
		expect(t, server.Do("POST", "/sql", whole[:len(whole)-3], header), 400, "Content-Encoding")
	}
	expect(t, server.Do("POST", "/sql", "SELECT 6 * 7", "Content-Encoding: UTF-8"), 200, "42")
	expect(t, server.Do("POST", "/sql", "\x1f\x9d\x90", "Content-Encoding: compress"), 400, "use gzip")
}
