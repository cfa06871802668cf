package serve

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/valyala/fasthttp"

	"tarn/internal/node"
)

func gzipped(data []byte) []byte {
	return fasthttp.AppendGzipBytesLevel(nil, data, fasthttp.CompressBestSpeed)
}

// gzippedBody keeps its result with a body in memory, if the cache allows for that much.
func gzippedBody(body *node.Body) *node.Body {
	packed := body.Compressed.Load()
	if packed == nil {
		if packed = node.BodyOf(gzipped(body.Bytes)); cap(packed.Bytes) <= len(body.Bytes)/2 {
			body.Compressed.Store(packed)
		}
	}
	return packed
}

// pieceBytes is how much of a file is compressed at a time. Each piece starts with an empty window.
const pieceBytes = 64 << 10

// gzipReader compresses what it reads. A compressor takes about a megabyte, so it borrows one for
// each piece, and holds none while its client is slow. After a failure the stream never looks complete.
type gzipReader struct {
	source      io.Reader
	unsent      bytes.Buffer
	sum, length uint32
	ended       bool
}

type compressor struct {
	*flate.Writer
	piece [pieceBytes]byte
}

var (
	compressors = sync.Pool{New: func() any {
		writer, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
		return &compressor{Writer: writer}
	}}
	// compressing has an element for each compressor in use.
	compressing = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
)

func newGzipReader(source io.Reader) *gzipReader {
	r := &gzipReader{source: source}
	// The header of RFC 1952: deflate, with no name and no time, from an unknown system.
	r.unsent.WriteString("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff")
	return r
}

func (r *gzipReader) Read(buffer []byte) (int, error) {
	if r.unsent.Len() == 0 && !r.ended {
		if err := r.compressPiece(); err != nil {
			return 0, err
		}
	}
	return r.unsent.Read(buffer)
}

func (r *gzipReader) compressPiece() error {
	compressing <- struct{}{}
	defer func() { <-compressing }()
	c := compressors.Get().(*compressor)
	defer compressors.Put(c)
	size, err := io.ReadFull(r.source, c.piece[:])
	if r.ended = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); err != nil && !r.ended {
		return err
	}
	r.sum, r.length = crc32.Update(r.sum, crc32.IEEETable, c.piece[:size]), r.length+uint32(size)
	c.Reset(&r.unsent)
	if _, err := c.Write(c.piece[:size]); err != nil {
		return err
	}
	if !r.ended {
		// This ends on a whole byte, where another compressor can go on.
		return c.Flush()
	}
	err = c.Close()
	r.unsent.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, r.sum), r.length))
	return err
}
