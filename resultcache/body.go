package resultcache

import (
	"bytes"
	"errors"
	"hash"
	"io"
	"os"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// Body is the bytes of an answer. A large one lies in a file, so that no answer is sent before
// it is known to be whole, and a slow client holds up no query.
type Body struct {
	// Bytes holds the body unless it is in a file. It must not be changed.
	Bytes []byte
	Size  int64
	// Hash is the xxHash of the content.
	Hash uint64
	// Compressed is for the door to keep a compressed copy of Bytes in. The cache allows for it.
	Compressed atomic.Pointer[[]byte]

	file  *os.File
	users atomic.Int64
}

// InMemory reports whether Bytes holds the body.
func (b *Body) InMemory() bool { return b.file == nil }

// Reader reads the body from its start.
func (b *Body) Reader() io.Reader {
	if b.InMemory() {
		return bytes.NewReader(b.Bytes)
	}
	return io.NewSectionReader(b.file, 0, b.Size)
}

// Release ends one user's use of the body.
func (b *Body) Release() {
	if b.file != nil && b.users.Add(-1) == 0 {
		// The file has no name, and nothing in it is wanted any more.
		_ = b.file.Close()
	}
}

// Bodies makes the bodies of answers, cached or not.
type Bodies struct {
	// maxBytes keeps one export from displacing thousands of small answers. A larger body goes to a file.
	maxBytes int64
	tempDir  string
}

// Builder gathers a Body. End with Finish or Discard.
type Builder struct {
	limits *Bodies
	body   *Body
	hash   hash.Hash64
}

// NewBuilder starts a body.
func (b *Bodies) NewBuilder() *Builder { return &Builder{limits: b, body: &Body{}, hash: xxhash.New()} }

func (b *Builder) Write(data []byte) (int, error) {
	body := b.body
	if body.file == nil && body.Size+int64(len(data)) > b.limits.maxBytes {
		if err := b.spill(); err != nil {
			return 0, err
		}
	}
	body.Size += int64(len(data))
	_, _ = b.hash.Write(data)
	if body.file != nil {
		return body.file.Write(data)
	}
	body.Bytes = append(body.Bytes, data...)
	return len(data), nil
}

func (b *Builder) spill() (err error) {
	if b.body.file, err = os.CreateTemp(b.limits.tempDir, "answer-"); err != nil {
		return err
	}
	b.body.users.Store(1)
	_, err = b.body.file.Write(b.body.Bytes)
	b.body.Bytes = nil
	return errors.Join(err, os.Remove(b.body.file.Name()))
}

// Finish returns the body, which has one user.
func (b *Builder) Finish() *Body {
	body := b.body
	b.body = nil
	body.Hash = b.hash.Sum64()
	return body
}

// Discard drops the body, unless Finish has returned it.
func (b *Builder) Discard() {
	if b.body != nil {
		b.body.Release()
		b.body = nil
	}
}
