package serve

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"tarn/internal/base/fault"
)

// bodyReader streams a request's body up to a limit, for as long as the client keeps sending.
type bodyReader struct {
	ctx *fasthttp.RequestCtx
	// left is negative if the length is not known.
	left, read int64
	limit      int64
	flag       string
	ended      bool
}

// prefetchedBytes is how much of a body of known length fasthttp has read before the handler runs.
const prefetchedBytes = 8 << 10

func (b *bodyReader) bound(limit int64, flag string) error {
	b.limit, b.flag = limit, flag
	return b.checkSize(b.left)
}

func (b *bodyReader) checkSize(size int64) error {
	if size > b.limit {
		return fault.New(fault.TooLarge, fault.StateLimit, "the body is larger than the limit of %d bytes, which %s sets", b.limit, b.flag)
	}
	return nil
}

func (b *bodyReader) Read(buffer []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	if b.left < 0 || b.read+b.left > prefetchedBytes {
		if err := b.ctx.Conn().SetReadDeadline(time.Now().Add(stallLimit)); err != nil {
			return 0, err
		}
	}
	n, err := b.ctx.RequestBodyStream().Read(buffer)
	if b.read += int64(n); b.left > 0 {
		b.left -= int64(n)
	}
	switch {
	case b.left == 0, errors.Is(err, io.EOF) && b.left < 0:
		b.ended, err = true, io.EOF
	case err != nil:
		return n, fault.Bad(fault.StateBadData, "the body was cut short after %d bytes: %v", b.read, err)
	}
	if tooLarge := b.checkSize(b.read); tooLarge != nil {
		return 0, tooLarge
	}
	return n, err
}

// dropSmallRest keeps the connection open if the body has all but arrived.
func (b *bodyReader) dropSmallRest() bool {
	if b.left < 0 || b.read+b.left > prefetchedBytes {
		return false
	}
	b.limit = prefetchedBytes
	_, err := io.Copy(io.Discard, b)
	return err == nil
}

// concurrentBodies is how many bodies of the largest size may be in memory at once.
const concurrentBodies = 8

// reserve counts memory against the server's allowance for large bodies, until the request ends.
func (x *exchange) reserve(bytes int64) error {
	x.reserved += bytes
	if x.server.bodyBytes.Add(bytes) > concurrentBodies*x.server.config.MaxBodyBytes && bytes > 0 {
		return fault.New(fault.Overloaded, fault.StateOverloaded, "too many large requests are in memory; retry shortly")
	}
	return nil
}

// readBody returns the whole body without its Content-Encoding. It is valid until the request ends.
// x.body has it as it was sent.
func (x *exchange) readBody() ([]byte, error) {
	if err := x.input.bound(x.server.config.MaxBodyBytes, "--max-body-mb"); err != nil {
		return nil, err
	}
	for x.body = x.body[:0]; !x.input.ended; {
		if len(x.body) == cap(x.body) {
			step := max(len(x.body), 4<<10)
			if x.input.left > 0 {
				step = min(step, int(x.input.left))
			}
			if x.body = slices.Grow(x.body, step); len(x.body) >= maxPooledBytes {
				if err := x.reserve(int64(step)); err != nil {
					return nil, err
				}
			}
		}
		n, err := x.input.Read(x.body[len(x.body):cap(x.body)])
		if x.body = x.body[:len(x.body)+n]; err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	if coding := x.header("Content-Encoding"); len(coding) > 0 && len(x.body) > 0 {
		return x.decompress(string(bytes.ToLower(coding)))
	}
	return x.body, nil
}

var decompressors = map[string]func(dst, src []byte, limit int) ([]byte, error){
	"gzip": fasthttp.AppendGunzipBytesWithLimit, "x-gzip": fasthttp.AppendGunzipBytesWithLimit,
	"zstd": fasthttp.AppendUnzstdBytesWithLimit, "deflate": fasthttp.AppendInflateBytesWithLimit,
	"br": fasthttp.AppendUnbrotliBytesWithLimit,
}

func (x *exchange) decompress(coding string) ([]byte, error) {
	decompress, limit := decompressors[coding], x.server.config.MaxBodyBytes
	if decompress == nil {
		// Some clients name their character set here.
		if utf8.Valid(x.body) {
			return x.body, nil
		}
		return nil, fault.Unsupported("Content-Encoding %q is not supported; use gzip, zstd, deflate or br", fault.Excerpt(coding))
	}
	// The size is not known beforehand, so only a body that proves large reserves the most that it may take.
	plain, err := decompress(nil, x.body, int(min(limit, maxPooledBytes)))
	if errors.Is(err, fasthttp.ErrBodyTooLarge) && limit > maxPooledBytes {
		if err := x.reserve(limit); err != nil {
			return nil, err
		}
		plain, err = decompress(plain[:0], x.body, int(limit))
		err = cmp.Or(err, x.reserve(int64(len(plain))-limit))
	}
	if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		return nil, x.input.checkSize(limit + 1)
	} else if err != nil {
		return nil, fault.Bad(fault.StateBadData, "the body is damaged, cut short, or not the %s that Content-Encoding says: %v", coding, err)
	}
	return plain, nil
}
