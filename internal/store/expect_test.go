package store

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

func TestAnExpectedRowMustNotHaveChanged(t *testing.T) {
	s, m := open(t, vfs.NewMem()), model{}
	m.do(t, s, create("t", true, false))
	same, other := write(0, span("t", Upsert, 1, 2, 1)), write(0, span("t", Upsert, 2, 3, 1))
	key := row.AppendKeyPart(nil, schema.BigInt, []byte{1})
	for name, c := range map[string]struct {
		between []step
		want    error
	}{
		"nothing": {}, "another key": {between: []step{other}},
		"the key": {[]step{same}, ErrOvertaken}, "the key, tiered": {[]step{same, checkpoint}, ErrOvertaken},
		"a delete": {[]step{write(0, span("t", Upsert, 1, 2, 1).deleting())}, ErrOvertaken},
		"a reload": {[]step{write(0, span("t", Replace, 5, 6, 1))}, ErrOvertaken},
	} {
		m.do(t, s, same)
		read := s.Head().Commit
		m.do(t, s, c.between...)
		err := commit(s, nil, func(tx *Tx) error {
			tx.Expect(tableOf(s, "t").Table, key, read)
			return span("t", Upsert, 1, 2, 9).addTo(tx)
		})
		if !errors.Is(err, c.want) {
			t.Errorf("after %s: got %v, want %v", name, err, c.want)
		}
	}
}
