package parquet

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// arrow-go's codecs can only be set globally.
func init() {
	codecs := compress.Codecs
	// It bounds the size that a page's header claims, but its Snappy and zstd decoders allocate what
	// the compressed bytes claim, which can be gigabytes.
	registerCodec(codecs.Snappy, codecs.Snappy, decodeSnappy)
	registerCodec(codecs.Zstd, codecs.Zstd, decodeZstd)
	registerCodec(codecs.Lz4, codecs.Lz4Raw, decodeOldLZ4)
	for _, name := range []compress.Compression{codecs.Gzip, codecs.Brotli, codecs.Lz4Raw} {
		registerCodec(name, name, nil)
	}
}

func registerCodec(name, base compress.Compression, decode func(dst, src []byte) ([]byte, error)) {
	if original, err := compress.GetCodec(base); err == nil {
		compress.RegisterCodec(name, pageCodec{original, decode})
	}
}

// pageCodec decodes no more than fits the page's buffer.
type pageCodec struct {
	compress.Codec
	// decode, if set, takes the place of the codec's own.
	decode func(dst, src []byte) ([]byte, error)
}

func (c pageCodec) DecodeWithError(dst, src []byte) ([]byte, error) {
	switch {
	case len(src) == 0:
		// A version 2 page of only NULLs may have no bytes for its values, not even the codec's header.
		return dst[:0], nil
	case c.decode != nil:
		return c.decode(dst, src)
	}
	return compress.Decode(c.Codec, dst, src)
}

// decodeOldLZ4 reads the deprecated codec LZ4, which is Hadoop's blocks or else one bare block.
func decodeOldLZ4(dst, src []byte) ([]byte, error) {
	block, err := compress.GetCodec(compress.Codecs.Lz4Raw)
	if err != nil {
		return nil, err
	}
	if decodeHadoopBlocks(block, dst, src) {
		return dst, nil
	}
	return compress.Decode(block, dst, src)
}

// decodeHadoopBlocks reports whether src is blocks that fill dst, each after its full and its compressed size.
func decodeHadoopBlocks(block compress.Codec, dst, src []byte) bool {
	const prefixBytes = 8
	for len(src) >= prefixBytes {
		full, size := int(binary.BigEndian.Uint32(src)), int(binary.BigEndian.Uint32(src[4:]))
		src = src[prefixBytes:]
		if full > len(dst) || size > len(src) {
			return false
		}
		if decoded, err := compress.Decode(block, dst[:full], src[:size]); err != nil || len(decoded) != full {
			return false
		}
		dst, src = dst[full:], src[size:]
	}
	return len(src) == 0 && len(dst) == 0
}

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
