package resultcache

import (
	"bytes"
	"errors"
	"hash"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/memory"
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
	Compressed atomic.Pointer[Body]

	file *os.File
	// free gives back the file or the reserved memory when the last user leaves. It is nil if there is neither.
	free  func()
	users atomic.Int64
	// holders counts the clients that share one reservation for Bytes. Bodies.mu guards it.
	holders int
}

// BodyOf returns bytes as a body without a Hash.
func BodyOf(data []byte) *Body { return &Body{Bytes: data, Size: int64(len(data))} }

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
	if b.free != nil && b.users.Add(-1) == 0 {
		b.free()
	}
}

func (b *Body) freeBy(free func()) {
	b.free = free
	b.users.Store(1)
}

// moveToFile leaves the body as it was if it fails.
func (b *Body) moveToFile(dir string) error {
	file, err := os.CreateTemp(dir, "answer-")
	if err != nil {
		return err
	}
	_, err = file.Write(b.Bytes)
	if err = errors.Join(err, os.Remove(file.Name())); err != nil {
		return errors.Join(err, file.Close())
	}
	b.file, b.Bytes = file, nil
	// The file has no name, and nothing in it is wanted any more.
	b.freeBy(func() { _ = file.Close() })
	return nil
}

// CountedBytes is the size from which a body's memory is counted. A smaller one costs about as
// much as the connection that it is for.
const CountedBytes = 32 << 10

// Bodies makes the bodies of answers, cached or not, and bounds the memory of those that the cache
// does not count. A body that finds no room goes to a file.
type Bodies struct {
	// maxBytes keeps one export from displacing thousands of small answers. A larger body goes to a file.
	maxBytes int64
	tempDir  string
	// making is apart from sending, so that slow clients keep no answer out of the cache.
	making, sending *memory.Account
	mu              sync.Mutex
}

// newBodies has a ledger of its own, since a body grows under the locks of the caches that
// would have to give way.
func newBodies(cacheBytes int64, tempDir string) Bodies {
	ledger := memory.NewLedger(cacheBytes)
	return Bodies{
		maxBytes: min(cacheBytes/16, 16<<20), tempDir: tempDir,
		making: ledger.ForWork(cacheBytes / 2), sending: ledger.ForWork(cacheBytes / 2),
	}
}

// Reserved returns the memory of the bodies that are being made or sent.
func (b *Bodies) Reserved() int64 { return b.making.Held() + b.sending.Held() }

// Hold takes over the release of a body, and returns one with the same content that a slow client
// may keep. A body in the cache needs this too, since the cache may drop it at any moment.
func (b *Bodies) Hold(body *Body) *Body {
	if body.free != nil || body.Size < CountedBytes {
		return body
	}
	held := &Body{Bytes: body.Bytes, Size: body.Size, Hash: body.Hash}
	if b.join(body) {
		held.freeBy(func() { b.leave(body) })
	} else {
		// Reads go on while the disk is full, so the body then stays in memory.
		_ = held.moveToFile(b.tempDir)
	}
	return held
}

func (b *Bodies) join(body *Body) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if body.holders == 0 && !b.sending.Reserve(int64(cap(body.Bytes))) {
		return false
	}
	body.holders++
	return true
}

func (b *Bodies) leave(body *Body) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if body.holders--; body.holders == 0 {
		b.sending.Release(int64(cap(body.Bytes)))
	}
}

// Builder gathers a Body. End with Finish or Discard.
type Builder struct {
	limits   *Bodies
	body     *Body
	hash     hash.Hash64
	account  *memory.Account
	reserved int64
	// noFile is set once the disk has refused a body that may stay in memory.
	noFile bool
	// behind gives the outcome of a WriteBehind, and is nil if none is under way.
	behind chan error
}

// NewBuilder starts a body that may be cached.
func (b *Bodies) NewBuilder() *Builder { return b.newBuilder(b.making) }

// NewHeldBuilder starts a body for one client, which is as if from Hold.
func (b *Bodies) NewHeldBuilder() *Builder { return b.newBuilder(b.sending) }

func (b *Bodies) newBuilder(account *memory.Account) *Builder {
	return &Builder{limits: b, body: &Body{}, hash: xxhash.New(), account: account}
}

func (b *Builder) Write(data []byte) (int, error) {
	body := b.body
	body.Size += int64(len(data))
	_, _ = b.hash.Write(data)
	if body.file == nil && body.Size <= b.limits.maxBytes {
		b.makeRoom()
		if body.Bytes = append(body.Bytes, data...); b.noFile || b.reserve() {
			return len(data), nil
		}
		// Reads go on while the disk is full, so the body then stays in memory.
		b.noFile = b.moveToFile() != nil
		return len(data), nil
	}
	if body.file == nil {
		if err := b.moveToFile(); err != nil {
			return 0, err
		}
	}
	return body.file.Write(data)
}

// doubledBytes is the size from which a body's memory doubles. append adds a quarter, and so copies it five times over.
const doubledBytes = 1 << 20

func (b *Builder) makeRoom() {
	if body := b.body; body.Size > max(int64(cap(body.Bytes)), doubledBytes) {
		body.Bytes = append(make([]byte, 0, min(2*body.Size, b.limits.maxBytes)), body.Bytes...)
	}
}

// WriteBehind is Write on another goroutine, once the one before has ended, whose error it returns.
// data must stay as it is until the next WriteBehind or Wait, and Wait must come before a Write.
func (b *Builder) WriteBehind(data []byte) error {
	if err := b.Wait(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	b.behind = ended
	go func() {
		_, err := b.Write(data)
		ended <- err
	}()
	return nil
}

// Wait returns the outcome of the last WriteBehind.
func (b *Builder) Wait() (err error) {
	if b.behind != nil {
		err, b.behind = <-b.behind, nil
	}
	return err
}

// reserve reports whether there is room for the body's bytes.
func (b *Builder) reserve() bool {
	if more := int64(cap(b.body.Bytes)) - b.reserved; more > 0 && len(b.body.Bytes) >= CountedBytes {
		if !b.account.Reserve(more) {
			return false
		}
		b.reserved += more
	}
	return true
}

func (b *Builder) moveToFile() error {
	err := b.body.moveToFile(b.limits.tempDir)
	if err == nil {
		b.unreserve()
	}
	return err
}

func (b *Builder) unreserve() {
	if b.reserved > 0 {
		b.account.Release(b.reserved)
		b.reserved = 0
	}
}

// Finish returns the body, which has one user.
func (b *Builder) Finish() *Body {
	_ = b.Wait() // Whoever wants the body has waited already.
	body := b.body
	b.body = nil
	body.Hash = b.hash.Sum64()
	if size := len(body.Bytes); size > doubledBytes && cap(body.Bytes) > size+size/4 {
		body.Bytes = bytes.Clone(body.Bytes)
	}
	if b.account == b.limits.sending && b.reserved > 0 {
		body.freeBy(b.unreserve)
	} else {
		b.unreserve()
	}
	return body
}

// Discard drops the body, unless Finish has returned it.
func (b *Builder) Discard() {
	if b.body != nil {
		b.Finish().Release()
	}
}
