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

	"tarn/internal/durable"
)

const runBufferBytes = 64 << 10

// run is a temporary file of sorted pairs, each behind its length.
type run struct {
	path     string
	level    int
	checksum uint32
	longest  int
}

// source yields pairs in order, then a nil key.
type source func() (key, value []byte, err error)

func (r *run) write(fs vfs.FS, pairs func(visitor) error) error {
	file, err := fs.Create(r.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	checksum := crc32.New(durable.Castagnoli)
	out := bufio.NewWriterSize(io.MultiWriter(checksum, file), runBufferBytes)
	var pair []byte
	err = pairs(func(key, value []byte) error {
		pair = appendPair(pair[:0], key, value)
		r.longest = max(r.longest, len(pair))
		_, err := out.Write(append(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(pair))), pair...))
		return err
	})
	err = errors.Join(err, out.Flush(), file.Close())
	r.checksum = checksum.Sum32()
	return err
}

func (r *run) reader(file io.Reader) source {
	checksum := crc32.New(durable.Castagnoli)
	in := bufio.NewReaderSize(io.TeeReader(file, checksum), runBufferBytes)
	var pair []byte
	return func() (key, value []byte, err error) {
		size, err := binary.ReadUvarint(in)
		switch atEnd := errors.Is(err, io.EOF); {
		case atEnd && checksum.Sum32() == r.checksum:
			return nil, nil, nil
		case atEnd, size > uint64(r.longest):
			return nil, nil, fmt.Errorf("read temporary file %s: %w", r.path, durable.ErrDamaged)
		case err != nil:
			return nil, nil, err
		}
		pair = slices.Grow(pair[:0], int(size))[:size]
		if _, err := io.ReadFull(in, pair); err != nil {
			return nil, nil, err
		}
		key, value = splitPair(pair)
		return key, value, nil
	}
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
