package ingest

import (
	"errors"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// arrow-go bounds the size that a page's header claims, but its Snappy and zstd decoders allocate
// what the compressed bytes claim, which can be gigabytes. Its codecs can only be set globally.
func init() {
	boundCodec(compress.Codecs.Snappy, decodeSnappy)
	boundCodec(compress.Codecs.Zstd, decodeZstd)
}

func boundCodec(name compress.Compression, decode func(dst, src []byte) ([]byte, error)) {
	if original, err := compress.GetCodec(name); err == nil {
		compress.RegisterCodec(name, boundedCodec{original, decode})
	}
}

// boundedCodec decodes no more than fits the page's buffer.
type boundedCodec struct {
	compress.Codec
	decode func(dst, src []byte) ([]byte, error)
}

func (c boundedCodec) DecodeWithError(dst, src []byte) ([]byte, error) { return c.decode(dst, src) }

func decodeSnappy(dst, src []byte) ([]byte, error) {
	if size, err := snappy.DecodedLen(src); err == nil && size > len(dst) {
		return nil, errors.New("it is larger than its header says")
	}
	return snappy.Decode(dst, src)
}

var zstdPages = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
})

func decodeZstd(dst, src []byte) ([]byte, error) {
	decoder, err := zstdPages()
	if err != nil {
		return nil, err
	}
	return decoder.DecodeAll(src, dst[:0:len(dst)])
}
