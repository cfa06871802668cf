package resultcache

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"
)

func build(t *testing.T, builder *Builder, content []byte) *Body {
	t.Helper()
	for _, half := range [][]byte{content[:len(content)/2], content[len(content)/2:]} {
		if _, err := builder.Write(half); err != nil {
			t.Fatal(err)
		}
	}
	return builder.Finish()
}

func TestHeldBodiesShareTheirRoomAndThenGoToFiles(t *testing.T) {
	c, content := newCache(t), bytes.Repeat([]byte("0123456789"), 6000)
	shared := build(t, c.NewBuilder(), content)
	held := []*Body{c.Hold(shared), c.Hold(shared)}
	if got := c.Reserved(); got != int64(cap(shared.Bytes)) {
		t.Errorf("two clients of one body reserve %d bytes", got)
	}
	for range 10 {
		held = append(held, c.Hold(build(t, c.NewBuilder(), content)), c.Hold(build(t, c.NewHeldBuilder(), content)))
	}
	if !build(t, c.NewBuilder(), content).InMemory() {
		t.Error("slow clients keep an answer out of the cache")
	}
	inMemory := 0
	for _, body := range held[1:] {
		inMemory += cap(body.Bytes)
	}
	if got := c.Reserved(); got != int64(inMemory) || got > 1<<19 || got < 1<<18 {
		t.Errorf("%d bytes are in memory, and %d are reserved", inMemory, got)
	}
	for _, body := range held {
		if got, err := io.ReadAll(body.Reader()); err != nil || !bytes.Equal(got, content) || body.Hash != shared.Hash {
			t.Errorf("a held body has %d bytes: %v", len(got), err)
		}
		body.Release()
	}
	discarded := c.NewHeldBuilder()
	_, _ = discarded.Write(content)
	if discarded.Discard(); c.Reserved() != 0 {
		t.Errorf("%d bytes stay reserved", c.Reserved())
	}
}

func TestBodiesStayInMemoryWithoutADisk(t *testing.T) {
	bodies, content := newBodies(1<<20, filepath.Join(t.TempDir(), "missing")), bytes.Repeat([]byte("0123456789"), 6000)
	var held []*Body
	for range 20 {
		held = append(held, build(t, bodies.NewHeldBuilder(), content))
	}
	for _, body := range held {
		if !bytes.Equal(body.Bytes, content) {
			t.Errorf("a body has %d bytes", len(body.Bytes))
		}
		body.Release()
	}
	if _, err := bodies.NewHeldBuilder().Write(make([]byte, 1<<17)); err == nil || bodies.Reserved() != 0 {
		t.Errorf("a large body gave %v, and %d bytes stay reserved", err, bodies.Reserved())
	}
}
