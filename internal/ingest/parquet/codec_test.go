package parquet

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"testing"

	codecs "github.com/apache/arrow-go/v18/parquet/compress"
)

func TestPagesWithoutBytes(t *testing.T) {
	all := codecs.Codecs
	for _, name := range []codecs.Compression{all.Snappy, all.Gzip, all.Brotli, all.Zstd, all.Lz4, all.Lz4Raw} {
		if decoded, err := codecs.Decode(must(codecs.GetCodec(name)), []byte{}, nil); err != nil || len(decoded) > 0 {
			t.Errorf("%s gave %q, %v", name, decoded, err)
		}
	}
}

func TestOldLZ4(t *testing.T) {
	raw := must(codecs.GetCodec(codecs.Codecs.Lz4Raw))
	hadoop := func(text []byte) []byte {
		block, order := raw.Encode(nil, text), binary.BigEndian
		return append(order.AppendUint32(order.AppendUint32(nil, uint32(len(text))), uint32(len(block))), block...)
	}
	text := bytes.Repeat([]byte("a page of values "), 20)
	decode := func(page []byte) bool {
		got, err := codecs.Decode(must(codecs.GetCodec(codecs.Codecs.Lz4)), make([]byte, len(text)), page)
		return err == nil && bytes.Equal(got, text)
	}
	if !decode(raw.Encode(nil, text)) || !decode(slices.Concat(hadoop(text[:100]), hadoop(text[100:]))) {
		t.Error("a sound page is not read")
	}
	if decode(hadoop(text[:100])) {
		t.Error("a page that lacks a block is read")
	}
}

func TestCompressedPageCannotClaimGigabytes(t *testing.T) {
	for codec, claim := range map[codecs.Compression]string{
		codecs.Codecs.Snappy: "\xfe\xff\xff\xff\x07\x00",
		codecs.Codecs.Zstd:   "\x28\xb5\x2f\xfd\x80\x00\x00\x00\x00\x80\x01\x00\x00",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := codecs.Decode(must(codecs.GetCodec(codec)), make([]byte, 100), []byte(claim))
		runtime.ReadMemStats(&after)
		if size := after.TotalAlloc - before.TotalAlloc; err == nil || size > 64<<20 {
			t.Errorf("%s took %d bytes: %v", codec, size, err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
