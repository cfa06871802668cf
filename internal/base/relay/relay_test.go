package relay

import (
	"bytes"
	"cmp"
	"errors"
	"testing"

	"tarn/internal/base/schema"
)

func TestRowsArriveInOrderUntilAnError(t *testing.T) {
	const rows = 20_000
	fieldsOf := func(id schema.RowID) []byte { return bytes.Repeat([]byte{byte(id)}, int(id%100)) }
	refused := errors.New("refused")
	for _, failing := range []schema.RowID{1, rows / 2, rows, rows + 1} {
		var last schema.RowID
		r := New(func(id schema.RowID, fields []byte) error {
			if last++; id != last || !bytes.Equal(fields, fieldsOf(id)) {
				t.Errorf("row %d came as number %d, with %v", id, last, fields)
			}
			if id == failing {
				return refused
			}
			return nil
		})
		var err error
		for id := schema.RowID(1); id <= rows && err == nil; id++ {
			err = r.Add(id, fieldsOf(id))
		}
		if err = cmp.Or(err, r.Flush()); last != min(failing, rows) || (err != nil) != (failing <= rows) {
			t.Errorf("with row %d failing, the last was %d: %v", failing, last, err)
		}
	}
}
