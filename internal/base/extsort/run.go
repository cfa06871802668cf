package extsort

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
)

const runBufferBytes = 64 << 10

// run is a temporary file of sorted pairs. Each follows its length and checksum, so that damage is
// found before the pair is used.
type run struct {
	path           string
	level          int
	pairs, longest int
}

const pairHeaderBytes = 8

// source yields pairs in order, then a nil key.
type source func() (key, value []byte, err error)

func (r *run) write(fs vfs.FS, pairs func(visitor) error) error {
	file, err := fs.Create(r.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, runBufferBytes)
	framed := make([]byte, pairHeaderBytes)
	err = pairs(func(key, value []byte) error {
		framed = appendPair(framed[:pairHeaderBytes], key, value)
		pair := framed[pairHeaderBytes:]
		binary.LittleEndian.PutUint32(framed, uint32(len(pair)))
		binary.LittleEndian.PutUint32(framed[4:], crc32.Checksum(pair, durable.Castagnoli))
		r.pairs, r.longest = r.pairs+1, max(r.longest, len(pair))
		_, err := out.Write(framed)
		return err
	})
	return errors.Join(err, out.Flush(), file.Close())
}

// runReader reads the pairs of a run into one buffer.
type runReader struct {
	run    *run
	in     *bufio.Reader
	read   int
	header [pairHeaderBytes]byte
	pair   []byte
}

func (r *run) reader(file io.Reader) source {
	return (&runReader{run: r, in: bufio.NewReaderSize(file, runBufferBytes)}).next
}

func (r *runReader) next() (key, value []byte, err error) {
	if r.read == r.run.pairs {
		return nil, nil, nil
	}
	r.read++
	if err = r.readPair(); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = durable.ErrDamaged
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read temporary file %s: %w", r.run.path, err)
	}
	key, value = splitPair(r.pair)
	return key, value, nil
}

func (r *runReader) readPair() error {
	if _, err := io.ReadFull(r.in, r.header[:]); err != nil {
		return err
	}
	size := int(binary.LittleEndian.Uint32(r.header[:]))
	if size == 0 || size > r.run.longest {
		return durable.ErrDamaged
	}
	r.pair = slices.Grow(r.pair[:0], size)[:size]
	if _, err := io.ReadFull(r.in, r.pair); err != nil {
		return err
	}
	if crc32.Checksum(r.pair, durable.Castagnoli) != binary.LittleEndian.Uint32(r.header[4:]) {
		return durable.ErrDamaged
	}
	return nil
}

type head struct {
	key, value []byte
	next       source
	age        int
}

// merge visits the pairs of runs, and of newest if it is not nil, in order.
func (s *Sorter) merge(runs []*run, newest source, visit visitor) (err error) {
	var sources []source
	for _, r := range runs {
		file, openErr := s.fs.Open(r.path)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		sources = append(sources, r.reader(file))
	}
	if newest != nil {
		sources = append(sources, newest)
	}
	// heads is sorted downwards, so the least is taken off the end.
	var heads []*head
	advance := func(h *head) (err error) {
		if h.key, h.value, err = h.next(); h.key == nil {
			return err
		}
		at, _ := slices.BinarySearchFunc(heads, h, func(a, b *head) int {
			if order := bytes.Compare(b.key, a.key); order != 0 {
				return order
			}
			return b.age - a.age
		})
		heads = slices.Insert(heads, at, h)
		return nil
	}
	for age, next := range sources {
		if err := advance(&head{next: next, age: age}); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		least := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if err := visit(least.key, least.value); err != nil {
			return err
		}
		if err := advance(least); err != nil {
			return err
		}
	}
	return nil
}
