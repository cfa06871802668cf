package serve

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/valyala/fasthttp"

	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/node"
	"tarn/resultcache"
)

const (
	// minGzipBytes is about one packet, below which compressing saves no time.
	minGzipBytes = 1400
	// streamBytes is the size from which a reply's deadline moves on as the client reads.
	streamBytes = 256 << 10
)

var (
	commitHeader = []byte("Tarn-Commit")
	cacheHeader  = []byte("Tarn-Cache")
	ageHeader    = []byte("Tarn-Age-Ms")
	tagHeader    = []byte("ETag")

	cacheControlHeader, noCache = []byte("Cache-Control"), []byte("no-cache")
	varyHeader                  = []byte("Vary")
)

func (x *exchange) sendJSON(body []byte) {
	x.ctx.SetContentType(format.JSON.ContentType)
	x.ctx.SetBody(body)
}

func (x *exchange) setNumber(name []byte, value uint64) {
	x.ctx.Response.Header.SetCanonical(name, strconv.AppendUint(x.digits[:0], value, 10))
}

func (x *exchange) setCommit(commit schema.Commit) { x.setNumber(commitHeader, uint64(commit)) }

// describe sets the headers that an answer has in common with its 304.
func (x *exchange) describe(reply *node.Reply) {
	x.setCommit(reply.Commit)
	x.ctx.Response.Header.SetCanonical(varyHeader, x.server.guard.Load().vary)
}

// send takes over the release of the reply.
func (x *exchange) send(reply *node.Reply, form *format.Format) {
	response, body := &x.ctx.Response, reply.Body
	x.describe(reply)
	if response.Header.SetContentType(form.ContentType); form != format.JSON {
		response.Header.Set("X-Content-Type-Options", "nosniff")
	}
	size := int64(len(reply.Bytes))
	if body != nil {
		size = body.Size
	} else {
		x.reply = reply.Bytes
	}
	compress := size >= minGzipBytes && form.Name != "parquet" && x.ctx.Request.Header.HasAcceptEncoding("gzip")
	if compress {
		response.Header.SetContentEncoding("gzip")
	}
	switch {
	case body == nil && compress:
		response.SetBodyRaw(fasthttp.AppendGzipBytesLevel(nil, reply.Bytes, fasthttp.CompressBestSpeed))
	case body == nil:
		response.SetBody(reply.Bytes)
	case !body.InMemory() && compress:
		x.stream(compressing(body), -1)
	case !body.InMemory():
		x.stream(releasing{body.Reader(), body}, size)
	case compress:
		x.sendShared(compressed(body))
	default:
		x.sendShared(body.Bytes)
	}
}

// sendShared sends bytes that never change, without copying them.
func (x *exchange) sendShared(data []byte) {
	if len(data) < streamBytes {
		x.ctx.Response.SetBodyRaw(data)
	} else {
		x.stream(io.NopCloser(bytes.NewReader(data)), int64(len(data)))
	}
}

func compressed(body *resultcache.Body) []byte {
	if kept := body.Compressed.Load(); kept != nil {
		return *kept
	}
	data := fasthttp.AppendGzipBytesLevel(nil, body.Bytes, fasthttp.CompressBestSpeed)
	if cap(data) <= len(body.Bytes)/2 {
		body.Compressed.Store(&data)
	}
	return data
}

// compressing passes a failure on to the reader, so that a reply cut short never looks complete.
func compressing(body *resultcache.Body) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer body.Release()
		compressor, err := gzip.NewWriterLevel(writer, gzip.BestSpeed)
		if err == nil {
			_, err = io.Copy(compressor, body.Reader())
		}
		if err == nil {
			err = compressor.Close()
		}
		writer.CloseWithError(err)
	}()
	return reader
}

type releasing struct {
	io.Reader
	body *resultcache.Body
}

func (r releasing) Close() error {
	r.body.Release()
	return nil
}

// stream sends a body of any size to a client that keeps reading. fasthttp closes it.
func (x *exchange) stream(body io.ReadCloser, size int64) {
	x.ctx.Response.SetBodyStream(patientReader{body, x.ctx.Conn()}, int(size))
}

type patientReader struct {
	io.ReadCloser
	conn net.Conn
}

func (p patientReader) Read(buffer []byte) (int, error) {
	n, err := p.ReadCloser.Read(buffer)
	if deadlineErr := p.conn.SetWriteDeadline(time.Now().Add(stallLimit)); deadlineErr != nil {
		return n, deadlineErr
	}
	return n, err
}
