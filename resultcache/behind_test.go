package resultcache

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func TestWritesBehindKeepTheirOrder(t *testing.T) {
	bodies := newBodies(64<<20, t.TempDir())
	for _, pieces := range []int{3, 20} {
		builder := bodies.NewBuilder()
		var want []byte
		for i := range pieces {
			piece := bytes.Repeat([]byte{byte(i)}, 400_000)
			if want = append(want, piece...); builder.WriteBehind(piece) != nil {
				t.Fatal("a write failed")
			}
		}
		body := builder.Finish()
		got, err := io.ReadAll(body.Reader())
		if err != nil || !bytes.Equal(got, want) || body.Hash != xxhash.Sum64(want) || cap(body.Bytes) > len(want)*5/4 {
			t.Errorf("%d pieces: %d bytes of %d, in room for %d: %v", pieces, len(got), len(want), cap(body.Bytes), err)
		}
		body.Release()
	}
	if bodies.Reserved() != 0 {
		t.Errorf("%d bytes are still reserved", bodies.Reserved())
	}
}

func TestAFailedWriteBehindIsReported(t *testing.T) {
	bodies := newBodies(1<<20, filepath.Join(t.TempDir(), "missing"))
	builder := bodies.NewBuilder()
	defer builder.Discard()
	if err := builder.WriteBehind(make([]byte, 1<<20)); err != nil || builder.Wait() == nil {
		t.Errorf("the write gave %v, and its outcome must be an error", err)
	}
}
