package view

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
)

// state is what a view's operators remember: a cache over its hidden table, which is written back at its commits.
// After a failure it gives empty entries, and whoever drives the operators finds that in err.
type state struct {
	snapshot *store.Snapshot
	table    *store.Table

	cache map[string]entry
	dirty []entry
	// bytes and dirtyBytes estimate their memory.
	bytes, dirtyBytes int
	// isWhole is set while the table has nothing that the cache lacks, and isEmpty while what is stored is to be replaced.
	isWhole, isEmpty bool
	// isWriting is set from a writing until its commit, while clean entries may not be stored yet.
	isWriting bool
	err       error
	// relieve is called between two batches of rows, when no entry is being changed.
	relieve func() error
	// reads counts the entries that have been asked of the table.
	reads   int
	scratch []byte
}

// entry is a decoded row of the table.
type entry interface {
	place() *slot
	// appendTo appends nothing if the row is to go.
	appendTo(dst []byte) []byte
}

type slot struct {
	key               string
	isDirty, isStored bool
	// size is what the entry has been counted as.
	size int
}

func (s *slot) place() *slot { return s }

// The first byte of a key says whose it is. An operator's keys go on with its number.
const (
	errorsKey   = "e"
	lastPageKey = "n"
	pagePrefix  = "p"
	ownerPrefix = "o"
)

// entryOverhead is about what an entry takes besides its bytes.
const entryOverhead = 240

// maxKeyBytes is the length from which a key's hash stands for it.
const maxKeyBytes = 200

func appendKey(dst []byte, prefix string, rest []byte) []byte {
	if dst = append(dst, prefix...); len(rest) < maxKeyBytes {
		return append(dst, rest...)
	}
	hash := sha256.Sum256(rest)
	return append(append(dst, rest[:maxKeyBytes]...), hash[:]...)
}

var errAstray = errors.New("the view's state does not fit its sources")

func (s *state) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *state) forget() {
	s.cache, s.dirty, s.bytes, s.dirtyBytes, s.err = map[string]entry{}, nil, 0, 0, nil
	s.isWhole, s.isEmpty, s.isWriting = false, false, false
}

// maxCleanBytes is low since the row cache holds an entry in a tenth of the memory, and where Go's collector does not look.
const maxCleanBytes = 16 << 20

// trim forgets the entries that are clean, if they take more than some memory. That costs a pass over the others.
func (s *state) trim(most int) {
	if s.bytes-s.dirtyBytes <= min(most, max(maxCleanBytes, s.dirtyBytes)) || s.isWriting {
		return
	}
	s.cache, s.bytes = make(map[string]entry, len(s.dirty)), s.dirtyBytes
	for _, e := range s.dirty {
		s.cache[e.place().key] = e
	}
	s.isWhole = s.isEmpty
}

// load returns the entry whose key has a prefix and a rest. decode is given nil for one that is not stored, and may keep the bytes.
func load[E entry](s *state, prefix string, rest []byte, decode func(data []byte) E) E {
	s.scratch = appendKey(s.scratch[:0], prefix, rest)
	if found, has := s.cache[string(s.scratch)]; has {
		return found.(E)
	}
	key := string(s.scratch)
	var data []byte
	if !s.isWhole && s.err == nil {
		s.scratch = appendStoredKey(s.scratch[:0], []byte(key))
		s.reads++
		fields, err := s.snapshot.Get(nil, s.table, s.scratch)
		if s.fail(err); fields != nil {
			data = bytes.Clone(row.At(fields, 1))
		}
	}
	loaded := decode(data)
	s.admit(key, loaded, len(data)).isStored = data != nil
	return loaded
}

func appendStoredKey(dst, key []byte) []byte { return row.AppendKeyPart(dst, schema.Blob, key) }

// prefetch makes it quicker to load the entries of up to store.PrefetchKeys rows, whose first fields are the rest of their keys.
func (s *state) prefetch(prefix string, keys equality, changes []change) {
	var stored [store.PrefetchKeys][]byte
	var rest, key [64]byte
	s.scratch = s.scratch[:0]
	for i, each := range changes {
		start := len(s.scratch)
		own, _ := keys.cut(rest[:0], each.fields)
		s.scratch = appendStoredKey(s.scratch, appendKey(key[:0], prefix, own))
		stored[i] = s.scratch[start:]
	}
	s.snapshot.Prefetch(s.table, stored[:len(changes)])
}

func (s *state) admit(key string, e entry, size int) *slot {
	at := e.place()
	at.key, at.size = key, entryOverhead+len(key)+2*size
	s.cache[key], s.bytes = e, s.bytes+at.size
	return at
}

// touch notes a change, by which an entry has grown by some bytes.
func (s *state) touch(e entry, growth int) {
	at := e.place()
	if !at.isDirty {
		at.isDirty, s.dirty, s.dirtyBytes = true, append(s.dirty, e), s.dirtyBytes+at.size
	}
	at.size, s.bytes, s.dirtyBytes = at.size+growth, s.bytes+growth, s.dirtyBytes+growth
}

// writeTo leaves the entries clean. If the batch is not committed, the state must be forgotten.
func (s *state) writeTo(batch *store.Batch) (err error) {
	var fields, value []byte
	for _, e := range s.dirty {
		at := e.place()
		value = e.appendTo(value[:0])
		fields = row.AppendBytes(row.AppendBytes(fields[:0], at.key), value)
		if len(value) > 0 {
			err = batch.Put(fields, nil)
		} else if at.isStored {
			err = batch.Delete(fields)
		}
		if at.isDirty, at.isStored = false, len(value) > 0; err != nil {
			return err
		}
	}
	s.dirty, s.dirtyBytes, s.isWriting = nil, 0, true
	return nil
}

// cell is an entry of plain bytes.
type cell struct {
	slot
	value []byte
}

func (c *cell) appendTo(dst []byte) []byte { return append(dst, c.value...) }

func (s *state) cell(key string) *cell {
	return load(s, key, nil, func(data []byte) *cell { return &cell{value: data} })
}

func (s *state) set(c *cell, value []byte) {
	s.touch(c, len(value)-len(c.value))
	c.value = value
}

// decoder reads what an entry has appended.
type decoder []byte

func (d *decoder) number() int64 {
	number, width := binary.Varint(*d)
	*d = (*d)[width:]
	return number
}

func (d *decoder) field() (value []byte) {
	value, *d = row.Next(*d)
	return value
}
