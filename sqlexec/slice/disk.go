package slice

import (
	"bufio"
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// disk takes the chunks that memory has no room for. They are written to files without a name, and mapped, so a
// scan reads them like any other. Their pages are no part of the budget, since the system takes them back at need.
type disk struct {
	dir string
	// maxBytes bounds the files.
	maxBytes int64
	// written counts all that has ever been written.
	bytes, written atomic.Int64

	mu   sync.RWMutex
	maps map[*byte][]byte
}

const (
	// The files may take this many times the memory for slices.
	diskFactor = 16
	// maxMaps stays well below the system's limit for a process.
	maxMaps = 16_384
)

// file is mapped into memory, and goes when the last chunk in it does.
type file struct{ data []byte }

func (d *disk) hasRoom(bytes int64) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.bytes.Load()+bytes <= d.maxBytes && len(d.maps) < maxMaps
}

// dataBytes is the size of a body's values, if they are in memory.
func (b *Body) dataBytes() (total int) {
	if b.file == nil {
		b.eachPacked(func(p *Packed) { total += len(p.raw()) })
	}
	return total
}

func (b *Body) eachPacked(visit func(*Packed)) {
	for i := range b.Fields {
		visit(&b.Fields[i])
	}
	visit(&b.ids)
}

func (p *Packed) raw() []byte { return unsafe.Slice((*byte)(p.data), int(p.rows)*int(p.width)) }

// spill returns, for each body that is in memory, a copy on disk, and the bytes that this frees. It does nothing
// for fewer than least, which are not worth a file.
func (d *disk) spill(chunks []Chunk, least int) (copies map[*Body]*Body, freed int, err error) {
	for _, c := range chunks {
		freed += c.dataBytes()
	}
	if freed < least || !d.hasRoom(int64(freed)) {
		return nil, 0, nil
	}
	m, err := d.write(chunks)
	if err != nil {
		return nil, 0, err
	}
	copies, offset := map[*Body]*Body{}, 0
	for _, c := range chunks {
		if c.file != nil {
			continue
		}
		body := &Body{Len: c.Len, Fields: append([]Packed(nil), c.Fields...), ids: c.ids,
			bytes: c.bytes - c.dataBytes(), file: m}
		body.notes.Store(c.notes.Load())
		body.eachPacked(func(p *Packed) {
			if size := len(p.raw()); size > 0 {
				p.data, offset = unsafe.Pointer(&m.data[offset]), offset+size+padding(size)
			}
		})
		copies[c.Body] = body
	}
	return copies, freed, nil
}

// padding keeps every field at a multiple of eight bytes.
func padding(size int) int { return -size & 7 }

func (d *disk) write(chunks []Chunk) (_ *file, err error) {
	temp, err := os.CreateTemp(d.dir, "slice-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, temp.Close(), os.Remove(temp.Name())) }()
	out, size := bufio.NewWriterSize(temp, 256<<10), 0
	for _, c := range chunks {
		if c.file != nil {
			continue
		}
		c.eachPacked(func(p *Packed) {
			// Flush reports an error of these.
			n, _ := out.Write(p.raw())
			_, _ = out.Write(make([]byte, padding(n)))
			size += n + padding(n)
		})
	}
	if err := out.Flush(); err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(temp.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.maps[&data[0]] = data
	d.bytes.Add(int64(size))
	d.written.Add(int64(size))
	m := &file{data}
	runtime.AddCleanup(m, d.unmap, data)
	return m, nil
}

func (d *disk) unmap(data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.maps, &data[0])
	d.bytes.Add(-int64(len(data)))
	// Nothing can be done about a failure, which costs only room.
	_ = unix.Munmap(data)
}

// DiskBytes is the size of the slices that lie on disk.
func (s *Set) DiskBytes() int64 { return s.disk.bytes.Load() }

// minSpillBytes is what a slice must have in memory, for each row of a full chunk, to be worth a file.
const minSpillBytes = 8

// spill moves what it can of some chunks to disk. It returns the bytes that this frees once swap has been
// called on their slice, which may have changed meanwhile.
func (s *Set) spill(chunks []Chunk) (freed int, swap func(*slice)) {
	copies, freed, err := s.disk.spill(chunks, minSpillBytes*s.config.ChunkRows)
	if err != nil {
		s.config.Logger.Warn("slices could not be moved to disk, so they give way instead", "cause", err)
	}
	return freed, func(owner *slice) {
		swapped := append([]Chunk(nil), owner.Chunks...)
		for i, c := range swapped {
			if body := copies[c.Body]; body != nil {
				swapped[i].Body = body
			}
		}
		owner.setChunks(swapped)
	}
}
