// Package extsort sorts more key-value pairs than fit in memory. Equal keys keep their order.
package extsort

import (
	"bytes"
	"crypto/rand"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/row"
)

// fanIn is how many runs of one size are merged into a larger one. It bounds open files and
// read buffers by the logarithm of the input.
const fanIn = 32

// Sorter gathers pairs and gives them back in key order. It is not safe for concurrent use.
type Sorter struct {
	fs          vfs.FS
	dir         string
	memoryBytes int

	held buffer
	// runs is ordered from the oldest.
	runs []*run
}

// New returns a Sorter that spills to dir once it holds memoryBytes.
func New(fs vfs.FS, dir string, memoryBytes int) *Sorter {
	return &Sorter{fs: fs, dir: dir, memoryBytes: memoryBytes}
}

// Add copies a pair. A nil value comes back as nil.
func (s *Sorter) Add(key, value []byte) error {
	if s.held.add(key, value); s.held.bytes < s.memoryBytes {
		return nil
	}
	if err := s.spill(0, 0, s.held.each); err != nil {
		return err
	}
	s.held.reset()
	for n := len(s.runs); n >= fanIn && s.runs[n-fanIn].level == s.runs[n-1].level; n = len(s.runs) {
		inputs := s.runs[n-fanIn:]
		merge := func(visit visitor) error { return s.merge(inputs, nil, visit) }
		if err := s.spill(inputs[0].level+1, fanIn, merge); err != nil {
			return err
		}
	}
	return nil
}

type visitor = func(key, value []byte) error

// Each visits every pair in order, and may be called again. The slices are valid during the visit.
func (s *Sorter) Each(visit func(key, value []byte) error) error {
	if len(s.runs) == 0 {
		return s.held.each(visit)
	}
	s.held.sort()
	position := 0
	return s.merge(s.runs, func() (key, value []byte, err error) {
		if position++; position > len(s.held.places) {
			return nil, nil, nil
		}
		key, value = splitPair(s.held.at(s.held.places[position-1]))
		return key, value, nil
	}, visit)
}

// EachLast is Each with only the last pair of every key.
func (s *Sorter) EachLast(visit func(key, value []byte) error) error {
	var held []byte
	err := s.Each(func(key, value []byte) error {
		if held != nil {
			if heldKey, heldValue := splitPair(held); !bytes.Equal(heldKey, key) {
				if err := visit(heldKey, heldValue); err != nil {
					return err
				}
			}
		}
		held = appendPair(held[:0], key, value)
		return nil
	})
	if err != nil || held == nil {
		return err
	}
	return visit(splitPair(held))
}

// Close frees the memory and removes the spilled files.
func (s *Sorter) Close() error {
	s.held = buffer{}
	return s.removeRuns(len(s.runs))
}

func appendPair(dst, key, value []byte) []byte {
	return row.AppendValue(row.AppendBytes(dst, key), value)
}

func splitPair(pair []byte) (key, value []byte) {
	key, rest := row.Next(pair)
	value, _ = row.Next(rest)
	return key, value
}

// spill writes pairs as a run, which takes the place of the newest replaced runs.
func (s *Sorter) spill(level, replaced int, pairs func(visitor) error) error {
	written := &run{path: s.fs.PathJoin(s.dir, rand.Text()+".run"), level: level}
	if err := written.write(s.fs, pairs); err != nil {
		return errors.Join(err, s.fs.RemoveAll(written.path))
	}
	err := s.removeRuns(replaced)
	s.runs = append(s.runs, written)
	return err
}

func (s *Sorter) removeRuns(newest int) error {
	var err error
	kept := len(s.runs) - newest
	for _, r := range s.runs[kept:] {
		err = errors.Join(err, s.fs.Remove(r.path))
	}
	s.runs = s.runs[:kept]
	return err
}
