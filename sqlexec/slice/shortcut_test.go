package slice

import (
	"errors"
	"slices"
	"testing"
)

func TestAShortcutGivesNoCodeThatItIsUnsureOf(t *testing.T) {
	// These hashes all begin their search at the last slot.
	listed := []slot{{1<<32 - 1, 1, 7}, {1<<40 - 1, 1, 0}, {1<<48 - 1, 1, 2}}
	s, codes := newShortcut(listed), make([]int64, 3)
	err := s.encode(codes, []uint64{listed[2].word, listed[1].word, listed[0].word})
	if err != nil || !slices.Equal(codes, []int64{2, 0, 7}) {
		t.Errorf("the listed hashes have %v, %v", codes, err)
	}
	for _, hash := range []uint64{0, 1<<56 - 1} {
		if err := s.encode(codes[:1], []uint64{hash}); !errors.Is(err, errUnlisted) {
			t.Errorf("the hash %x, which is not listed, gives %v", hash, err)
		}
	}
	if newShortcut(append(listed, slot{word: listed[1].word, size: 1, code: 3})) != nil {
		t.Error("two texts with one hash have a shortcut")
	}
}
