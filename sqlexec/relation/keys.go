package relation

import (
	"bytes"
	"hash/maphash"
	"math/bits"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// hashKey is the terms by which rows are grouped or matched.
type hashKey struct {
	parts []expr.Expression
	kinds []schema.Kind
}

func (b *builder) hashKey(columns, terms []*expr.Term) (key hashKey, err error) {
	if key.parts, err = b.compile(columns, terms); err != nil {
		return key, err
	}
	for _, t := range terms {
		if err := checkKey(t); err != nil {
			return key, err
		}
		key.kinds = append(key.kinds, t.Type.Kind)
	}
	return key, nil
}

// append appends bytes that equal keys share. nulls has a bit for each of the first 64 parts that is NULL.
func (k *hashKey) append(dst []byte, f *expr.Frame) (_ []byte, nulls uint64) {
	for i, part := range k.parts {
		v := part(f)
		if v.Null {
			nulls |= 1 << i
		}
		dst = appendKeyValue(dst, f, k.kinds[i], v)
	}
	return dst, nulls
}

func appendKeyValue(dst []byte, f *expr.Frame, kind schema.Kind, v expr.Value) []byte {
	if v.IsNegativeZero() {
		f.GiveUp()
	}
	return expr.AppendField(dst, kind, v)
}

// keySet numbers distinct keys from 0, in the order in which they are added. Unlike a map, it does not allocate
// for each.
type keySet struct {
	// slots is a table with linear probing, of numbers plus one.
	slots []int32
	// Key i is data[ends[i]:ends[i+1]].
	data []byte
	ends []int
}

var keySeed = maphash.MakeSeed()

// newKeySet returns a set for at most this many keys.
func newKeySet(most int) keySet {
	const usualKeyBytes = 8
	return keySet{make([]int32, 2<<bits.Len(uint(most))), make([]byte, 0, most*usualKeyBytes), make([]int, 1, most+1)}
}

// slot returns the slot that has a key, or else the empty one that would.
func (s *keySet) slot(key []byte) *int32 {
	for i := maphash.Bytes(keySeed, key); ; i++ {
		slot := &s.slots[i&uint64(len(s.slots)-1)]
		if *slot == 0 || bytes.Equal(s.data[s.ends[*slot-1]:s.ends[*slot]], key) {
			return slot
		}
	}
}

// find returns a key's number, or -1.
func (s *keySet) find(key []byte) int32 { return *s.slot(key) - 1 }

func (s *keySet) add(key []byte) (number int32, isNew bool) {
	slot := s.slot(key)
	if isNew = *slot == 0; isNew {
		*slot, s.data = int32(len(s.ends)), append(s.data, key...)
		s.ends = append(s.ends, len(s.data))
	}
	return *slot - 1, isNew
}
