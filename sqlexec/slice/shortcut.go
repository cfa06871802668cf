package slice

import (
	"context"
	"errors"
	"fmt"
	"math/bits"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// shortcut has the codes of all the texts of a column, as one transaction sees it, by DuckDB's hashes of them.
// DuckDB hashes each text of its own dictionaries once, which is ten times quicker than handing out the texts.
// It is an open-addressed table, in which an empty slot has no size.
type shortcut []slot

// A shortcut is for a column of up to maxShortcut texts, in a table of at least minShortcutChunks.
const maxShortcut, minShortcutChunks = 16_384, 32

// fewTexts returns those of the fields that are likely to have a shortcut.
func (t *Table) fewTexts(ctx context.Context, fields Fields) (few Fields, err error) {
	if t.lastRow() < minShortcutChunks*int64(t.set.config.ChunkRows) {
		return 0, nil
	}
	for _, f := range t.fieldsIn(fields) {
		if len(f.positions) > 1 || !isText(t.Definition.Columns[f.positions[0]].Type.Kind) {
			continue
		}
		sample, err := t.Sample(ctx, f.positions[0])
		if err != nil {
			return 0, err
		} else if sample.Distinct <= maxShortcut/4 {
			few |= f.Bit()
		}
	}
	return few, nil
}

func isText(kind schema.Kind) bool { return kind == schema.Varchar || kind == schema.JSON }

// findShortcut returns nil if the column has too many texts, or two with one hash.
func (t *Table) findShortcut(ctx context.Context, session *instance.Session, f *Field) (shortcut, error) {
	query := fmt.Sprintf("SELECT v, hash(v) FROM (SELECT DISTINCT %s AS v FROM %s LIMIT %d)",
		t.columnOf(f), replica.Rows(t.Definition), maxShortcut+1)
	var found []slot
	err := session.Each(ctx, query, nil, func(fields []byte) error {
		_, hash := row.Int128(row.At(fields, 1))
		found = append(found, slot{word: hash, size: 1, code: uint32(f.Dictionary.Add(row.At(fields, 0)))})
		return nil
	})
	if err != nil || len(found) > maxShortcut {
		return nil, err
	}
	return newShortcut(found), nil
}

func newShortcut(slots []slot) shortcut {
	s := make(shortcut, 8<<bits.Len(uint(len(slots))))
	for _, each := range slots {
		place := s.find(each.word)
		if place.size != 0 {
			return nil
		}
		*place = each
	}
	return s
}

func (s shortcut) find(hash uint64) *slot {
	for at := hash; ; at++ {
		if place := &s[at&uint64(len(s)-1)]; place.word == hash || place.size == 0 {
			return place
		}
	}
}

// errUnlisted comes of attached files, which a transaction does not keep from changing between two scans.
var errUnlisted = errors.New("a scan has met a text that the one before it did not list")

// encode fills dst with the codes of hashes.
func (s shortcut) encode(dst []int64, hashes []uint64) error {
	for i, hash := range hashes[:len(dst)] {
		place := s.find(hash)
		if place.size == 0 {
			return errUnlisted
		}
		dst[i] = int64(place.code)
	}
	return nil
}
